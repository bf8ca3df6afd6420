"""Smooth functions of temperature that carry bootstrap replicas.

In every array of replicas, row 0 is the data itself and the other rows are resamples of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline, make_lsq_spline

from mpi_pt.analysis.resampling import ONE_SIGMA, Estimate

REPLICAS = 400
SMOOTH_ENOUGH = 0.2  # the p-value at which a spline has all the knots it needs


def spread(replicas: np.ndarray) -> np.ndarray:
    """Half the central 68% of the resamples, which a few wild fits cannot inflate."""
    low, high = np.quantile(replicas[1:], [1 - ONE_SIGMA, ONE_SIGMA], axis=0)
    return (high - low) / 2


def summarize(replicas: np.ndarray) -> Estimate:
    return Estimate(replicas[0], spread(replicas))


def rescaled(replicas: np.ndarray, error: float) -> np.ndarray:
    """The same resamples, stretched to this error."""
    return replicas[0] + (replicas - replicas[0]) * error / max(float(spread(replicas)), 1e-300)


def p_value(residuals: np.ndarray) -> float:
    """The chance that noise alone leaves residuals this large. Unlike χ² tables it allows for correlations."""
    noise = ((residuals[1:] - residuals[0]) ** 2).sum(axis=1)
    return float(np.mean(noise >= (residuals[0] ** 2).sum()))


def vertex(grid: np.ndarray, values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """The extremum of the parabola through `index` and its neighbours, for each row of values on an even grid."""
    index = index.clip(1, len(grid) - 2)
    left, middle, right = (values[np.arange(len(values)), index + step] for step in (-1, 0, 1))
    bend = left - 2 * middle + right
    offset = np.divide(left - right, 2 * bend, out=np.zeros_like(bend), where=bend != 0)
    return grid[index] + offset.clip(-1, 1) * (grid[1] - grid[0])


def _smooth(temperatures: np.ndarray, replicas: np.ndarray) -> BSpline:
    """The cubic spline with the fewest knots that the data do not reject."""
    errors = replicas[1:].std(axis=0)
    errors = np.maximum(errors, 1e-3 * errors.max())  # a frozen point must not pin the spline
    for inner in range(len(temperatures) - 5 if errors.all() else 0):
        knots = np.quantile(temperatures, np.linspace(0, 1, inner + 2))
        spline = make_lsq_spline(temperatures, replicas, np.pad(knots, 3, "edge"), w=1 / errors, axis=1)
        if p_value((spline(temperatures) - replicas) / errors) > SMOOTH_ENOUGH:
            return spline
    return make_interp_spline(temperatures, replicas, k=min(3, len(temperatures) - 1), axis=1)


@dataclass(frozen=True)
class Curve:
    """One observable of one size. Beyond the simulated temperatures it continues as a straight line."""

    size: int
    low: float
    high: float
    spline: BSpline

    @classmethod
    def through(cls, size: int, temperatures: np.ndarray, replicas: np.ndarray, smooth: bool = True) -> Self | None:
        """None if under two temperatures have a value, as for the correlation length of a frozen magnet."""
        known = np.isfinite(replicas).all(axis=0)
        if known.sum() < 2:
            return None
        temperatures, replicas = temperatures[known], replicas[:, known]
        if smooth:
            spline = _smooth(temperatures, replicas)
        else:
            spline = make_interp_spline(temperatures, replicas, k=min(3, len(temperatures) - 1), axis=1)
        return cls(size, float(temperatures[0]), float(temperatures[-1]), spline)

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Every replica at every temperature of the grid."""
        inside = grid.clip(self.low, self.high)
        values = self.spline(inside)
        return values if (inside == grid).all() else values + self.spline(inside, 1) * (grid - inside)

    def at(self, temperatures: np.ndarray) -> np.ndarray:
        """Each replica at its own temperature."""
        return np.diagonal(self.on(temperatures))

    def slope_at(self, temperatures: np.ndarray) -> np.ndarray:
        return np.diagonal(self.spline(temperatures.clip(self.low, self.high), 1))

    def peak(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The temperature and height of the maximum, unless it may lie beyond the simulated temperatures."""
        grid = np.linspace(self.low, self.high, 1000)
        values = self.on(grid)
        top = values.argmax(axis=1)
        at_end = (top == 0) | (top == len(grid) - 1)
        if at_end[0] or at_end.mean() > 1 - ONE_SIGMA:
            return None
        temperatures = vertex(grid, values, top)
        return temperatures, self.at(temperatures)
