"""Finite-size scaling: from the results of several sizes to Tc and the exponents."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from mpi_pt.analysis.collapse import Collapse, collapse
from mpi_pt.analysis.crossings import Correction, Crossing, Fit, crossings, extrapolate
from mpi_pt.analysis.curves import REPLICAS, Curve, summarize
from mpi_pt.analysis.exponents import ACCEPTABLE, EffectiveExponent, choose, combine, effective_exponent, power_laws
from mpi_pt.analysis.resampling import Estimate
from mpi_pt.analysis.results import Order, Results, SizeResults, load
from mpi_pt.analysis.reweighted import reweight
from mpi_pt.analysis.scaling_output import document, model_name, tables
from mpi_pt.config.model import ModelConfig
from mpi_pt.errors import InputError

Source = Results | str | os.PathLike[str]


ORDERS: tuple[Order, ...] = ("m", "q")
PEAKS = {"dlog_abs_m": "1/ν", "dlog_m2": "1/ν", "susceptibility": "γ/ν"}
UNKNOWN = Estimate(np.array(np.nan), np.array(np.nan))
AMPLITUDE = {"m": 1.0, "q": 0.5}  # the width of the prior: about the size that corrections have in known models
NO_PRIOR = 1e3
COARSE_LADDER = 0.2  # a step of the Binder ratio between neighbouring temperatures


def usual_omega(model: ModelConfig, order: Order, disordered: bool) -> tuple[float, float]:
    """The exponent of the leading correction and its uncertainty. Small lattices cannot measure it."""
    if order == "m" and model.boundary == "periodic":
        if model.dimension == 2 and not disordered:
            return 1.75, 0.25
        if model.dimension == 3:
            return (0.6, 0.3) if disordered else (0.83, 0.1)  # disorder adds a slower one, near 0.3
    return 1.0, 0.2


def size_curves(result: SizeResults, order: Order) -> dict[str, Curve]:
    """What scaling needs of one size, reweighted between the temperatures where the run allows it."""
    names = [f"binder_{order}", f"xi_over_l_{order}", f"{order}2", *(["abs_m"] if order == "m" else [])]
    direct = {name: result.formulas[name] for name in names if name in result.formulas}
    sources = [(result.temperatures, direct, True)]
    if order == "m" and len(result.temperatures) > 1 and (reweighted := reweight(result)):
        sources.append((*reweighted, False))
    curves = {}
    for temperatures, observables, smooth in sources:
        resamples = next(iter(observables.values())).resamples
        drawn = resamples.draw(REPLICAS, np.random.default_rng(result.size))
        for name, observable in observables.items():
            replicas = np.vstack([observable.formula(resamples.mean), observable.formula(drawn)])
            if curve := Curve.through(result.size, temperatures, replicas, smooth):
                curves[name] = curve
    if names[0] not in curves:
        raise InputError(f"{result.label} needs a Binder ratio at two temperatures or more for finite-size scaling")
    return curves


class Scaling:
    """The transition of one model in one order parameter. What is not resolved is NaN or empty."""

    def __init__(
        self, results: Sequence[SizeResults], order: Order, omega: tuple[float, float] | None, warnings: Sequence[str]
    ) -> None:
        self.results = results
        self.sizes = [result.size for result in results]
        self.model = results[0].config.model
        self.order = order
        self.omega = omega or usual_omega(self.model, order, results[0].disordered)
        self.correction = Correction.of(*self.omega, AMPLITUDE[order])
        self._warnings = warnings
        by_size = [size_curves(result, order) for result in results]
        self.curves = {
            name: [curves[name] for curves in by_size] for name in by_size[0] if all(name in other for other in by_size)
        }
        self.ratios = [name for name in (f"binder_{order}", f"xi_over_l_{order}") if name in self.curves]
        self._crossings = {name: crossings(name, self.curves[name]) for name in self.ratios}

    @property
    def crossings(self) -> list[Crossing]:
        return [found for name in self.ratios for found in self._crossings[name]]

    def _extrapolate(self, correction: Correction) -> list[list[Fit]]:
        fits = (extrapolate(self.curves[name], self._crossings[name], correction) for name in self.ratios)
        return [found for found in fits if found]

    @cached_property
    def tc_fits(self) -> list[list[Fit]]:
        """For each ratio, against the smallest size."""
        return self._extrapolate(self.correction)

    @cached_property
    def tc_without_prior(self) -> Estimate:
        """What the data say with the size of the drift left free, which takes three sizes."""
        fits = [fits for fits in self._extrapolate(self.correction._replace(width=NO_PRIOR)) if fits[0].freedom]
        return summarize(combine(fits)) if fits else UNKNOWN

    @property
    def resolved(self) -> bool:
        return bool(self.tc_fits)

    @cached_property
    def _tc(self) -> np.ndarray:
        return combine(self.tc_fits)

    @cached_property
    def inverse_nu_fits(self) -> list[list[Fit]]:
        """From the slope of each ratio at Tc, which grows as L^(1/ν)."""

        def fits(name: str) -> list[Fit]:
            slopes = {curve.size: lambda tc, curve=curve: -curve.slope_at(tc) for curve in self.curves[name]}
            return power_laws(name, slopes, self._tc, self.correction)

        return [found for name in self.ratios if self.resolved and (found := fits(name))]

    @cached_property
    def eta_fits(self) -> list[list[Fit]]:
        """From the squared order parameter at Tc, which falls as L^(2 − d − η)."""
        if not self.resolved:
            return []
        name = f"{self.order}2"
        fits = power_laws(name, {curve.size: curve.at for curve in self.curves[name]}, self._tc, self.correction)
        return [[replace(fit, value=2 - self.model.dimension - fit.value) for fit in fits]] if fits else []

    @property
    def tc(self) -> Estimate:
        return summarize(self._tc) if self.resolved else UNKNOWN

    @cached_property
    def inverse_nu(self) -> Estimate:
        return summarize(combine(self.inverse_nu_fits)) if self.inverse_nu_fits else UNKNOWN

    @property
    def nu(self) -> Estimate:
        mean, error = self.inverse_nu
        return Estimate(1 / mean, error / mean**2) if mean > 0 else UNKNOWN

    @cached_property
    def eta(self) -> Estimate:
        return summarize(combine(self.eta_fits)) if self.eta_fits else UNKNOWN

    @cached_property
    def collapses(self) -> list[Collapse]:
        """For each ratio and each choice of the smallest size."""
        if not self.inverse_nu.mean > 0:
            return []
        start = float(self.tc.mean), float(self.inverse_nu.mean)
        firsts = range(max(1, len(self.sizes) - 2))
        return [
            found for name in self.ratios for i in firsts if (found := collapse(name, self.curves[name][i:], *start))
        ]

    @cached_property
    def peaks(self) -> dict[str, dict[int, tuple[np.ndarray, np.ndarray]]]:
        """Replicas of the temperature and height of each reweighted peak that lies within the ladder."""
        names = [name for name in PEAKS if name in self.curves]
        return {name: {curve.size: peak for curve in self.curves[name] if (peak := curve.peak())} for name in names}

    @cached_property
    def effective_exponents(self) -> list[EffectiveExponent]:
        found = [
            effective_exponent(name, PEAKS[name], {size: height for size, (_, height) in peaks.items()})
            for name, peaks in self.peaks.items()
            if len(peaks) > 1
        ]
        if self.order == "m" and self.resolved:
            inverses = {curve.size: 1 / curve.at(self._tc) for curve in self.curves["abs_m"]}
            found.append(effective_exponent("abs_m", "β/ν", inverses))
        return found

    @property
    def equilibrated(self) -> bool:
        return all(result.equilibrated for result in self.results)

    @property
    def warnings(self) -> list[str]:
        found = list(self._warnings)
        if not self.resolved:
            drifting = ": smaller sizes cross, but the crossings lead to no Tc near the simulated temperatures"
            return [*found, "no crossing resolved" + drifting * bool(self.crossings)]
        if len(self.sizes) == 2:
            found.append("two sizes cannot show the drift of crossings: the error of Tc allows for one of usual size")
        for label, groups in ("Tc", self.tc_fits), ("1/ν", self.inverse_nu_fits), ("η", self.eta_fits):
            poor = [fit for fit in map(choose, groups) if fit.p_value < ACCEPTABLE]
            found += [f"{label} from {fit.observable} fits poorly, and its error is enlarged" for fit in poor]
        for result in self.results:
            above = int(np.searchsorted(result.temperatures, self.tc.mean))
            if above in (0, len(result.temperatures)):
                found.append(f"Tc lies outside the temperatures of {result.label}")
            elif -np.diff(result.observables[self.ratios[0]].mean)[above - 1] > COARSE_LADDER:
                found.append(f"the temperatures of {result.label} are too far apart near Tc to interpolate well")
        return found

    def to_dict(self) -> dict[str, Any]:
        return document(self)

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in tables(self))

    def _repr_html_(self) -> str:
        return "\n".join(table.html() for table in tables(self))


def _physics(model: ModelConfig) -> tuple:
    """What must agree for sizes to belong to one model."""
    couplings = model.couplings.kind == "gaussian", model.p_by_direction, model.strength_by_direction
    return model.lattice, model.boundary, model.field, model.plaquette, model.further, *couplings


def by_model(sources: Iterable[Source]) -> list[tuple[list[SizeResults], list[str]]]:
    """The sizes of each model among these runs with the warnings about them, in order of p."""
    grouped: dict[tuple, list[Results]] = {}
    for source in sources:
        run = source if isinstance(source, Results) else load(source)
        key = _physics(run.config.model) if run.config.model.lattice else (len(grouped),)
        grouped.setdefault(key, []).append(run)
    models = []
    for runs in sorted(grouped.values(), key=lambda runs: max(runs[0].config.model.p_by_direction, default=0)):
        warnings = [warning for run in runs for warning in run.warnings]
        by_size: dict[int, SizeResults] = {}
        for result in sorted(chain(*runs), key=lambda result: (result.size, -result.samples * result.config.runs)):
            if by_size.setdefault(result.size, result) is not result:  # they may hold the same samples
                warnings.append(f"{result.label} is in several runs, and only the largest is used")
        models.append((list(by_size.values()), warnings))
    return models


def transition(
    results: Sequence[SizeResults],
    warnings: Sequence[str] = (),
    *,
    order: Order | None = None,
    omega: tuple[float, float] | None = None,
    smallest: int = 0,
) -> Scaling:
    """Scales ascending sizes of one model, from `smallest` up. `omega` is a value and its uncertainty.

    Unless it is given, the order parameter is m where its ratios cross, and q otherwise.
    """
    if omega and not (0 < omega[0] <= 10 and 0 <= omega[1] <= 10):
        raise InputError("omega must be above 0 and its uncertainty at least 0, and both at most 10")
    results = [result for result in results if result.size >= smallest]
    if len(results) < 2:
        found = f"only {results[0].label} of {model_name(results[0].config.model)}" if results else "none"
        raise InputError(f"finite-size scaling needs finished samples of two sizes or more, and found {found}")
    has_overlaps = all(result.config.runs > 1 for result in results)
    if order == "q" and not has_overlaps:
        raise InputError("the overlap q needs `runs` of 2 or more")
    tried = {}
    for candidate in [order] if order else ORDERS[: 1 + has_overlaps]:
        tried[candidate] = Scaling(results, candidate, omega, warnings)
        if tried[candidate].resolved:
            return tried[candidate]
    return tried.get(results[0].order, tried[candidate])


def phase_diagram(sources: Iterable[Source], **options: Any) -> list[Scaling]:
    """The transition of each model among these runs, with the options of `transition`."""
    return [transition(results, warnings, **options) for results, warnings in by_model(sources)]


def fss(*sources: Source, **options: Any) -> Scaling:
    """The transition of one model, from one run or from several with different sizes."""
    models = by_model(sources)
    if len(models) != 1:
        raise InputError(f"fss takes runs of one model, not {len(models)}; phase_diagram takes several")
    return transition(*models[0], **options)
