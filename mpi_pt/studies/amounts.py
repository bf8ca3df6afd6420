"""How much each move does at each temperature, frozen before the run."""

import numpy as np

from mpi_pt.config.moves import Autocorrelation, Bkl, MoveOptions, SingleSpin
from mpi_pt.config.schema import Config
from mpi_pt.engine.engine import applications_per_step
from mpi_pt.engine.job import Job
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan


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
    return _nominal(config, move, graph, temperatures)


def _nominal(config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]) -> MovePlan:
    if not isinstance(move, SingleSpin | Bkl):
        from mpi_pt.studies.cluster_amounts import nominal_cluster_move

        return nominal_cluster_move(config, move, graph, temperatures)
    sweeps = move.sweeps.tau if isinstance(move.sweeps, Autocorrelation) else move.sweeps or 1.0
    sweep = graph.spins / applications_per_step(config, len(temperatures))
    stated = move.flips if isinstance(move, Bkl) else move.attempts
    return MovePlan(amounts=tuple(np.broadcast_to(stated or sweep * np.array(sweeps), len(temperatures))))
