"""A model's geometry as the kernels see it, with sites renumbered colour by colour.

Sites of one colour do not interact, so their updates overlap in the processor, or share a vector.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpi_pt.kernels.structs import Struct, bind
from mpi_pt.models.ensemble import Ensemble


class Incidence(NamedTuple):
    """The terms that touch each site: entries start[i] to start[i + 1] belong to site i."""

    start: np.ndarray
    site: np.ndarray
    others: np.ndarray  # (entry, member) the other sites of the term
    term: np.ndarray


def incidence(terms: np.ndarray, spins: int) -> Incidence:
    arity = terms.shape[1]
    turned = np.concatenate([np.roll(terms.astype(np.uint32), -member, axis=1) for member in range(arity)])
    order = np.argsort(turned[:, 0], kind="stable")
    start = np.concatenate([[0], np.cumsum(np.bincount(turned[:, 0], minlength=spins))]).astype(np.uint32)
    return Incidence(start, turned[order, 0], np.ascontiguousarray(turned[order, 1:]), order % max(len(terms), 1))


class Graph:
    def __init__(self, ensemble: Ensemble) -> None:
        model = ensemble.template
        self.ensemble, self.spins = ensemble, model.spins
        colours = _colours(ensemble)
        self.order = np.argsort(colours, kind="stable")  # the model's index of each site
        self.position = np.empty(model.spins, np.uint32)  # and the reverse
        self.position[self.order] = np.arange(model.spins)
        self.colour_start = np.concatenate([[0], np.cumsum(np.bincount(colours))])
        self.bonds, self.plaquettes = self.position[model.bonds], self.position[model.plaquettes]
        self.links = self.bonds[: ensemble.links]
        self.fields, self.coordinates = model.fields[self.order], ensemble.coordinates[self.order]

    @cached_property
    def bonds_at(self) -> Incidence:
        return incidence(self.bonds, self.spins)

    @cached_property
    def plaquettes_at(self) -> Incidence:
        return incidence(self.plaquettes, self.spins)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.bonds.ravel(), minlength=self.spins)

    @cached_property
    def common_degree(self) -> int:
        """The number of bonds at every site, if that is small and the same everywhere, else 0."""
        return int(self.degrees[0]) if np.ptp(self.degrees) == 0 and self.degrees[0] <= 12 else 0

    @cached_property
    def energies_stay_exact(self) -> bool:
        """Whether every energy change is a small multiple of one power of two, so that adding them rounds nothing."""
        ensemble, model = self.ensemble, self.ensemble.template
        terms = np.concatenate([model.couplings, model.fields, [model.plaquette_coupling]]) * (16 / ensemble.scale)
        return not ensemble.gaussian and not (terms % 1).any() and self.degrees.max() < 1024


class _Colouring(Struct):
    start: np.ndarray
    neighbours: np.ndarray
    colours: np.ndarray
    barred_for: np.ndarray


def _colour_greedily(work: _Colouring, _: int) -> int:
    for site in range(len(work.colours)):
        for entry in range(work.start[site], work.start[site + 1]):
            if work.neighbours[entry, 0] < site:
                work.barred_for[work.colours[work.neighbours[entry, 0]]] = site
        while work.barred_for[work.colours[site]] == site:
            work.colours[site] += 1
    return 0


def _colours(ensemble: Ensemble) -> np.ndarray:
    model = ensemble.template
    within_plaquettes = model.plaquettes[:, np.transpose(np.triu_indices(4, 1))].reshape(-1, 2)
    conflicts = incidence(np.concatenate([model.bonds, within_plaquettes]), model.spins)
    work = _Colouring(conflicts.start, conflicts.others, np.zeros(model.spins, int), np.full(model.spins + 1, -1))
    bind(_colour_greedily, work)()
    return work.colours
