"""Which sites a sweep kernel visits, and for which temperatures.

All replicas of a batch visit the same sites. The choice never depends on the spins, so they stay independent.
"""

import numpy as np

from mpi_pt.kernels.streams import below, close_stream, open_stream
from mpi_pt.kernels.structs import Hook, Struct, call

FIRST, LAST, NEEDED = range(3)


class Visits(Struct):
    sites: np.ndarray
    window: np.ndarray  # a kernel visits sites[FIRST:LAST], in the replicas that make at least NEEDED attempts
    attempts: np.ndarray  # (temperature,) in one application


class Itinerary(Struct):
    visits: Visits
    sweep: Hook
    levels: np.ndarray  # the distinct numbers of attempts, ascending
    spins: int
    random_order: int
    whole_sweeps: int
    stream: np.ndarray


def follow_itinerary(itinerary: Itinerary, _: int) -> int:
    sites, window, stream = itinerary.visits.sites, itinerary.visits.window, open_stream(itinerary.stream, 0)
    made = first = 0
    if not itinerary.whole_sweeps and not itinerary.random_order:  # so that no site is left out for good
        first, stream = below(stream, len(sites))
    for level in itinerary.levels:
        while made < level:
            count = min(level - made, len(sites) - first)
            if itinerary.random_order:
                for k in range(count):
                    sites[k], stream = below(stream, itinerary.spins)
            window[FIRST], window[LAST], window[NEEDED] = first, first + count, level
            call(itinerary.sweep.function, itinerary.sweep.state, np.int64(0))
            made += count
            first = 0 if itinerary.random_order or first + count == len(sites) else first + count
    close_stream(itinerary.stream, 0, stream)
    return 0
