"""Decides whether a run is equilibrated: no drift in time, enough round trips, and the link-overlap identity."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpi_pt.analysis.averaging import ENOUGH_UNITS, weighted_sum
from mpi_pt.analysis.drift import WATCHED, Drift, Memory, Scatter, threshold
from mpi_pt.analysis.observables import Records, pair_series, run_series, whole_pairs
from mpi_pt.analysis.resampling import quotient
from mpi_pt.config.schema import Config
from mpi_pt.storage.plan import Plan


class Standard(NamedTuple):
    tolerance: float  # a significant drift passes if the bias it can leave is below this many error bars
    round_trips: float  # per replica over the whole run, below which a sample is hard
    hard_share: float


FINAL = Standard(tolerance=0.5, round_trips=1, hard_share=0.05)
# A pilot is held to more, so that the larger run which it stands for passes too.
PILOT = Standard(tolerance=0, round_trips=2, hard_share=0.02)


@dataclass(frozen=True)
class Verdict:
    """True if equilibrated. Hard samples made too few round trips; a few of them do not fail a run."""

    reasons: tuple[str, ...]
    hard_samples: np.ndarray

    @property
    def equilibrated(self) -> bool:
        return not self.reasons

    def __bool__(self) -> bool:
        return self.equilibrated

    def __str__(self) -> str:
        return "equilibrated" if self else "NOT equilibrated: " + "; ".join(self.reasons)


def _one_passage(records: Records) -> float:
    """In round trips per replica."""
    _, runs, temperatures, _ = records["energy"].shape
    return 1 / (2 * min(runs, 2 * whole_pairs(runs)) * temperatures)


def round_trips(records: Records) -> np.ndarray:
    """Round trips per replica of each sample while measuring, in whole and half trips."""
    passages = (records["ups"] + records["downs"])[:, : whole_pairs(records["energy"].shape[1])]
    return passages.sum(axis=(1, 2)) * _one_passage(records)


class RoundTrips:
    """Counts each sample's round trips in its whole run. The second half of the warm-up stands for the first too."""

    def __init__(self, plan: Plan, config: Config, standard: Standard) -> None:
        self._demanded = config.exchange.kind != "none" and len(plan.temperatures) > 1
        self._standard = standard
        self._sums = np.zeros(2)  # samples, and their trips
        self._hard = [np.empty(0, dtype=np.int64)]

    def add(self, samples: np.ndarray, records: Records) -> None:
        if not self._demanded:
            return
        trips = round_trips(records)
        if "warmup_passages" in records:
            passages = records["warmup_passages"][:, : whole_pairs(records["energy"].shape[1])]
            trips = trips + 2 * passages.sum(axis=1) * _one_passage(records)
        self._hard.append(samples[trips < self._standard.round_trips])
        self._sums += len(samples), trips.sum()

    @property
    def hard(self) -> np.ndarray:
        return np.concatenate(self._hard)

    def reasons(self) -> list[str]:
        if not self._demanded:
            return []
        samples, trips = self._sums
        needed = self._standard.round_trips
        if trips / samples < needed:
            return [f"a replica makes {trips / samples:.2g} round trips in the whole run, and {needed:g} is needed"]
        if len(self.hard) > self._standard.hard_share * samples:
            return [f"{len(self.hard)} of {samples:.0f} samples make fewer round trips per replica than {needed:g}"]
        return []


def identity_gap(energy: np.ndarray, link_overlap: np.ndarray, plan: Plan) -> np.ndarray:
    """e + β σ² (links / spins)(1 − q_l), whose disorder average vanishes in equilibrium for Gaussian couplings."""
    assert plan.gaussian_variance is not None
    return energy + plan.gaussian_variance * plan.links / plan.spins * (1 - link_overlap) / np.array(plan.temperatures)


class LinkIdentity:
    """From a random start the energy is too high and the link overlap too low, and both widen the gap."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._gaps = Scatter()

    def add(self, samples: np.ndarray, records: Records) -> None:
        if self._plan.gaussian_variance is None or "link_overlap" not in records or records["energy"].shape[1] < 2:
            return
        means = []
        for series in run_series(records, ("energy",), coupled=False), pair_series(records, ("link_overlap",)):
            values, weights = series.filled()
            shares = weights / weights.sum(axis=(1, 2), keepdims=True)
            means += [weighted_sum(value, shares).sum(axis=1) for value in values.values()]
        self._gaps.add(identity_gap(means[0], means[1], self._plan))

    def reasons(self) -> list[str]:
        if self._gaps.units < ENOUGH_UNITS:  # it holds for the disorder average alone
            return []
        gap, error = self._gaps.estimate()
        sigmas = np.nan_to_num(quotient(np.abs(gap), error))
        if sigmas.max() <= threshold(self._gaps.units - 1, gap.size):
            return []
        temperature = self._plan.temperatures[sigmas.argmax()]
        return [f"energy at T = {temperature:.4g} misses the link-overlap identity by {sigmas.max():.1f}σ"]


class Judge:
    """All the tests, fed with chunks of samples in order."""

    def __init__(self, plan: Plan, config: Config, standard: Standard = FINAL) -> None:
        self._trips = RoundTrips(plan, config, standard)
        drifts = [Drift(name, plan, config, standard.tolerance) for name in WATCHED]
        self._tests: list[RoundTrips | Drift | Memory | LinkIdentity]
        self._tests = [self._trips, *drifts, Memory(plan), LinkIdentity(plan)]

    def add(self, samples: np.ndarray, records: Records) -> None:
        for test in self._tests:
            test.add(samples, records)

    def finish(self) -> Verdict:
        return Verdict(tuple(reason for test in self._tests for reason in test.reasons()), self._trips.hard)


def verdict(
    records: Records | Iterable[tuple[np.ndarray, Records]], plan: Plan, config: Config, *, pilot: bool = False
) -> Verdict:
    """Judges records in results form: one dict for samples 0, 1, ..., or chunks of (sample indices, dict).

    They must include a measurement, since that is where noise is estimated.
    """
    judge = Judge(plan, config, PILOT if pilot else FINAL)
    chunks = [(np.arange(len(records["energy"])), records)] if isinstance(records, Mapping) else records
    for samples, chunk in chunks:
        judge.add(samples, chunk)
    return judge.finish()
