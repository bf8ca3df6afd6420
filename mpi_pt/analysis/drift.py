"""Tests whether averages still change with time."""

from operator import itemgetter

import numpy as np

from mpi_pt.analysis.averaging import ENOUGH_UNITS, Series, noise_block, thermal_jackknives, weighted_sum
from mpi_pt.analysis.observables import Chunks, Records, couples_runs, pair_means, run_series, whole_pairs
from mpi_pt.analysis.resampling import Estimate, quotient, run_starts
from mpi_pt.config.schema import Config
from mpi_pt.storage.plan import Plan
from mpi_pt.storage.records import WARMUP_BINS

WATCHED = ("energy", "m2", "q2", "link_overlap")
OF_RUNS = WATCHED[:2]
FALSE_ALARM = 0.01  # of each statistical test, shared out among its temperatures and quantities
BLOCK_MARGIN = 1.4  # on errors from the time blocks of a few runs, whose tails are longer than Student's
# In a glass, shared noise hardly correlates overlaps: it widens the error of their mean by a factor of 1 to 1.25.
# So they are compared sample by sample, which sees a drift far sooner than a few blocks would, with this allowance.
OVERLAP_MARGIN = 1.6
STUCK_CORRELATION = 0.8  # between neighbouring time bins, which leaves a run about ten autocorrelation times
STUCK_BINS = 24  # fewer cannot show that
COMPARISONS = ("the two halves of the measurement", "the end of the warm-up and the measurement")


class Scatter:
    """The running mean of independent sums, each over `counts` values, with the error from their scatter."""

    def __init__(self) -> None:
        self.units = 0
        self._totals: list = [0.0] * 5

    def add(self, sums: np.ndarray, counts: np.ndarray | None = None) -> None:
        counts = np.ones(len(sums)) if counts is None else counts
        counts = counts.reshape(-1, *[1] * (sums.ndim - 1))
        terms = (counts, sums, counts**2, counts * sums, sums**2)
        self._totals = [total + term.sum(axis=0) for total, term in zip(self._totals, terms, strict=True)]
        self.units += len(sums)

    def estimate(self) -> Estimate:
        count, total, count2, mixed, total2 = self._totals
        mean = total / count
        squares = np.maximum(total2 - 2 * mean * mixed + mean**2 * count2, 0)
        return Estimate(mean, np.sqrt(squares * self.units / max(self.units - 1, 1)) / count)


def threshold(freedom: int, tests: int) -> float:
    from scipy.special import stdtrit

    return float(-stdtrit(freedom, FALSE_ALARM / (2 * tests))) if freedom > 0 else np.inf


def _shares(weights: np.ndarray) -> np.ndarray:
    return np.nan_to_num(quotient(weights, weights.sum(axis=-1, keepdims=True)))


def _pair_bins(records: Records, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Time-bin means and measurements of each pair of runs, as the warm-up has them, or of the only run."""
    pairs = whole_pairs(records["energy"].shape[1])
    values = pair_means(records[name]) if name in OF_RUNS else records[name]
    series = Series({name: values[:, :pairs]}, records["measurements"][:, :pairs]).filled()
    return series.values[name], series.weights


class Drift:
    """Makes the COMPARISONS for one quantity: the last logarithmic time bins of the whole run.

    Differences are taken within a sample, so the disorder cancels. A significant one still passes if the bias
    that it can leave is below `tolerance` error bars.
    """

    def __init__(self, name: str, plan: Plan, config: Config, tolerance: float) -> None:
        self._name = name
        self._plan = plan
        self._coupled = couples_runs(config)
        self._block, self._margin = noise_block(plan), 1.0
        if self._block > 1 and name not in OF_RUNS and config.model.glassy:
            self._block, self._margin = 1, OVERLAP_MARGIN
        self._tolerance = tolerance
        self._differences = Scatter()
        self._measured = Scatter()
        self._counts = np.zeros(3)  # pairs of runs, their measurements, and those in the last warm-up bin
        self._halves: list[tuple[np.ndarray, np.ndarray]] = []  # influence and shares, kept while units are few

    def add(self, samples: np.ndarray, records: Records) -> None:
        name, runs = self._name, records["energy"].shape[1]
        if name not in records or (runs == 1 and name not in OF_RUNS):
            return
        values, weights = _pair_bins(records, name)
        pairs = values.shape[1]
        first = np.arange(weights.shape[2]) < weights.shape[2] // 2
        early, late = _shares(weights * first), _shares(weights * ~first)
        measured = weighted_sum(values, _shares(weights))
        differences = np.zeros((len(samples), pairs, 2, measured.shape[2]))
        differences[:, :, 0] = weighted_sum(values, (early - late) * late.any(axis=2, keepdims=True) * first.any())
        self._counts[:2] += len(samples) * pairs, weights.sum()
        if f"warmup_{name}" in records:
            counts = records["warmup_measurements"][:, :pairs, -1:]
            differences[:, :, 1] = np.where(counts > 0, records[f"warmup_{name}"][:, :pairs, :, -1] - measured, 0)
            self._counts[2] += counts.sum()
        self._measured.add(measured.mean(axis=1))
        starts = run_starts(samples // self._block)
        sums = np.add.reduceat(differences, starts) if len(starts) < len(samples) else differences
        self._differences.add(sums.reshape(-1, *sums.shape[2:]), np.diff(starts, append=len(samples)).repeat(pairs))
        if self._differences.units < ENOUGH_UNITS and first.any():
            if name in OF_RUNS and runs > 1 and not self._coupled:
                # Half the difference of two runs is as noisy as their mean, but a drift does not inflate it.
                values = np.nan_to_num(records[name][:, : 2 * pairs : 2, :, : len(first)] - values)
            for shares in (early, late):
                self._keep_half(values, shares, starts)

    def _keep_half(self, values: np.ndarray, shares: np.ndarray, starts: np.ndarray) -> None:
        distances = values - weighted_sum(values, shares)[..., None]
        influence = np.add.reduceat(np.einsum("suxb,sub->subx", distances, shares), starts)
        block_shares = _shares(np.add.reduceat(shares, starts))
        for chain in np.ndindex(block_shares.shape[:2]):
            used = block_shares[chain] > 0
            self._halves.append((influence[chain][used], block_shares[chain][used]))

    def _thermal_errors(self) -> tuple[np.ndarray, int]:
        """The errors that the differences would have in equilibrium, from time blocks within each half."""
        shares = np.zeros((len(self._halves), 1, max(len(shares) for _, shares in self._halves)))
        influence = np.zeros((*shares.shape, 1, len(self._plan.temperatures)))
        for i, (half, half_shares) in enumerate(self._halves):
            influence[i, 0, : len(half), 0], shares[i, 0, : len(half)] = half, half_shares
        blocks = thermal_jackknives(influence, shares)[0]
        pairs, measured, warm = self._counts
        halves = BLOCK_MARGIN * np.sqrt(np.einsum("g,gqx->x", blocks.scales**2, blocks.shifts**2)) / pairs
        return np.stack([halves, halves / 2 * np.sqrt(1 + measured / max(warm, 1))]), blocks.freedom

    def reasons(self) -> list[str]:
        if not self._differences.units:
            return []
        (drift, error), freedom = self._differences.estimate(), self._differences.units - 1
        if self._differences.units < ENOUGH_UNITS and self._halves:
            error, freedom = max((error, freedom), self._thermal_errors(), key=itemgetter(1))
        mean, error_bar = self._measured.estimate()
        _, measured, warm = self._counts
        # A nearly frozen quantity has no scatter, yet one flipped spin in one measurement moves its mean.
        grain = 4 * np.abs(mean) / self._plan.spins / np.array([[measured / 2], [max(warm, 1)]])
        sigmas = np.nan_to_num(quotient(np.abs(drift), np.hypot(self._margin * error, grain)))
        # A transient that only a short warm-up shows can reach no further than that into the measurement.
        bias = np.abs(drift) * np.array([[1], [min(1, 2 * warm / measured)]])
        sigmas *= bias >= self._tolerance * np.maximum(error_bar, error[0] / 2)
        if sigmas.max() <= threshold(freedom, sigmas.size * len(WATCHED)):
            return []
        comparison, at = np.unravel_index(sigmas.argmax(), sigmas.shape)
        where = f"{self._name} at T = {self._plan.temperatures[at]:.4g}"
        return [f"{where} differs by {sigmas.max():.1f}σ between {COMPARISONS[comparison]}"]


class Memory:
    """Finds runs that are stuck, apart from each other or on a slope, when samples are too few to show a drift."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._samples = 0
        self._sums = np.zeros((2, 2, len(plan.temperatures)))  # of neighbours' products, and of squares

    def add(self, samples: np.ndarray, records: Records) -> None:
        self._samples += len(samples)
        if self._samples >= ENOUGH_UNITS:
            return
        values, weights = run_series(records, OF_RUNS, coupled=False).filled()
        if weights.shape[2] < STUCK_BINS:
            return
        shares = weights / weights.sum(axis=(1, 2), keepdims=True)
        for i, value in enumerate(values.values()):
            mean = weighted_sum(value, shares).sum(axis=1)[:, None, :, None]
            distance = np.where((weights > 0)[:, :, None] & ~np.isclose(value, mean, 1e-6, 0), value - mean, 0)
            self._sums[0, i] += np.einsum("suxb,suxb->x", distance[..., 1:], distance[..., :-1])
            self._sums[1, i] += np.einsum("suxb,suxb->x", distance, distance)

    def reasons(self) -> list[str]:
        correlation = np.nan_to_num(quotient(self._sums[0], self._sums[1]))
        if self._samples >= ENOUGH_UNITS or correlation.max() < STUCK_CORRELATION:
            return []
        quantity, at = np.unravel_index(correlation.argmax(), correlation.shape)
        where = f"{OF_RUNS[quantity]} at T = {self._plan.temperatures[at]:.4g}"
        return [f"{where} stays correlated over much of the measurement"]


def history(chunks: Chunks, name: str) -> Estimate:
    """Each warm-up bin and the measurement, less the measurement, shaped (bin, temperature).

    Errors come from the scatter of samples, taken as independent, and are zero for a single one.
    """
    scatter = Scatter()
    for _, records in chunks((name, f"warmup_{name}", "measurements", "energy")):
        values, weights = _pair_bins(records, name)
        measured = weighted_sum(values, _shares(weights))[..., None]
        absent = np.full((*measured.shape[:3], WARMUP_BINS), np.nan)
        bins = np.concatenate([records.get(f"warmup_{name}", absent)[:, : values.shape[1]], measured], axis=3)
        scatter.add((bins - measured).mean(axis=1).swapaxes(1, 2))
    return scatter.estimate()
