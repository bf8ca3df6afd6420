"""The temperatures of a search, from the couplings alone. Scaling the couplings scales the ladder.

The constants were fitted to the time to solution of square and cubic glasses, with ±J and Gaussian couplings.
"""

import math

import numpy as np

from mpi_pt.kernels.vector import WORDS
from mpi_pt.replicas.graph import Graph
from mpi_pt.studies.pilots import rounded

_SPARSE_DEGREE = 4.5
_WIDEST_RATIO, _WIDEST_STEP = 1e6, 1.6  # between the ends, and between neighbours where weak terms stretch the ladder
_MOST = 64


def mean_degree(graph: Graph) -> float:
    return float(graph.degrees.sum() / max(1, np.count_nonzero(graph.degrees)))


def is_sparse(graph: Graph) -> bool:
    """As in two dimensions, where a glass orders at no temperature and Houdayer's clusters do not percolate."""
    return mean_degree(graph) < _SPARSE_DEGREE and not len(graph.plaquettes)


def search_ladder(graph: Graph) -> tuple[float, ...]:
    """Hot enough to cross barriers, cold enough to rest in a valley's lowest state, and a whole number of vectors."""
    model, sparse, degree = graph.ensemble.template, is_sparse(graph), max(1.0, mean_degree(graph))
    terms = np.abs(np.concatenate([model.couplings, model.fields, [model.plaquette_coupling]]))
    if not (terms := terms[terms > 0]).size:
        return tuple(np.arange(1.0, WORDS + 1).tolist())
    widths = np.sqrt(_sum_at_sites(graph, 2, terms.max())) * terms.max()  # of the local fields among random spins
    widths = np.sort(widths[widths > 0])
    width, gap = math.sqrt(np.mean(widths**2)), _gap(graph, terms.min())

    hottest = width * ((0.48 if gap and not sparse else 0.6) + 0.4 * max(0.0, 1 - 6 / degree))
    smooth = width * min(0.2, (1.5 if sparse else 2.2) / math.sqrt(len(widths)))
    usual = min(hottest / 2, max(smooth, gap / max(12 if sparse else 8, math.log(len(widths)))))
    softest = min(widths[:3][-1], np.quantile(terms, 0.25) * math.sqrt(degree))
    coldest = min(usual, max(softest / 2, hottest / _WIDEST_RATIO))

    # Steps of equal size in √T swap equally often if the specific heat is proportional to T.
    wanted = math.sqrt(len(widths) / width) * (math.sqrt(hottest) - math.sqrt(usual))
    if coldest < usual / _WIDEST_STEP:
        ladder = np.geomspace(coldest, hottest, _whole_vectors(wanted + math.log(usual / coldest, _WIDEST_STEP) + 4))
    else:
        ladder = np.linspace(math.sqrt(coldest), math.sqrt(hottest), _whole_vectors(wanted)) ** 2
    return rounded(ladder, 4)


def _whole_vectors(count: float) -> int:
    return min(_MOST, WORDS * max(1, round(count / WORDS)))


def _sum_at_sites(graph: Graph, power: int, unit: float) -> np.ndarray:
    """Σ |term / unit| ** power over the terms that touch each site."""
    model = graph.ensemble.template
    bonds = np.bincount(model.bonds.ravel(), np.repeat(np.abs(model.couplings / unit) ** power, 2), model.spins)
    corners = np.bincount(model.plaquettes.ravel(), minlength=model.spins)
    return bonds + np.abs(model.fields / unit) ** power + corners * abs(model.plaquette_coupling / unit) ** power


def _gap(graph: Graph, smallest: float) -> float:
    """The typical cost of the cheapest excitations if all terms are equal in size, and otherwise 0."""
    counts = _sum_at_sites(graph, 1, smallest)
    if graph.ensemble.gaussian or not np.array_equal(counts, _sum_at_sites(graph, 2, smallest)):
        return 0.0
    return smallest * (4 - 2 * math.sqrt(np.mean(counts % 2)))  # only a site with an odd count flips for 2
