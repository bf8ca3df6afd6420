"""Chooses the kernel, the noise and the shape of a batch, from the config alone and never from the ranks."""

from typing import Literal, NamedTuple

import numpy as np

from mpi_pt.config.moves import Autocorrelation, SingleSpin
from mpi_pt.config.schema import Config
from mpi_pt.errors import InputError
from mpi_pt.kernels.bitslices import WORD_BITS
from mpi_pt.kernels.vector import LANES, WORDS
from mpi_pt.replicas.bits import MAX_DEGREE
from mpi_pt.replicas.graph import Graph

SHARED_NOISE_STEPS = 10_000  # of `steps.measure`, from which a glass's disorder is taken to outweigh its noise
# A large lattice with few ladders is split among ranks, down to one replica each, so its lanes must be sites.
_LARGE_SPINS, _FEW_UNITS = 16_384, 8
_HUGE_SPINS = 2**18  # from which floats outgrow the cache whatever the ranks
# The cost of one site of one vector, relative to the float kernel.
_BIT_VECTOR = {"shared": 2.2, "independent": 5.5}
_SITE_VECTOR = 1.9
_BATCH_ATTEMPTS = 100_000  # per step, at which a float batch's overheads have faded


class Layout(NamedTuple):
    kernel: Literal["bits", "floats", "sites"]
    noise: Literal["independent", "shared"]
    block_samples: int
    block_pairs: int


def choose_layout(config: Config, graph: Graph, temperatures: int) -> Layout:
    obstacles = {"bits": _against_bits(config, graph), "floats": None, "sites": _against_sites(config)}
    if reason := obstacles.get(config.kernel):
        raise InputError(f"kernel: {config.kernel} {reason}")
    vector_moves = [isinstance(move, SingleSpin) for move in config.moves]
    rows, pairs = temperatures * min(2, config.runs), (config.runs + 1) // 2
    floats = _lane_layout("floats", config.samples, pairs, rows, graph.spins)
    sites = _lane_layout("sites", config.samples, pairs, rows, graph.spins)
    costs: dict[Layout, float] = {
        floats: _batches(config, floats) * floats.block_samples * -(-rows * floats.block_pairs // LANES)
    }
    if config.kernel == "sites" or not any(vector_moves):
        costs[sites] = 0
    elif not obstacles["sites"] and graph.ensemble.dimension and graph.spins >= 16 * LANES:
        large = graph.spins >= (_LARGE_SPINS if config.samples * pairs < _FEW_UNITS else _HUGE_SPINS)
        each = 0.99 if large else _SITE_VECTOR
        costs[sites] = config.samples * pairs * rows / LANES * each
    if not obstacles["bits"]:
        for layout in _bit_layouts(config, graph, pairs, padding_is_free=all(vector_moves)):
            asked_for = layout.noise == config.noise == "shared"
            costs[layout] = (
                -1 if asked_for else _batches(config, layout) * -(-rows // WORDS) * _BIT_VECTOR[layout.noise]
            )
    return min((layout for layout in costs if config.kernel in ("auto", layout.kernel)), key=costs.__getitem__)


def _batches(config: Config, layout: Layout) -> int:
    return -(-config.samples // layout.block_samples) * -(-((config.runs + 1) // 2) // layout.block_pairs)


def _against_bits(config: Config, graph: Graph) -> str | None:
    if graph.ensemble.common_strength is None:
        return "needs couplings of one strength, with no field and no plaquette term"
    if graph.degrees.max() > MAX_DEGREE:
        return f"needs at most {MAX_DEGREE} bonds at a site"
    if not graph.common_degree and any(getattr(move, "order", "") == "random" for move in config.moves):
        return "visits random sites only where all sites have as many bonds"
    return None


def _against_sites(config: Config) -> str | None:
    for move in config.moves:
        if isinstance(move, SingleSpin):
            partial = isinstance(move.sweeps, Autocorrelation) or (np.array(move.sweeps or 1) % 1).any()
            if partial or move.attempts or move.order == "random" or config.schedule == "interleaved":
                return "makes only whole sweeps in order, under the sweep schedule"
    return None


def _bit_layouts(config: Config, graph: Graph, pairs: int, padding_is_free: bool) -> list[Layout]:
    """Spare lanes run the next samples, which are then ready if the run is extended."""
    most_samples = WORD_BITS if padding_is_free and not graph.ensemble.instance else config.samples
    shapes = [
        Layout("bits", "independent", min(WORD_BITS // block_pairs, most_samples), block_pairs)
        for block_pairs in range(1, min(pairs, WORD_BITS) + 1)
    ]
    layouts = [min(shapes, key=lambda layout: _batches(config, layout))]
    pays = config.model.glassy and config.steps.measure >= SHARED_NOISE_STEPS
    if config.samples > 1 and (config.noise == "shared" or (config.noise == "auto" and pays)):
        layouts.append(Layout("bits", "shared", min(WORD_BITS, most_samples), 1))
    return layouts


def _lane_layout(kernel: Literal["floats", "sites"], samples: int, pairs: int, rows: int, spins: int) -> Layout:
    """Batches that fill their vectors and outweigh their overheads, yet leave enough of them to share among ranks."""
    units = max(1, min(WORD_BITS, _BATCH_ATTEMPTS // (rows * spins), samples * pairs // 16))
    width = LANES if kernel == "floats" else 1

    def cost(block_pairs: int) -> tuple[int, int]:
        return -(-pairs // block_pairs) * -(-rows * block_pairs // width), abs(block_pairs - units)

    block_pairs = min(range(1, min(pairs, max(units, width)) + 1), key=cost)
    return Layout(kernel, "independent", max(1, min(units // block_pairs, samples // 16)), block_pairs)
