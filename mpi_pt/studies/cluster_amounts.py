"""How many clusters a move grows at each temperature, frozen before the run."""

import numpy as np

from mpi_pt.config.moves import MoveOptions, SwendsenWang, Wolff
from mpi_pt.config.schema import Config, Exchange
from mpi_pt.engine.engine import Engine, applications_per_step
from mpi_pt.engine.job import Job
from mpi_pt.engine.team import Team
from mpi_pt.moves.move import PROPOSALS, SPINS
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.replicas import BatchSpec
from mpi_pt.storage.plan import MovePlan

_PILOT_SWEEPS = 24  # to warm up, and as many to measure
_NOMINAL_CLUSTERS = 4  # in a sweep, at least


def plan_cluster_move(
    job: Job, config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]
) -> MovePlan:
    """Collective. The answer does not depend on the ranks or the shard."""
    if _stated(move) is not None:
        return nominal_cluster_move(config, move, graph, temperatures)
    settings = config.model_copy(
        update={"moves": (Wolff(flip_budget=1),), "exchange": Exchange(kind="none"), "schedule": "sweep"}
    )
    couplings = graph.ensemble.couplings(config.seed, 0, 1)
    spec = BatchSpec(graph, couplings, 1, 1, temperatures, "sites", False, config.seed, "clusters", (graph.spins,))
    engine = Engine(settings, [MovePlan(amounts=(max(graph.spins, 1024),) * len(temperatures))], spec, Team())
    engine.start()
    engine.advance(_PILOT_SWEEPS)
    engine.statistics[:] = 0
    engine.advance(_PILOT_SWEEPS)
    totals = engine.statistics.sum(axis=(0, 1))
    return MovePlan(amounts=_sweep_of(totals[:, SPINS] / totals[:, PROPOSALS], config, graph))


def nominal_cluster_move(config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]) -> MovePlan:
    """Without any pilot."""
    if (stated := _stated(move)) is not None:
        return MovePlan(amounts=tuple(np.broadcast_to(stated, len(temperatures))))
    return MovePlan(amounts=_sweep_of(_guessed_sizes(graph, temperatures), config, graph))


def _stated(move: MoveOptions) -> float | tuple[float, ...] | None:
    if isinstance(move, SwendsenWang):
        return 1.0
    return getattr(move, "clusters", None) or getattr(move, "flip_budget", None)


def _sweep_of(sizes: np.ndarray, config: Config, graph: Graph) -> tuple[float, ...]:
    """Clusters per application that make a sweep per step.

    Where clusters are single spins, a whole number of them would keep the parity of the spins: hence the half.
    """
    return tuple((graph.spins + 0.5) / sizes / applications_per_step(config, len(sizes)))


def _guessed_sizes(graph: Graph, temperatures: tuple[float, ...]) -> np.ndarray:
    """The mean cluster of a tree with the same bonds, which overestimates, so that the cost stays bounded."""
    strengths = np.abs(graph.ensemble.template.couplings)
    branching = np.array([2 * np.tanh(strengths / temperature).sum() / graph.spins for temperature in temperatures])
    return 1 / np.maximum(1 - branching, min(1, _NOMINAL_CLUSTERS / graph.spins))
