"""Power laws in the size, and one estimate from several fits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mpi_pt.analysis.crossings import Correction, Fit
from mpi_pt.analysis.curves import rescaled, spread

ACCEPTABLE = 0.05  # p-value


def _power_law(
    values: Mapping[int, np.ndarray], errors: Mapping[int, float], correction: Correction
) -> tuple[np.ndarray, float]:
    """Replicas of k in ln y = c + k ln L + b L^−ω, and χ². Errors are relative."""
    sizes = np.array(list(values), dtype=float)
    weights = 1 / np.maximum([errors[size] for size in values], 1e-12)[:, None]
    logs = weights * np.log(np.maximum(list(values.values()), 1e-300))
    design = weights * np.stack([np.log(sizes), np.ones_like(sizes), sizes ** -correction.omega[0]], axis=1)
    # The prior on b is one more datum.
    logs = np.vstack([logs, correction.prior])
    design = np.vstack([design, [0, 0, 1 / correction.width]])
    solution = np.linalg.lstsq(design, logs)[0]
    return solution[0], float(((logs[:, 0] - design @ solution[:, 0]) ** 2).sum())


def _relative_errors(values: Mapping[int, np.ndarray]) -> dict[int, float]:
    return {size: float(spread(replicas) / abs(replicas[0])) for size, replicas in values.items()}


def power_laws(
    observable: str, measure: Mapping[int, Callable[[np.ndarray], np.ndarray]], tc: np.ndarray, correction: Correction
) -> list[Fit]:
    """The exponent of L in a positive quantity at Tc, for each choice of the smallest size."""
    values = {size: found for size, function in measure.items() if (found := function(tc))[0] > 0}
    # The error of Tc moves all sizes together, so it belongs in the exponent's error but not in χ².
    errors = _relative_errors({size: measure[size](np.full_like(tc, tc[0])) for size in values})
    fits, correction = [], correction.independent()
    while len(values) > 1:
        fits.append(Fit(observable, min(values), *_power_law(values, errors, correction), len(values) - 2))
        del values[min(values)]
    return fits


@dataclass(frozen=True)
class EffectiveExponent:
    """The local exponent of a quantity between neighbouring sizes, and its limit, linear in 1/L."""

    observable: str
    exponent: str
    local: dict[tuple[int, int], np.ndarray]  # replicas
    limit: Fit | None  # needs three sizes


def effective_exponent(observable: str, exponent: str, values: Mapping[int, np.ndarray]) -> EffectiveExponent:
    local = {
        (small, large): np.log(np.maximum(values[large] / values[small], 1e-300)) / np.log(large / small)
        for small, large in pairwise(values)
    }
    limit = None
    if len(values) > 2:
        fitted = _power_law(values, _relative_errors(values), Correction.of(1, 0, np.inf))
        limit = Fit(observable, min(values), *fitted, len(values) - 3)
    return EffectiveExponent(observable, exponent, local, limit)


def choose(fits: Sequence[Fit]) -> Fit:
    """The fit with the most sizes that passes its χ² test, or else the last one that can be tested."""
    tested = [fit for fit in fits if fit.freedom] or fits[:1]
    return next((fit for fit in tested if fit.p_value >= ACCEPTABLE), tested[-1])


def combine(fits_by_observable: Sequence[Sequence[Fit]]) -> np.ndarray:
    """Replicas of the best average of the chosen fits of one or two observables, which are correlated.

    The error grows for a poor fit, and where the two disagree by more than noise explains.
    """
    values = []
    for fit in map(choose, fits_by_observable):
        enlargement = np.sqrt(fit.chi2 / fit.freedom) if fit.p_value < ACCEPTABLE else 1
        values.append(rescaled(fit.value, float(spread(fit.value)) * enlargement))
    first, second = values[0], values[-1]
    averages = [first + share * (second - first) for share in np.linspace(0, 1, 5)]
    best = min(averages, key=lambda average: float(spread(average)))
    excess = max((second - first)[0] ** 2 - spread(second - first) ** 2, 0)
    return rescaled(best, np.sqrt(spread(best) ** 2 + excess / 4))
