"""The observables, as functions of disorder-averaged moments."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mpi_pt.analysis.averaging import Averager, Series
from mpi_pt.analysis.resampling import Estimate, Means, Resamples, quotient
from mpi_pt.config.schema import Config
from mpi_pt.storage.plan import Plan

Records = Mapping[str, np.ndarray]
Chunks = Callable[[tuple[str, ...]], Iterable[tuple[np.ndarray, Records]]]  # reads the named records

RUN_MOMENTS = ("energy", "energy2", "abs_m", "m2", "m4", "m2_k")
PAIR_MOMENTS = ("q2", "q4", "q2_k", "link_overlap")
VARIANCES = {"energy_variance": ("energy", "energy2"), "abs_m_variance": ("abs_m", "m2")}


class Observable(NamedTuple):
    """A formula, and the resampled moments that it is evaluated on."""

    formula: Callable[[Means], np.ndarray]
    resamples: Resamples
    lowest: float = -np.inf

    def estimate(self) -> Estimate:
        mean, error = self.resamples.estimate(self.formula)
        return Estimate(np.maximum(mean, self.lowest), error)


def couples_runs(config: Config) -> bool:
    """Whether the two runs of a pair depend on each other."""
    return any(move.kind == "houdayer" for move in config.moves)


def pair_means(values: np.ndarray) -> np.ndarray:
    """Averages axis 1 over the two runs of each pair. A lone last run is a pair of its own."""
    means = values[:, ::2].astype(np.float64)
    paired = values.shape[1] // 2
    means[:, :paired] += values[:, 1::2]
    means[:, :paired] /= 2
    return means


def whole_pairs(runs: int) -> int:
    """How many pairs to read counts from. The last of an odd number of runs has a partner that was not kept."""
    return max(1, runs // 2)


def run_series(records: Records, names: tuple[str, ...], coupled: bool) -> Series:
    """Records of single runs. If a move couples the two runs of a pair, the pair is the independent unit."""
    values = {name: records[name] for name in names if name in records}
    runs = records["energy"].shape[1]
    weights = np.repeat(records["measurements"], 2, axis=1)[:, :runs]
    if not coupled:
        return Series(values, weights)
    return Series({name: pair_means(value) for name, value in values.items()}, pair_means(weights))


def pair_series(records: Records, names: tuple[str, ...]) -> Series:
    """Records of whole pairs."""
    pairs = records["energy"].shape[1] // 2
    values = {name: records[name][:, :pairs] for name in names if name in records}
    return Series(values, records["measurements"][:, :pairs])


def binder(second: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    return 1 - quotient(fourth, 3 * second**2)


def xi_over_l(uniform: np.ndarray, modulated: np.ndarray, size: int) -> np.ndarray:
    """The root keeps its sign, so that a length lost in noise still has an error."""
    excess = quotient(uniform, modulated) - 1
    return np.sign(excess) * np.sqrt(np.abs(excess)) / (2 * size * np.sin(np.pi / size))


class Moments:
    """Streams records into the observables of one size."""

    def __init__(self, samples: np.ndarray, plan: Plan, disordered: bool, coupled: bool) -> None:
        self._plan = plan
        self._coupled = coupled
        self._runs = Averager(samples, plan, disordered, VARIANCES)
        self._pairs = Averager(samples, plan, disordered)
        self._has_overlaps = False

    def add(self, samples: np.ndarray, records: Records) -> None:
        self._runs.add(samples, run_series(records, RUN_MOMENTS, self._coupled))
        self._has_overlaps = "q2" in records and records["energy"].shape[1] > 1
        if self._has_overlaps:
            self._pairs.add(samples, pair_series(records, PAIR_MOMENTS))

    def finish(self) -> dict[str, Observable]:
        """Those that apply: overlaps need two runs, and correlation lengths a lattice."""
        spins, size = self._plan.spins, self._plan.size
        beta = 1 / np.array(self._plan.temperatures)
        runs = self._runs.finish()
        found = {name: Observable(itemgetter(name), runs) for name in ("energy", "abs_m", "m2", "m4")}
        found["specific_heat"] = Observable(lambda x: spins * beta**2 * x["energy_variance"], runs)
        found["susceptibility"] = Observable(lambda x: spins * beta * x["abs_m_variance"], runs)
        found["binder_m"] = Observable(lambda x: binder(x["m2"], x["m4"]), runs)
        if self._plan.dimension and "m2_k" in runs.names:
            found["xi_over_l_m"] = Observable(lambda x: xi_over_l(x["m2"], x["m2_k"], size), runs, lowest=0)
        if self._has_overlaps:
            pairs = self._pairs.finish()
            for name in ("q2", "q4", "link_overlap"):
                if name in pairs.names:
                    found[name] = Observable(itemgetter(name), pairs)
            found["chi_sg"] = Observable(lambda x: spins * x["q2"], pairs)
            found["binder_q"] = Observable(lambda x: binder(x["q2"], x["q4"]), pairs)
            if self._plan.dimension and "q2_k" in pairs.names:
                found["xi_over_l_q"] = Observable(lambda x: xi_over_l(x["q2"], x["q2_k"], size), pairs, lowest=0)
        return found
