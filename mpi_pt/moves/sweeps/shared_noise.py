"""Acceptance masks for the bit kernel, where the 64 samples of a word share one random number per attempt.

The number u fixes how many broken bonds each lane needs in order to flip. That changes only where u crosses the
probability of some class at some temperature, so a table lists it for each interval between them. In a cold ladder
most u lie above every crossing. So only the others are drawn: the gap to the next, and its interval.
Probabilities are exact to 2**-32.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from mpi_pt.kernels.bitslices import full_add, no_bits
from mpi_pt.kernels.compiler import kernel
from mpi_pt.kernels.streams import close_stream, next64, open_stream
from mpi_pt.kernels.structs import Constant, Struct, aligned
from mpi_pt.kernels.vector import WORDS, Vec, load, registers, store
from mpi_pt.replicas.bits import Bits, words_in

CHUNK = 128  # attempts that are drawn ahead
_GAP_BITS = 8  # of the gaps' alias table, whose outcomes are 0 to CHUNK
_GRID = 2**32


class Crossings(Struct):
    """By group of sites, and from the most probable down."""

    usual: np.ndarray  # (group,) the broken bonds needed when u is above every crossing
    temperature: np.ndarray  # (group, crossing)
    toggles: np.ndarray  # (group, crossing, plane) the bits of the need that change there, as whole words
    gaps: np.ndarray  # (group, cell, 2) alias tables
    intervals: np.ndarray
    interval_bits: int


class SharedNoise(Struct):
    bits: Bits
    planes: Constant
    crossings: Crossings
    table: np.ndarray  # (interval, plane, word) the complement of the need
    usual: np.ndarray  # (plane, word) the same above every crossing
    ahead: np.ndarray  # (CHUNK, plane, word) the same for each coming attempt
    scalar_streams: np.ndarray  # (word, STREAM_WORDS)

    @staticmethod
    @kernel
    def relabel(noise: Any, vector: int, temperature: int, changed: Vec) -> None:
        """The table is cheap enough to build anew."""

    @staticmethod
    @kernel
    def begin(noise: Any, vector: int, group: int, at: np.ndarray) -> int:
        crossings, need = noise.crossings, registers(no_bits(), noise.planes)
        for plane in range(noise.planes):
            need[plane] = no_bits() if crossings.usual[group] >> plane & 1 else ~no_bits()
            store(noise.usual, plane * WORDS, need[plane])
        for crossing in range(len(noise.table)):
            lanes = load(at, crossings.temperature[group, crossing] * WORDS, WORDS)
            for plane in range(noise.planes):
                need[plane] ^= lanes & crossings.toggles[group, crossing, plane]
                store(noise.table, (crossing * noise.planes + plane) * WORDS, need[plane])
        return 0

    @staticmethod
    @kernel
    def draw(noise: Any, vector: int, group: int, count: int) -> None:
        ahead, table, step = noise.ahead, noise.table, noise.planes * WORDS
        gaps, intervals = noise.crossings.gaps[group], noise.crossings.intervals[group]
        usual = registers(no_bits(), noise.planes)
        for plane in range(noise.planes):
            usual[plane] = load(noise.usual, plane * WORDS, WORDS)
        for k in range(count):
            for plane in range(noise.planes):
                store(ahead, k * step + plane * WORDS, usual[plane])
        for word in range(words_in(noise.bits, vector)):
            stream, k = open_stream(noise.scalar_streams, vector * WORDS + word), -1
            while True:
                random, stream = next64(stream)
                k += 1 + _look_up(gaps, _GAP_BITS, random >> np.uint64(32))
                if k >= count:
                    break
                interval = _look_up(intervals, noise.crossings.interval_bits, random & np.uint64(_GRID - 1))
                for plane in range(noise.planes):
                    offset = plane * WORDS + word
                    ahead.flat[np.uint64(k * step + offset)] = table.flat[np.uint64(interval * step + offset)]
            close_stream(noise.scalar_streams, vector * WORDS + word, stream)

    @staticmethod
    @kernel
    def accept(noise: Any, nothing: int, vector: int, group: int, k: int, broken: Any, live: Vec) -> tuple[Vec, int]:
        enough = ~no_bits()  # broken >= need, as the carry out of broken + ~need + 1
        for plane in range(len(broken)):
            if plane >= noise.planes:
                enough |= broken[plane]
            elif plane == 0:
                enough = broken[0] | load(noise.ahead, k * noise.planes * WORDS, WORDS)
            else:
                enough = full_add(enough, broken[plane], load(noise.ahead, (k * noise.planes + plane) * WORDS, WORDS))[
                    1
                ]
        return enough & live, nothing

    @staticmethod
    @kernel
    def end(noise: Any, vector: int, nothing: int) -> None:
        """The streams are closed after each chunk."""


@kernel
def _look_up(alias: np.ndarray, bits: int, random: Any) -> int:
    """Walker's alias method on 32 random bits, without a branch."""
    cell = random >> np.uint64(32 - bits)
    other = np.int64(alias[cell, 1])
    return other + ((np.int64(cell) - other) & ((np.int64(random) - alias[cell, 0]) >> 63))


def _alias_table(cumulative: np.ndarray, bits: int) -> np.ndarray:
    """(cell, 2): a random number below the first entry gives the cell's own outcome, and otherwise the second."""
    room = _GRID >> bits
    edges = np.round(np.pad(cumulative, (0, 2**bits - len(cumulative)), constant_values=1) * _GRID).astype(np.int64)
    shares, other = np.diff(edges, prepend=0).tolist(), list(range(2**bits))
    large = [cell for cell, share in enumerate(shares) if share >= room]
    small = [cell for cell, share in enumerate(shares) if share < room]
    while small:
        cell = small.pop()
        donor = other[cell] = large[-1]
        shares[donor] -= room - shares[cell]
        if shares[donor] < room:
            small.append(large.pop())
    return np.column_stack([np.minimum(np.arange(2**bits) * room + shares, _GRID - 1), other]).astype(np.uint32)


@lru_cache(maxsize=8)
def _crossings(table: bytes, shape: tuple[int, int, int], usual: tuple[int, ...]) -> Crossings:
    temperatures, _, classes = shape
    temperature, kind = np.indices((temperatures, classes)).reshape(2, -1)
    planes, bits = np.arange(classes.bit_length()), max(1, (len(kind) - 1).bit_length())
    orders, toggles, gaps, intervals = [], [], [], []
    for chances, need in zip(np.frombuffer(table).reshape(shape).swapaxes(0, 1), usual, strict=True):
        chances = np.where(kind < need, chances.ravel(), 0)
        order = np.lexsort((-kind, -chances))
        top = max(chances.max(), 1e-300)
        orders.append(temperature[order])
        toggles.append(-(np.where(kind < need, kind ^ (kind + 1), 0)[order, None] >> planes & 1))
        gaps.append(_alias_table(np.append(1 - (1 - top) ** np.arange(1, CHUNK + 1), 1), _GAP_BITS))
        intervals.append(_alias_table(1 - np.append(chances[order][1:], 0) / top, bits))
    by_group = (np.array(orders, np.uint32), np.array(toggles).view(np.uint64), np.array(gaps), np.array(intervals))
    return Crossings(np.array(usual), *by_group, bits)


def shared_noise(bits: Bits, probabilities: np.ndarray, usual: np.ndarray, scalar_streams: np.ndarray) -> SharedNoise:
    """From the chance of a flip by (temperature, group of sites, broken bonds), which is 1 from `usual` bonds on."""
    crossings = _crossings(probabilities.tobytes(), probabilities.shape, tuple(usual.tolist()))
    _, count, planes = crossings.toggles.shape
    table, above, ahead = (aligned((rows, planes, WORDS), np.uint64) for rows in (count, 1, CHUNK))
    return SharedNoise(bits, Constant(planes), crossings, table, above, ahead, scalar_streams)
