"""Pilots that measure what a local time is stated in: canonical autocorrelation times, and BKL's flip rate."""

import numpy as np

from mpi_pt.analysis.autocorrelation import integrated_time
from mpi_pt.analysis.resampling import Estimate
from mpi_pt.config.moves import Bkl, Metropolis, SingleSpin
from mpi_pt.config.schema import Config
from mpi_pt.engine.job import Job
from mpi_pt.moves.move import PROPOSALS, SPINS
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan
from mpi_pt.studies.pilots import RECORDS, Pilot

_SETTLING_STEPS = (512, 1024, 2048, 4096, 8192)
_SWEEPS_BETWEEN_RECORDS = (1, 4, 16, 64)
_BKL_EVERY = 16  # steps of the pilot, whose other move is far faster


def canonical_times(
    job: Job, config: Config, move: SingleSpin | Bkl, graph: Graph, temperatures: tuple[float, ...]
) -> Estimate:
    """Collective. The energy's integrated autocorrelation time in sweeps of this move, with no exchange."""
    # BKL is Metropolis at random sites without the rejections, so the vector kernel can stand in for it.
    sweep = Metropolis(order="random") if isinstance(move, Bkl) else type(move)(order=move.order)  # type: ignore[call-arg]
    pilot, plans = Pilot(job, config, graph, "autocorrelation times", [sweep]), [one_sweep(graph, len(temperatures))]
    _settle(pilot, temperatures, plans)
    times, unknown = np.zeros((2, len(temperatures))), np.ones(len(temperatures), bool)
    for every in _SWEEPS_BETWEEN_RECORDS:
        energy = pilot.run(temperatures, plans, every * RECORDS, swaps=False).energy
        for t in np.flatnonzero(unknown):
            centred = energy[:, t] - energy[:, t].mean(axis=(1, 2), keepdims=True)
            found = integrated_time(centred.reshape(-1, RECORDS))
            frozen = np.isnan(found.tau)
            times[:, t] = (0.5, 0.0) if frozen else (max(0.5, every * found.tau), every * found.error)
            unknown[t] = not (frozen or found.reliable)
        if not unknown.any():
            break
    else:
        slow = np.array(temperatures)[unknown]
        job.say(f"size {graph.ensemble.size}: from T = {slow[0]:g} to {slow[-1]:g}, τ is only a lower bound")
    return Estimate(*times)


def flip_rates(job: Job, config: Config, graph: Graph, temperatures: tuple[float, ...]) -> np.ndarray:
    """Collective. BKL's mean flips in one sweep of Monte Carlo time, in equilibrium."""
    pilot = Pilot(job, config, graph, "flip rates", [Metropolis(), Bkl(every=_BKL_EVERY)])
    plans = [one_sweep(graph, len(temperatures))] * 2
    counted = [pilot.run(temperatures, plans, steps) for steps in _SETTLING_STEPS[:2]][-1].statistics[1]
    return counted[:, SPINS] / counted[:, PROPOSALS]


def one_sweep(graph: Graph, count: int) -> MovePlan:
    return MovePlan(amounts=(graph.spins,) * count)


def _settle(pilot: Pilot, temperatures: tuple[float, ...], plans: list[MovePlan]) -> None:
    """Exchange melts the domain walls of a random start, which would pass for slow modes."""
    for steps in _SETTLING_STEPS:
        if pilot.run(temperatures, plans, steps).round_trips >= 1:
            break
