"""Metropolis and heat-bath updates, at sites in order or at random, on the vector kernel of the spin layout."""

import numpy as np

from mpi_pt.kernels.streams import STREAM_WORDS
from mpi_pt.kernels.structs import bind
from mpi_pt.models.ensemble import Ensemble
from mpi_pt.moves.move import Move, MoveSetup
from mpi_pt.moves.sweeps import bit_sweep, float_sweep, site_sweep
from mpi_pt.moves.sweeps.visits import Itinerary, Visits, follow_itinerary
from mpi_pt.replicas.replicas import WRITE_LANES, WRITE_ROWS
from mpi_pt.replicas.saved import saved

_SWEEPS = {"bits": bit_sweep.build, "floats": float_sweep.build, "sites": site_sweep.build}
_RANDOM_SITES = 1024  # drawn at a time


def unsupported(ensemble: Ensemble) -> None:
    """Any model will do."""


def build(setup: MoveSetup) -> Move:
    replicas, graph, layout = setup.replicas, setup.replicas.graph, setup.replicas.spec.kernel
    attempts = np.maximum(1, np.rint(setup.plan.amounts)).astype(np.int64)
    random_order = setup.options.order == "random"
    if random_order:
        sites: np.ndarray = np.zeros(_RANDOM_SITES)
    else:
        sites = np.argsort(graph.degrees, kind="stable") if layout == "bits" else np.arange(graph.spins)
    visits = Visits(sites.astype(np.uint32), np.zeros(3, np.int64), attempts)
    sweep, state = _SWEEPS[layout](setup, visits, setup.options.kind == "heat_bath")
    stream = replicas.random_words(f"{setup.name}/sites", (1, STREAM_WORDS))
    whole_sweeps = not (attempts % graph.spins).any()
    itinerary = Itinerary(visits, sweep, np.unique(attempts), graph.spins, random_order, whole_sweeps, stream)
    access = WRITE_ROWS if layout == "sites" else WRITE_LANES
    return Move(bind(follow_itinerary, itinerary), access, {**state, "site_stream": saved(stream)})
