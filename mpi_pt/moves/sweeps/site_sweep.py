"""Whole sweeps of one replica, sixteen sites of one colour at a time: for large lattices with few replicas."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from mpi_pt.kernels.streams import STREAM_WORDS, close_streams, open_streams, real_draws
from mpi_pt.kernels.structs import Constant, Hook, Struct, bind
from mpi_pt.kernels.vector import LANES, convert, load, mask_of, splat, store, total, where
from mpi_pt.moves.move import MoveSetup
from mpi_pt.moves.sweeps.float_sweep import FLOAT32_RUN
from mpi_pt.moves.sweeps.rules import flips, slopes
from mpi_pt.moves.sweeps.visits import NEEDED, Visits
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.ladders import add_energy, label_of, sample_of
from mpi_pt.replicas.rows import Rows
from mpi_pt.replicas.saved import Saved
from mpi_pt.replicas.stencil import Stencil, StencilShape, add_field


class Blocks(Struct):
    first: np.ndarray  # (block,) its first site
    lanes: np.ndarray  # (block,) a bit for each lane that is of the block's colour
    fields: np.ndarray
    has_fields: Constant
    plaquettes: Stencil


class SiteSweep(Struct):
    rows: Rows
    blocks: Blocks
    bonds: Stencil
    visits: Visits
    heat_bath: Constant
    unit: float
    slopes: np.ndarray
    streams: np.ndarray  # (replica, STREAM_WORDS, lane)


@lru_cache(maxsize=1)
def geometry(graph: Graph) -> tuple[Blocks, StencilShape]:
    starts, unit, plaquettes = graph.colour_start, graph.ensemble.scale, graph.plaquettes_at
    first = np.concatenate([np.arange(*colour, LANES) for colour in pairwise(starts)])
    couplings = np.full((1, len(plaquettes.site)), graph.ensemble.template.plaquette_coupling / unit)
    blocks = Blocks(
        first=first.astype(np.uint32),
        lanes=((1 << np.diff(first, append=graph.spins)) - 1).astype(np.uint16),
        fields=np.pad(graph.fields / unit, (0, LANES)).astype(np.float32),
        has_fields=Constant(graph.fields.any()),
        plaquettes=StencilShape(first, plaquettes.site, plaquettes.others).filled(couplings, np.float32),
    )
    return blocks, StencilShape(first, graph.bonds_at.site, graph.bonds_at.others)


def build(setup: MoveSetup, visits: Visits, heat_bath: bool) -> tuple[Hook, dict[str, Saved]]:
    replicas, ladders, graph = setup.replicas, setup.replicas.ladders, setup.replicas.graph
    (blocks, shape), unit = geometry(graph), graph.ensemble.scale
    bonds = shape.filled(replicas.spec.couplings[:, graph.bonds_at.term] / unit, np.float32)
    streams = replicas.random_words(setup.name, (ladders.units, -1, ladders.copies, STREAM_WORDS, LANES), np.uint32)
    streams = streams.reshape(-1, STREAM_WORDS, LANES)
    sweep = SiteSweep(
        replicas.rows, blocks, bonds, visits, Constant(heat_bath), unit, slopes(ladders.beta, unit), streams
    )
    return bind(_sweep_sites, sweep), {"streams": replicas.saved_by_replica(streams)}


def _sweep_sites(sweep: SiteSweep, _: int) -> int:
    ladders, blocks = sweep.rows.ladders, sweep.blocks
    for replica in range(len(ladders.place)):
        temperature = label_of(ladders, replica)
        if sweep.visits.attempts[temperature] < sweep.visits.window[NEEDED]:
            continue
        row, sample, slope = sweep.rows.spins[replica], sample_of(ladders, replica), sweep.slopes[temperature]
        stream, change = open_streams(sweep.streams[replica], 0, LANES), splat(0.0, LANES)
        for start in range(0, len(blocks.first), FLOAT32_RUN):
            recent = splat(np.float32(0), LANES)
            for block in range(start, min(start + FLOAT32_RUN, len(blocks.first))):
                first = blocks.first[np.uint64(block)]
                field = load(blocks.fields, first, LANES) if blocks.has_fields else splat(np.float32(0), LANES)
                field = add_field(add_field(field, sweep.bonds, sample, block, row), blocks.plaquettes, 0, block, row)
                spins = load(row, first, LANES)
                half_cost = field * convert(spins, np.float32)
                draw, stream = real_draws(stream)
                flip = flips(sweep.heat_bath, half_cost, slope, draw) & mask_of(blocks.lanes[np.uint64(block)], LANES)
                store(row, first, where(flip, -spins, spins))
                recent = where(flip, recent + half_cost, recent)
            change += convert(recent, np.float64)
        close_streams(sweep.streams[replica], 0, stream)
        add_energy(ladders, replica, 2 * sweep.unit * total(change))
    return 0
