"""Finite-size scaling as JSON and as tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mpi_pt.analysis.crossings import Fit
from mpi_pt.analysis.curves import summarize
from mpi_pt.analysis.exponents import choose
from mpi_pt.analysis.results import verdict_line
from mpi_pt.analysis.tables import Table, plain, with_error
from mpi_pt.config.model import ModelConfig

if TYPE_CHECKING:
    from mpi_pt.analysis.scaling import Scaling

TRANSITIONS = {"m": "ferromagnetic", "q": "spin-glass"}


def model_name(model: ModelConfig) -> str:
    """Such as 'cubic, bimodal, p(xy) = 0.176, p(z) = 0'."""
    if not model.lattice:
        return "instance"

    def by_direction(symbol: str, values: Sequence[float]) -> list[str]:
        groups: dict[float, str] = {}
        for direction, value in zip(model.directions, values, strict=True):
            groups[value] = groups.get(value, "") + direction
        return [f"{symbol}{f'({group})' * (len(groups) > 1)} = {value:g}" for value, group in groups.items()]

    parts = [model.lattice, model.couplings.kind, *["open"] * (model.boundary == "open")]
    parts += by_direction("p", model.p_by_direction) if model.couplings.kind == "bimodal" else []
    parts += by_direction("J", model.strength_by_direction) if set(model.strength_by_direction) != {1} else []
    terms = {"h": model.field, "K": model.plaquette, "J2": model.further[0], "J3": model.further[1]}
    return ", ".join(parts + [f"{symbol} = {value:g}" for symbol, value in terms.items() if value])


def _estimate(replicas: np.ndarray) -> dict[str, np.ndarray]:
    return summarize(replicas)._asdict()


def _fit(fit: Fit) -> dict[str, Any]:
    goodness = {"chi2": fit.chi2, "freedom": fit.freedom, "p_value": fit.p_value}
    return {"observable": fit.observable, "smallest": fit.smallest, **_estimate(fit.value), **goodness}


def _fit_groups(scaling: "Scaling") -> list[tuple[str, str, list[list[Fit]]]]:
    return [
        ("tc", "Tc", scaling.tc_fits),
        ("inverse_nu", "1/ν", scaling.inverse_nu_fits),
        ("eta", "η", scaling.eta_fits),
    ]


def document(scaling: "Scaling") -> dict[str, Any]:
    return plain(
        {
            "model": model_name(scaling.model),
            "p": dict(zip(scaling.model.directions, scaling.model.p_by_direction, strict=True)),
            "sizes": scaling.sizes,
            "order": scaling.order,
            "resolved": scaling.resolved,
            "equilibrated": scaling.equilibrated,
            "warnings": scaling.warnings,
            "tc": scaling.tc._asdict(),
            "tc_without_prior": scaling.tc_without_prior._asdict(),
            "nu": scaling.nu._asdict(),
            "eta": scaling.eta._asdict(),
            "omega": {"mean": scaling.omega[0], "error": scaling.omega[1]},
            "crossings": [
                {"sizes": found.sizes}
                | dict(zip(("temperature", "error"), summarize(found.temperature), strict=True))
                | {"observable": found.observable, "value": _estimate(found.value)}
                for found in scaling.crossings
            ],
            "fits": {
                key: [_fit(fit) | {"chosen": fit is choose(fits)} for fits in groups for fit in fits]
                for key, _, groups in _fit_groups(scaling)
            },
            "collapses": [vars(fit) | {"tc": _estimate(fit.tc), "nu": _estimate(fit.nu)} for fit in scaling.collapses],
            "peaks": [
                {"observable": name, "size": size, "temperature": _estimate(temperature), "height": _estimate(height)}
                for name, peaks in scaling.peaks.items()
                for size, (temperature, height) in peaks.items()
            ],
            "effective_exponents": [
                {
                    "observable": found.observable,
                    "exponent": found.exponent,
                    "local": [{"sizes": sizes, **_estimate(value)} for sizes, value in found.local.items()],
                    "limit": found.limit and _fit(found.limit),
                }
                for found in scaling.effective_exponents
            ],
        }
    )


def _text(replicas: np.ndarray) -> str:
    return with_error(*summarize(replicas))


def _goodness(fit: Fit) -> list[str]:
    return [f"{fit.chi2:.1f}/{fit.freedom}", f"{fit.p_value:.2f}"] if fit.freedom else ["", ""]


def _pair(sizes: tuple[int, int]) -> str:
    return f"{sizes[0]}, {sizes[1]}"


def tables(scaling: "Scaling") -> list[Table]:
    """The details that have any rows, and last the result."""
    crossed: dict[tuple[int, int], dict[str, str]] = {}
    for found in sorted(scaling.crossings, key=lambda found: found.sizes):
        crossed.setdefault(found.sizes, {})[found.observable] = _text(found.temperature)
    crossings = [[_pair(sizes), *(row.get(name, "-") for name in scaling.ratios)] for sizes, row in crossed.items()]
    fits = [
        [label, fit.observable, str(fit.smallest), _text(fit.value), *_goodness(fit), "yes" * (fit is choose(group))]
        for _, label, groups in _fit_groups(scaling)
        for group in groups
        for fit in group
    ]
    collapses = [
        [fit.observable, str(fit.smallest), _text(fit.tc), _text(fit.nu), f"{fit.quality:.2f}", f"{fit.p_value:.2f}"]
        for fit in scaling.collapses
    ]
    peaks = [
        [name, str(size), *map(_text, peak)] for name, found in scaling.peaks.items() for size, peak in found.items()
    ]
    exponents = []
    for each in scaling.effective_exponents:
        exponents += [
            [each.exponent, each.observable, _pair(sizes), _text(k), "", ""] for sizes, k in each.local.items()
        ]
        if each.limit:
            exponents.append([each.exponent, each.observable, "∞", _text(each.limit.value), *_goodness(each.limit)])
    details = [
        Table("Crossing temperatures", ["sizes", *scaling.ratios], crossings),
        Table("Fits against the smallest size", ["", "from", "L ≥", "value", "χ²/dof", "p", "used"], fits),
        Table("Collapse, without corrections", ["of", "L ≥", "Tc", "ν", "quality", "p"], collapses),
        Table("Peaks", ["of", "L", "T", "height"], peaks),
        Table("Effective exponents", ["", "from", "sizes", "value", "χ²/dof", "p"], exponents),
    ]
    verdict = [verdict_line(scaling.results)]
    return [*(table._replace(notes=verdict) for table in details if table.rows), summary_table([scaling])]


def summary_table(scalings: Sequence["Scaling"]) -> Table:
    """A row for each model."""
    rows, notes = [], []
    for scaling in scalings:
        name = model_name(scaling.model)
        estimates = [with_error(*estimate) for estimate in (scaling.tc, scaling.nu, scaling.eta)]
        rows.append([name, TRANSITIONS[scaling.order] if scaling.resolved else "-", *estimates])
        assumed = []
        if scaling.resolved:
            omega, prior = f"{scaling.omega[0]:g} ± {scaling.omega[1]:g}", f"0 ± {scaling.correction.width:g}"
            assumed.append(f"the correction to scaling is taken to have ω = {omega} and a prior amplitude of {prior}")
            if np.isfinite(scaling.tc_without_prior.mean):
                assumed.append(f"without that prior, Tc = {with_error(*scaling.tc_without_prior)}")
        remarks = [*scaling.warnings, *assumed, verdict_line(scaling.results)]
        notes += remarks if len(scalings) == 1 else [f"{name}: {'; '.join(remarks)}"]
    return Table(
        "Transition" if len(scalings) == 1 else "Phase diagram", ["model", "kind", "Tc", "ν", "η"], rows, notes
    )
