"""Wolff's single-cluster move (Phys. Rev. Lett. 62, 361). Fields decide, by a Metropolis test, whether it flips."""

import numpy as np

from mpi_pt.kernels.streams import below, close_stream, open_stream
from mpi_pt.kernels.structs import Struct, bind
from mpi_pt.moves.clusters import (
    Bonds,
    against_plaquettes,
    bond_context,
    cluster_count,
    count_cluster,
    field_cost,
    flip,
    grow,
    metropolis_test,
    new_bonds,
    new_members,
)
from mpi_pt.moves.move import Move, MoveSetup
from mpi_pt.replicas.ladders import add_energy, label_of, sample_of, unit_of
from mpi_pt.replicas.replicas import WRITE_ROWS
from mpi_pt.replicas.rows import Rows

unsupported = against_plaquettes


class Wolff(Struct):
    rows: Rows
    bonds: Bonds
    members: np.ndarray
    amounts: np.ndarray  # (temperature,) clusters, or spins under a budget
    budgeted: int  # biased: the clusters' own sizes decide when to stop
    streams: np.ndarray
    statistics: np.ndarray


def build(setup: MoveSetup) -> Move:
    replicas, streams = setup.replicas, setup.replicas.scalar_streams(setup.name)
    bonds, members = new_bonds(replicas.graph, replicas.spec.couplings), new_members(replicas.graph)
    budgeted = setup.options.flip_budget is not None
    wolff = Wolff(replicas.rows, bonds, members, np.array(setup.plan.amounts), budgeted, streams, setup.statistics)
    return Move(bind(_wolff, wolff), WRITE_ROWS, {"streams": replicas.saved_by_replica(streams)})


def _wolff(move: Wolff, _: int) -> int:
    ladders, bonds, members = move.rows.ladders, move.bonds, move.members
    for replica in range(len(ladders.place)):
        row, sample, temperature = move.rows.spins[replica], sample_of(ladders, replica), label_of(ladders, replica)
        beta, statistics = ladders.beta[temperature], move.statistics[unit_of(ladders, replica), temperature]
        context, change = bond_context(bonds, sample, beta), 0.0
        left, stream = cluster_count(move.amounts[temperature], open_stream(move.streams, replica))
        while left > 0:
            seed, stream = below(stream, move.rows.sites)
            size, stream = grow(bonds, context, row, members, seed, stream)
            cost, accepted = field_cost(bonds, row, members, size), True
            if bonds.neighbours.has_fields:
                accepted, stream = metropolis_test(-beta * cost, stream)
            if accepted:
                change += cost + flip(bonds, sample, row, members, size, 1)
            else:
                for k in range(size):
                    row[members[k]] >>= 1
            count_cluster(statistics, size, True, accepted)
            left -= size if move.budgeted else 1
        close_stream(move.streams, replica, stream)
        add_energy(ladders, replica, change)
    return 0
