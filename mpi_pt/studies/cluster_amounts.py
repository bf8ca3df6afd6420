"""How many clusters a move grows at each temperature, and with what couplings, frozen before the run."""

import numpy as np

from mpi_pt.config.moves import MoveOptions, SelfLearning, SwendsenWang, Wolff
from mpi_pt.config.schema import Config
from mpi_pt.engine.engine import applications_per_step
from mpi_pt.engine.job import Job
from mpi_pt.moves.move import PROPOSALS, SPINS
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan
from mpi_pt.studies.pilots import Pilot, rounded
from mpi_pt.studies.training import Training, first_guess

_ROUNDS, _ROUND_SWEEPS = 16, 8  # at most, and in each
_FEWEST_SPINS = 256  # in a pilot's sweep
_SETTLED = 1.5  # clusters that grew by less in a round have reached their size
_NOMINAL_CLUSTERS = 4  # in a sweep, at least


def plan_cluster_move(
    job: Job, config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]
) -> MovePlan:
    """Collective. The answer does not depend on the ranks or the shard."""
    plan, calibrate = nominal_cluster_move(config, move, graph, temperatures), _stated(move) is None
    couplings, sizes = plan.couplings, None
    if isinstance(move, SelfLearning) and (calibrate or not move.couplings):
        training = Training(job, config, move, graph, temperatures)
        if not move.couplings:
            training.learn()
        couplings, sizes = training.couplings, _mean_sizes(training.try_out()) if calibrate else None
    elif calibrate:
        sizes = _wolff_sizes(job, config, graph, temperatures)
    return MovePlan(amounts=plan.amounts if sizes is None else _sweep_of(sizes, config, graph), couplings=couplings)


def nominal_cluster_move(config: Config, move: MoveOptions, graph: Graph, temperatures: tuple[float, ...]) -> MovePlan:
    """Without any pilot."""
    amounts = _stated(move) or _sweep_of(_guessed_sizes(graph, temperatures), config, graph)
    couplings = (first_guess(config, move),) * len(temperatures) if isinstance(move, SelfLearning) else ()
    return MovePlan(amounts=tuple(np.broadcast_to(amounts, len(temperatures))), couplings=couplings)


def _stated(move: MoveOptions) -> float | tuple[float, ...] | None:
    if isinstance(move, SwendsenWang):
        return 1.0
    return getattr(move, "clusters", None) or getattr(move, "flip_budget", None)


def _sweep_of(sizes: np.ndarray, config: Config, graph: Graph) -> tuple[float, ...]:
    """Clusters per application that make a sweep per step.

    Where clusters are single spins, a whole number of them would keep the parity of the spins: hence the half.
    """
    clusters = np.array(rounded(graph.spins / sizes))
    clusters += 0.5 * (clusters > graph.spins / 2) * (clusters % 1 == 0)
    return tuple(clusters / applications_per_step(config, len(sizes)))


def _mean_sizes(statistics: np.ndarray) -> np.ndarray:
    return statistics[:, SPINS] / statistics[:, PROPOSALS]


def _wolff_sizes(job: Job, config: Config, graph: Graph, temperatures: tuple[float, ...]) -> np.ndarray:
    """A budget of flips bounds the pilot's cost, and with no swaps it leaves the chain of clusters as it is."""
    budget = float(max(graph.spins, _FEWEST_SPINS))
    pilot = Pilot(job, config, graph, "cluster sizes", [Wolff(flip_budget=budget)])
    plans, sizes = [MovePlan(amounts=(budget,) * len(temperatures))], np.zeros(len(temperatures))
    for _ in range(_ROUNDS):
        before, sizes = sizes, _mean_sizes(pilot.run(temperatures, plans, _ROUND_SWEEPS, swaps=False).statistics[0])
        if (sizes < _SETTLED * before).all():
            break
    return sizes


def _guessed_sizes(graph: Graph, temperatures: tuple[float, ...]) -> np.ndarray:
    """The mean cluster of a branching process with the same bonds, which overestimates, and so bounds the cost."""
    strengths = np.abs(graph.ensemble.template.couplings)
    branching = np.array([2 * np.tanh(strengths / temperature).sum() / graph.spins for temperature in temperatures])
    return 1 / np.maximum(1 - branching, min(1, _NOMINAL_CLUSTERS / graph.spins))
