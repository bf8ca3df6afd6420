"""Seconds per attempted flip of the fastest packages on PyPI, on one thread. Each takes the best of three trials."""

import os
import time
from functools import cache

os.environ["RAYON_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

GLASS_LADDER = np.geomspace(0.8, 1.6, 24)
FERRO_LADDER = np.linspace(1.92, 2.69, 19)
_ATTEMPTS = 2e7  # in a trial


def _fastest(action):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return min(once() for _ in range(3))


@cache
def peapods(size):
    from peapods import Ising

    samples = 4
    per_step = size**3 * len(GLASS_LADDER) * 2 * samples
    steps = max(10, int(_ATTEMPTS / per_step))
    model = Ising((size,) * 3, "bimodal", GLASS_LADDER, 2, samples)
    return _fastest(lambda: model.sample(steps, pt_interval=1, sequential=True, warmup_ratio=0)) / (steps * per_step)


@cache
def mcising():
    import mcising as peer

    per_step = 50**2 * len(FERRO_LADDER)
    steps = int(3 * _ATTEMPTS / per_step)
    config = peer.SimulationConfig(
        lattice=peer.LatticeConfig(size=50),
        mode=peer.ExecutionMode.PARALLEL_TEMPERING,
        temperatures=tuple(FERRO_LADDER.tolist()),
        n_sweeps=steps,
        n_thermalization=0,
        swap_interval=1,
        measurement_interval=10,
        store_configs=False,
    )
    return _fastest(lambda: peer.Simulation(config).run(show_progress=False)) / (steps * per_step)


@cache
def dwave(size, couplings="bimodal"):
    """An anneal through the glass's temperatures, less the time that the sampler takes to set up."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    model = cubic_sample(size, couplings)
    quadratic = (*model.bonds.T, -model.couplings)
    problem = dimod.BinaryQuadraticModel.from_numpy_vectors(model.fields, quadratic, 0.0, "SPIN")
    sweeps, betas = max(100, int(_ATTEMPTS / model.spins)), (1 / GLASS_LADDER[-1], 1 / GLASS_LADDER[0])
    setup, whole = (
        _fastest(lambda count=count: SimulatedAnnealingSampler().sample(problem, num_sweeps=count, beta_range=betas))
        for count in (2, 2 + sweeps)
    )
    return (whole - setup) / (sweeps * model.spins)


def cubic_sample(size, couplings):
    from mpi_pt.config.model import ModelConfig
    from mpi_pt.models.ensemble import lattice_ensemble

    return lattice_ensemble(ModelConfig(lattice="cubic", size=size, couplings=couplings), size).sample(1, 0)
