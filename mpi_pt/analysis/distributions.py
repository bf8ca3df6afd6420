"""Disorder-averaged distributions of the overlap and the energy."""

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mpi_pt.analysis.averaging import Averager, Series
from mpi_pt.analysis.observables import Chunks, Records
from mpi_pt.analysis.resampling import quotient
from mpi_pt.storage.plan import Plan

MAX_ENERGY_BINS = 512


class Distribution(NamedTuple):
    """A probability density at each temperature. All three arrays are shaped (temperature, bin)."""

    values: np.ndarray  # bin centres, per spin
    density: np.ndarray
    error: np.ndarray


def _average(histograms: Iterable[tuple[np.ndarray, np.ndarray]], averager: Averager) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each bin and its error, from counts shaped (sample, pair, temperature, time, bin)."""
    for samples, counts in histograms:
        shape = counts.shape[2], counts.shape[4]
        totals = counts.sum(axis=4)
        shares = quotient(counts, totals[..., None]).swapaxes(3, 4).reshape(*counts.shape[:2], -1, counts.shape[3])
        averager.add(samples, Series({"share": shares}, totals[:, :, 0]))
    mean, error = averager.finish().estimate(itemgetter("share"))
    return mean.reshape(shape), error.reshape(shape)


def overlap_distribution(chunks: Chunks, averager: Averager, plan: Plan, runs: int) -> Distribution:
    """P(q). Each bin is as wide as the values of q that fall into it, so uneven bins leave no comb."""
    histograms = ((samples, records["q_histogram"][:, : runs // 2]) for samples, records in chunks(("q_histogram",)))
    share, error = _average(histograms, averager)
    agreeing = np.arange(plan.spins + 1)
    bins = agreeing * share.shape[1] // (plan.spins + 1)
    levels = np.bincount(bins, minlength=share.shape[1])
    used = levels > 0
    centres = np.bincount(bins, 2 * agreeing / plan.spins - 1, share.shape[1])[used] / levels[used]
    widths = 2 * levels[used] / plan.spins
    return Distribution(np.tile(centres, (len(share), 1)), share[:, used] / widths, error[:, used] / widths)


def energy_extent(chunks: Chunks, plan: Plan) -> np.ndarray:
    """The lowest and highest edge and the narrowest and widest bin of all histograms, at each temperature."""
    low, high, narrowest, widest = extent = np.full((4, len(plan.temperatures)), np.nan)
    for _, records in chunks(("energy_origin", "energy_width")):
        origins, widths = records["energy_origin"], records["energy_width"]
        np.fmin(low, origins.min(axis=(0, 1)), out=low)
        np.fmax(high, (origins + plan.histogram_bins * widths).max(axis=(0, 1)), out=high)
        np.fmin(narrowest, widths.min(axis=(0, 1)), out=narrowest)
        np.fmax(widest, widths.max(axis=(0, 1)), out=widest)
    return extent


def energy_distribution(chunks: Chunks, averager: Averager, plan: Plan) -> Distribution:
    """P(e), on a grid for each temperature that the histograms of all samples nest in."""
    low, high, _, width = energy_extent(chunks, plan)
    width *= 2 ** np.ceil(np.log2(np.maximum((high - low) / width / MAX_ENERGY_BINS, 1)))
    first = np.floor(low / width)
    bins = int(np.max(np.ceil(high / width) - first))

    def rebinned(records: Records) -> np.ndarray:
        counts = records["energy_histogram"]
        middles = (np.arange(counts.shape[4]) + 0.5) * records["energy_width"][..., None]
        middles = (middles + records["energy_origin"][..., None]) / width[:, None] - first[:, None]
        targets = np.nan_to_num(middles).astype(np.int64).clip(0, bins - 1)[:, :, :, None]
        rows = np.arange(counts.size // counts.shape[4]).reshape(*counts.shape[:4], 1)
        merged = np.bincount((rows * bins + targets).ravel(), counts.ravel(), rows.size * bins)
        return merged.reshape(*counts.shape[:4], bins)

    names = ("energy_histogram", "energy_origin", "energy_width")
    share, error = _average(((samples, rebinned(records)) for samples, records in chunks(names)), averager)
    step = width[:, None] / plan.spins
    return Distribution((first[:, None] + np.arange(bins) + 0.5) * step, share / step, error / step)
