"""An Ising Hamiltonian as plain arrays."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Model:
    """One sample: E = -Σ J s_i s_j - Σ h s_i - K Σ s_i s_j s_k s_l.

    Ferromagnets, glasses and instance files differ only in these arrays.
    """

    spins: int
    bonds: np.ndarray  # (bond, 2) site indices; a pair may repeat, as on a periodic lattice of size 2
    couplings: np.ndarray  # (bond,) J
    fields: np.ndarray  # (site,) h
    plaquettes: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.int64))
    plaquette_coupling: float = 0.0  # K

    def energy(self, configurations: np.ndarray) -> np.ndarray:
        """Total energy in float64 of configurations of ±1, with sites along the last axis."""
        s = np.asarray(configurations, np.int8)
        pairs = s[..., self.bonds[:, 0]] * s[..., self.bonds[:, 1]]
        quartets = s[..., self.plaquettes].prod(-1).sum(-1)
        return -(pairs @ self.couplings) - s @ self.fields - self.plaquette_coupling * quartets
