"""The n-fold way of Bortz, Kalos and Lebowitz, J. Comput. Phys. 17, 10 (1975), in continuous time.

Each site flips at the rate min(1, exp(-β ΔE)) per sweep, and an application advances a replica by a fixed time.
Stopping after a fixed number of flips instead would favour the states that are quickly left.
With real couplings a class is drawn at the rate of its cheapest flip, and a test makes up the difference.
"""

import numpy as np

from mpi_pt.kernels.compiler import kernel
from mpi_pt.kernels.streams import Stream, close_stream, open_stream, uniform
from mpi_pt.kernels.structs import Constant, Struct, bind
from mpi_pt.kernels.vector import registers
from mpi_pt.models.ensemble import Ensemble
from mpi_pt.moves.flip_classes import U64, FlipClasses, fill, flip, new_flip_classes
from mpi_pt.moves.move import ACCEPTED, FIRST_TEST, PROPOSALS, SPINS, Move, MoveSetup
from mpi_pt.replicas.ladders import add_energy, label_of, sample_of, unit_of
from mpi_pt.replicas.replicas import READ_ROWS, WRITE_ROWS
from mpi_pt.replicas.rows import Rows

_LOWEST_LOG_RATE = -600.0  # keeps the total rate above zero
_DRAWS_PER_FIXED_FLIP = 1000  # at most, on average, so that a frozen replica does not hold up the others


class NFoldWay(Struct):
    rows: Rows
    lists: FlipClasses
    kept: Constant  # each replica keeps a table of its own between applications
    fixed_flips: Constant
    amounts: np.ndarray  # (temperature,) time in sweeps, or flips
    rates: np.ndarray  # (temperature, class)
    streams: np.ndarray
    statistics: np.ndarray


def unsupported(ensemble: Ensemble) -> None:
    """Any model will do."""


def build(setup: MoveSetup) -> Move:
    replicas, ladders, fixed = setup.replicas, setup.replicas.ladders, setup.options.fixed_flips
    lists = new_flip_classes(replicas, len(ladders.place) if setup.alone else 1)
    cheapest = 2 * lists.unit * (np.arange(lists.classes) << lists.shift)
    amounts = np.array(setup.plan.amounts, float)
    move = NFoldWay(
        rows=replicas.rows,
        lists=lists,
        kept=Constant(setup.alone),
        fixed_flips=Constant(fixed),
        amounts=np.maximum(1, np.rint(amounts)) if fixed else amounts / replicas.graph.spins,
        rates=np.exp(np.maximum(-np.outer(ladders.beta, cheapest), _LOWEST_LOG_RATE)),
        streams=replicas.scalar_streams(setup.name),
        statistics=setup.statistics,
    )
    state = {"streams": replicas.saved_by_replica(move.streams)}
    if setup.alone:
        # The order within the lists decides which site a draw picks. The rest follows from the spins.
        positions, fill_all = replicas.saved_by_replica(lists.position), bind(_fill_all, move)

        def restore(values: np.ndarray) -> None:
            positions.write(values)
            replicas.bring(READ_ROWS)
            fill_all(True)

        replicas.bring(READ_ROWS)
        fill_all(False)
        state["positions"] = positions._replace(write=restore)
    return Move(bind(_advance_all, move), WRITE_ROWS, state)


def _fill_all(move: NFoldWay, keep_positions: int) -> int:
    for replica in range(len(move.streams)):
        fill(move.lists, replica, move.rows.spins[replica], sample_of(move.rows.ladders, replica), keep_positions != 0)
    return 0


@kernel
def _draw_site(lists: FlipClasses, table: int, rates: np.ndarray, stream: Stream) -> tuple[int, int, float, Stream]:
    """A site in proportion to the rate of its class, that class, and the total rate."""
    counts, partial_sums, total = lists.counts[table], registers(0.0, lists.classes), 0.0
    for k in range(lists.classes):
        total += np.int64(counts[k]) * rates[k]
        partial_sums[k] = total
    which_class, stream = uniform(stream)
    which_member, stream = uniform(stream)
    level = 0
    for k in range(lists.classes - 1):
        level += partial_sums[k] <= which_class * total
    member = np.int64(which_member * np.int64(counts[U64(level)]))
    return lists.members[table, U64(level), U64(member)], level, total, stream


def _advance_all(move: NFoldWay, _: int) -> int:
    ladders, lists = move.rows.ladders, move.lists
    for replica in range(len(move.streams)):
        temperature, sample = U64(label_of(ladders, replica)), U64(sample_of(ladders, replica))
        table, spins, rates = U64(replica if move.kept else 0), move.rows.spins[replica], move.rates[temperature]
        if not move.kept:
            fill(lists, table, spins, sample, False)
        stream, slope = open_stream(move.streams, replica), -2 * lists.unit * ladders.beta[temperature]
        left, flips, change = move.amounts[temperature], 0, 0.0
        draws_left = left * _DRAWS_PER_FIXED_FLIP
        while True:
            site, level, total, stream = _draw_site(lists, table, rates, stream)
            if move.fixed_flips:
                draws_left -= 1
                if flips >= left or draws_left < 0:
                    break
            else:
                draw, stream = uniform(stream)
                left += np.log(1 - draw) / total
                if left < 0:  # waiting has no memory, so the unfinished wait is simply dropped
                    break
            cost = lists.cost[table, site]
            if not lists.sharp and cost > level << lists.shift:
                draw, stream = uniform(stream)
                if draw >= np.exp(slope * (cost - (level << lists.shift))):
                    continue
            flip(lists, table, spins, sample, site)
            flips, change = flips + 1, change + cost
        close_stream(move.streams, replica, stream)
        add_energy(ladders, replica, 2 * lists.unit * change)
        counted = move.statistics[U64(unit_of(ladders, replica)), temperature]
        counted[PROPOSALS] += 1
        counted[FIRST_TEST] += 1
        counted[ACCEPTED] += 1
        counted[SPINS] += flips
    return 0
