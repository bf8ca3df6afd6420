"""How much each move does at each temperature, frozen before the run."""

import numpy as np

from mpi_pt.config.moves import Autocorrelation, Bkl, MoveOptions, SingleSpin
from mpi_pt.config.schema import Config
from mpi_pt.engine.engine import applications_per_step
from mpi_pt.engine.job import Job
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan
from mpi_pt.studies.local_times import canonical_times, flip_rates
from mpi_pt.studies.pilots import rounded

_USUAL_ATTEMPTS_PER_FLIP = 6
_LOWEST_FLIP_RATE = 0.01  # per sweep; bounds BKL's time where the pilot was frozen but a replica may not be


def plan_moves(job: Job, config: Config, graph: Graph, temperatures: tuple[float, ...]) -> tuple[MovePlan, ...]:
    """Collective. The answer does not depend on the ranks or the shard."""
    return tuple(_planned(job, config, move, graph, temperatures) for move in config.moves)


def nominal_moves(config: Config, graph: Graph, temperatures: tuple[float, ...]) -> tuple[MovePlan, ...]:
    """Without any pilot, for estimates of time."""
    return tuple(_nominal(config, move, graph, temperatures) for move in config.moves)


def _planned(job: Job, config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]) -> MovePlan:
    if not isinstance(move, SingleSpin | Bkl):
        from mpi_pt.studies.cluster_amounts import plan_cluster_move

        return plan_cluster_move(job, config, move, graph, temperatures)
    stated = _nominal(config, move, graph, temperatures)
    if isinstance(move.sweeps, Autocorrelation):
        return MovePlan(amounts=rounded(canonical_times(job, config, move, graph, temperatures).mean * stated.amounts))
    if isinstance(move, Bkl) and move.flips and not move.fixed_flips:
        rates = np.maximum(flip_rates(job, config, graph, temperatures), _LOWEST_FLIP_RATE)
        return MovePlan(amounts=rounded(graph.spins / rates * move.flips))
    return stated


def _nominal(config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]) -> MovePlan:
    if not isinstance(move, SingleSpin | Bkl):
        from mpi_pt.studies.cluster_amounts import nominal_cluster_move

        return nominal_cluster_move(config, move, graph, temperatures)
    sweeps = move.sweeps.tau if isinstance(move.sweeps, Autocorrelation) else move.sweeps or 1.0
    sweep = graph.spins / applications_per_step(config, len(temperatures))
    amounts = np.array((move.flips if isinstance(move, Bkl) else move.attempts) or sweep * np.array(sweeps))
    if isinstance(move, Bkl) and move.flips and not move.fixed_flips:
        amounts = amounts * _USUAL_ATTEMPTS_PER_FLIP
    return MovePlan(amounts=tuple(np.broadcast_to(amounts, len(temperatures))))
