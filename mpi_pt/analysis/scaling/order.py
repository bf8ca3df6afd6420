"""Chooses the order parameter and the sizes that a fit uses."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mpi_pt.analysis.results import Order, SizeResults
from mpi_pt.analysis.scaling.curves import is_positive
from mpi_pt.analysis.scaling.ratios import Ratios, is_connected
from mpi_pt.analysis.scaling.traits import ScalingTraits, as_glass, traits_of
from mpi_pt.analysis.scaling.transition import Transition
from mpi_pt.errors import InputError

Fit = TypeVar("Fit", bound=Transition)
_MAGNET_OR_GLASS = "only q crosses, and these data cannot tell a ferromagnet from a spin glass"


def as_far_as_finished(
    build: Callable[..., Fit],
    results: Sequence[SizeResults],
    warnings: Sequence[str],
    unfinished: set[int],
    **options: Any,
) -> Fit:
    """The fits hang on the largest size. While that is unfinished and too noisy, the others are scaled alone."""
    fit = _best_order(build, results, warnings, **options)
    if fit.resolved or len(fit.results) < 3 or fit.sizes[-1] not in unfinished:
        return fit
    left_out = [*warnings, f"{fit.results[-1].label} is left out, since it has too few samples so far"]
    with suppress(InputError):  # such as too few even sizes
        if (rest := as_far_as_finished(build, fit.results[:-1], left_out, unfinished, **options)).resolved:
            return rest
    return fit


def _best_order(
    build: Callable[..., Fit],
    results: Sequence[SizeResults],
    warnings: Sequence[str],
    *,
    order: Order | None = None,
    omega: tuple[float, float] | None = None,
    smallest: int = 0,
    ratio: Ratios | None = None,
    traits: ScalingTraits | None = None,
) -> Fit:
    """Scales ascending sizes, from `smallest` up. `omega` is a value and its uncertainty.

    Unless it is given, the order parameter is m, or an antiferromagnet's m_s, where its ratios cross, and q otherwise.
    """
    if omega and not (0 < omega[0] <= 10 and 0 <= omega[1] <= 10):
        raise InputError("omega must be above 0 and its uncertainty at least 0, and both at most 10")
    results = [result for result in results if result.size >= smallest]
    if len(results) < 2:
        found = f"only {results[0].label} of {traits_of(results[0].config.model).name}" if results else "none"
        raise InputError(f"finite-size scaling needs finished samples of two sizes or more, and found {found}")
    traits = traits or traits_of(results[0].config.model, results[0].plan)
    has_overlaps = all(result.config.runs > 1 for result in results)
    if order == "q" and not has_overlaps:
        raise InputError("the overlap q needs `runs` of 2 or more")
    if traits.needs_even_sizes:
        even = [result for result in results if result.size % 2 == 0]
        if 0 < len(even) < len(results):
            if len(even) < 2:
                raise InputError(f"odd sizes do not fit {traits.phase} order, so scaling needs two even sizes")
            results, warnings = even, [*warnings, f"odd sizes are left out, since they do not fit {traits.phase} order"]

    if ratio is not None:
        if order or not ratio:
            raise InputError("give `ratio` a function or a name, and no `order` beside it")
        return build(results, traits, results[0].order, omega, warnings, ratio)
    is_staggered = all("ms2" in result.moments for result in results)
    if order == "ms" and not is_staggered:
        raise InputError("these runs have no staggered magnetisation: that takes an antiferromagnet or stripes")
    if is_staggered and order in (None, "ms"):
        staggered = build(results, traits, "ms", omega, warnings)
        if order or staggered.resolved or not (has_overlaps and traits.disordered and traits.field == "none"):
            return staggered
    if order != "m" and traits.phase == "spin-glass" and is_connected(results, traits, "q"):
        return build(results, traits, "q", omega, warnings)
    if not has_overlaps and traits.phase in ("antiferromagnetic", "stripe", "spin-glass"):
        warnings = [*warnings, f"{traits.phase} order shows only in the overlap q, which needs `runs` of 2 or more"]

    magnetic = build(results, traits, "m", omega, warnings)
    if order == "m" or not has_overlaps or (magnetic.resolved and not order):
        return magnetic
    overlap = build(results, traits, "q", omega, warnings)
    if overlap.phase == "ferromagnetic" and traits.disordered and _not_ferromagnetic(magnetic, overlap):
        return build(results, as_glass(traits), "q", omega, warnings)
    if overlap.phase == "ferromagnetic" and traits.random_signs and not magnetic.resolved:
        return build(results, replace(traits, phase="unidentified"), "q", omega, [*warnings, _MAGNET_OR_GLASS])
    return overlap if order or overlap.resolved or traits.phase != "ferromagnetic" else magnetic


def _not_ferromagnetic(magnetic: Transition, overlap: Transition) -> bool:
    """Whether the Binder ratio of m still falls clearly with size where q has ordered."""
    binders, ordered = magnetic.curves["binder_m"], np.array([overlap.tc.mean - overlap.tc.error])
    return not magnetic.resolved and is_positive((binders[0].on(ordered) - binders[-1].on(ordered))[:, 0])
