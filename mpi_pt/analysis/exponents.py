"""Power laws in the size, and one estimate from several fits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mpi_pt.analysis.crossings import Fit
from mpi_pt.analysis.curves import rescaled, spread

ACCEPTABLE = 0.05  # p-value


def _log_fit(
    values: Mapping[int, np.ndarray], errors: Mapping[int, float], corrected: bool
) -> tuple[np.ndarray, float]:
    """Replicas of k in ln y = c + k ln L, with a further term in 1/L if corrected, and χ². Errors are relative."""
    sizes = np.array(list(values), dtype=float)
    weights = 1 / np.maximum([errors[size] for size in values], 1e-12)[:, None]
    logs = weights * np.log(np.maximum(list(values.values()), 1e-300))
    design = weights * np.stack([np.log(sizes), np.ones_like(sizes), 1 / sizes][: 2 + corrected], axis=1)
    solution = np.linalg.lstsq(design, logs)[0]
    return solution[0], float(((logs[:, 0] - design @ solution[:, 0]) ** 2).sum())


def _relative_errors(values: Mapping[int, np.ndarray]) -> dict[int, float]:
    return {size: float(spread(replicas) / abs(replicas[0])) for size, replicas in values.items()}


def power_laws(observable: str, measure: Mapping[int, Callable[[np.ndarray], np.ndarray]], tc: np.ndarray) -> list[Fit]:
    """The exponent of L in a positive quantity at Tc, for each choice of the smallest size."""
    values = {size: found for size, function in measure.items() if (found := function(tc))[0] > 0}
    # The error of Tc moves all sizes together, so it belongs in the exponent's error but not in χ².
    errors = _relative_errors({size: measure[size](np.full_like(tc, tc[0])) for size in values})
    sizes = sorted(values)
    return [
        Fit(
            observable,
            sizes[i],
            *_log_fit({size: values[size] for size in sizes[i:]}, errors, False),
            len(sizes) - i - 2,
        )
        for i in range(len(sizes) - 1)
    ]


@dataclass(frozen=True)
class EffectiveExponent:
    """The local exponent of a quantity between neighbouring sizes, and its limit, linear in 1/L."""

    observable: str
    exponent: str
    local: dict[tuple[int, int], np.ndarray]  # replicas
    limit: Fit | None  # needs three sizes


def effective_exponent(observable: str, exponent: str, values: Mapping[int, np.ndarray]) -> EffectiveExponent:
    errors = _relative_errors(values)
    local = {pair: _log_fit({size: values[size] for size in pair}, errors, False)[0] for pair in pairwise(values)}
    limit = Fit(observable, min(values), *_log_fit(values, errors, True), len(values) - 3) if len(values) > 2 else None
    return EffectiveExponent(observable, exponent, local, limit)


def choose(fits: Sequence[Fit]) -> Fit:
    """The fit with the most sizes that passes its χ² test, or else the last one that can be tested."""
    tested = [fit for fit in fits if fit.freedom] or fits[:1]
    return next((fit for fit in tested if fit.p_value >= ACCEPTABLE), tested[-1])


def _excess(first: np.ndarray, second: np.ndarray) -> float:
    """The part of a difference that noise does not explain."""
    difference = first - second
    return float(np.sqrt(max(difference[0] ** 2 - spread(difference) ** 2, 0)))


def combine(fits_by_observable: Sequence[Sequence[Fit]], drifting: bool = False) -> np.ndarray:
    """Replicas of the weighted mean of each observable's chosen fit.

    The error grows for a poor fit, and where the observables disagree. For fits that are `drifting`, having no
    correction term, it also takes in the change on dropping the smallest size.
    """
    values = []
    for fits in fits_by_observable:
        fit = choose(fits)
        error = float(spread(fit.value)) * (np.sqrt(fit.chi2 / fit.freedom) if fit.p_value < ACCEPTABLE else 1)
        following = next((other for other in fits if other.smallest > fit.smallest), None)
        if drifting and following:
            error = np.hypot(error, _excess(fit.value, following.value))
        values.append(rescaled(fit.value, error))
    weights = [max(float(spread(value)), 1e-12) ** -2 for value in values]
    mean = np.average(values, axis=0, weights=weights)
    disagreement = np.average([_excess(value, mean) ** 2 for value in values], weights=weights)
    return rescaled(mean, np.sqrt(spread(mean) ** 2 + disagreement))
