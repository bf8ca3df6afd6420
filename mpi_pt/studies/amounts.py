"""How much each move does at each temperature, frozen before the run."""

import numpy as np

from mpi_pt.config.moves import MoveOptions
from mpi_pt.config.schema import Config
from mpi_pt.engine.engine import applications_per_step
from mpi_pt.engine.job import Job
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan


def plan_moves(job: Job, config: Config, graph: Graph, temperatures: tuple[float, ...]) -> tuple[MovePlan, ...]:
    """Collective. The answer does not depend on the ranks or the shard."""
    return nominal_moves(config, graph, temperatures)


def nominal_moves(config: Config, graph: Graph, temperatures: tuple[float, ...]) -> tuple[MovePlan, ...]:
    """Without any pilot, for estimates of time."""
    sweep = graph.spins / applications_per_step(config, len(temperatures))
    return tuple(
        MovePlan(amounts=tuple(np.broadcast_to(_stated_amount(move, sweep), len(temperatures))))
        for move in config.moves
    )


def _stated_amount(move: MoveOptions, sweep: float) -> np.ndarray:
    return np.array(getattr(move, "attempts", None) or sweep * np.array(getattr(move, "sweeps", None) or 1.0))
