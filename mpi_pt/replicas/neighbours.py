"""Each site's terms as lists, for moves that visit one site at a time."""

import numpy as np

from mpi_pt.kernels.compiler import I64, kernel
from mpi_pt.kernels.structs import Constant, Struct
from mpi_pt.replicas.graph import Graph


class Neighbours(Struct):
    start: np.ndarray  # (site + 1,) entries of each site
    sites: np.ndarray  # (entry,)
    couplings: np.ndarray  # (sample, entry)
    degree: Constant  # entries per site, or 0 if that varies
    fields: np.ndarray  # (site,)
    has_fields: Constant
    plaquette_start: np.ndarray
    corners: np.ndarray  # (plaquette entry, 3) the other sites
    plaquette_coupling: float
    has_plaquettes: Constant


def new_neighbours(graph: Graph, couplings: np.ndarray, dtype: type = np.float64, unit: float = 1.0) -> Neighbours:
    """With energies in multiples of `unit`."""
    bonds, plaquettes = graph.bonds_at, graph.plaquettes_at
    return Neighbours(
        start=bonds.start,
        sites=bonds.others[:, 0],
        couplings=np.ascontiguousarray(couplings[:, bonds.term] / unit, dtype),
        degree=Constant(graph.common_degree),
        fields=(graph.fields / unit).astype(dtype),
        has_fields=Constant(graph.fields.any()),
        plaquette_start=plaquettes.start,
        corners=plaquettes.others,
        plaquette_coupling=graph.ensemble.template.plaquette_coupling / unit,
        has_plaquettes=Constant(len(graph.plaquettes) > 0),
    )


@kernel
def entries(neighbours: Neighbours, site: int) -> tuple[int, int]:
    """The first entry of a site, and how many it has. Where the degree is common, loops over them unroll."""
    if neighbours.degree:
        return I64(site * neighbours.degree), I64(neighbours.degree)
    first = I64(neighbours.start[np.uint64(site)])
    return first, neighbours.start[np.uint64(site + 1)] - first
