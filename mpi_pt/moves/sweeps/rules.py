"""The chance that an attempt flips a spin, as a table for bits and as a vector test for floats."""

import numpy as np

from mpi_pt.kernels.compiler import kernel
from mpi_pt.kernels.exponential import LOG2_E, power_of_two
from mpi_pt.kernels.streams import DRAW_RANGE
from mpi_pt.kernels.vector import Vec

# Metropolis rejects one attempt in 2**5 outright. Otherwise free spins, ties and very hot replicas would flip on
# every sweep, and rings and small lattices would run in closed cycles. Detailed balance is untouched.
REST_BITS = 5
_ATTEMPT_RANGE = DRAW_RANGE * (1 - 2.0**-REST_BITS)


def flip_probability(heat_bath: bool, beta: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """For an energy change `cost`, leaving out Metropolis's rests."""
    exponent = np.clip(beta * cost, -700, 700)
    return 1 / (1 + np.exp(exponent)) if heat_bath else np.minimum(1, np.exp(-exponent))


def slopes(beta: np.ndarray, unit: float) -> np.ndarray:
    """What turns s h, in multiples of `unit`, into the base-2 logarithm of the Boltzmann ratio."""
    return (-2 * LOG2_E * unit * beta).astype(np.float32)


@kernel
def flips(heat_bath: int, log_ratio: Vec, draw: Vec) -> Vec:
    if heat_bath:
        odds = power_of_two(log_ratio, 40.0)
        return draw * (odds + 1) <= odds * DRAW_RANGE
    return draw < power_of_two(log_ratio, 0.0) * _ATTEMPT_RANGE
