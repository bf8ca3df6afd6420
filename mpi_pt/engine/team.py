"""The ranks that share a batch. With `world.py`, the only code that knows MPI. A serial run is a team of one."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mpi_pt.replicas.partners import Pairing
from mpi_pt.replicas.saved import Saved

Value = TypeVar("Value")
Collective = Callable[[], object]


class Team:
    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size
        self.leads = self.rank == 0

    def slot_bounds(self, temperatures: int) -> np.ndarray:
        """Rank r owns slots bounds[r] to bounds[r + 1]. The leader, who also swaps, gets the fewest."""
        return np.arange(self.size + 1) * temperatures // self.size

    # The collectives of a step. Each is set up once, and then neither pickles nor allocates.

    def gathering(self, array: np.ndarray, bounds: np.ndarray) -> Collective:
        """Sends each rank's part of the first axis to the leader."""
        if self.leads:
            return partial(self.comm.Gatherv, _mpi().IN_PLACE, _parts(array, bounds))
        return partial(self.comm.Gatherv, array[bounds[self.rank] : bounds[self.rank + 1]], None)

    def sharing(self, array: np.ndarray, bounds: np.ndarray) -> Collective:
        """Sends each rank's part of the first axis to all."""
        return partial(self.comm.Allgatherv, _mpi().IN_PLACE, _parts(array, bounds))

    def broadcasting(self, array: np.ndarray) -> Collective:
        return partial(self.comm.Bcast, array)

    def summing(self, array: np.ndarray) -> Collective:
        """Sums on the leader."""
        return partial(self.comm.Reduce, *((_mpi().IN_PLACE, array) if self.leads else (array, None)))

    def trading(self, pairing: Pairing) -> Collective:
        """Swaps copies of the rows whose partners are on other ranks."""
        outbox, guests = pairing.outbox.view(np.int64), pairing.rows.spins[len(pairing.rows.partner) :].view(np.int64)
        layout = np.zeros((2, self.size), np.int64)

        def trade() -> None:
            np.multiply(pairing.counts, outbox.shape[1], out=layout[0])
            np.multiply(pairing.starts, outbox.shape[1], out=layout[1])
            self.comm.Alltoallv([outbox, tuple(layout)], [guests, tuple(layout)])

        return trade

    # Occasional collectives.

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        return self.comm.allgather(value) if self.size > 1 else [value]

    def leaders(self, value: Value) -> Value:
        """The leader's value."""
        return self.comm.bcast(value) if self.size > 1 else value

    def collect(self, state: dict[str, Saved]) -> dict[str, np.ndarray]:
        """The whole state on the leader, the same whoever owns which slot, and nothing elsewhere."""
        whole = {}
        for name, part in state.items():
            if part.slot_axis is not None and self.size > 1:
                pieces = self.comm.gather(part.read())
                if self.leads:
                    whole[name] = np.concatenate(pieces, part.slot_axis)
            elif self.leads:
                whole[name] = part.read()
        return whole


def _parts(array: np.ndarray, bounds: np.ndarray) -> list[Any]:
    edges = (bounds * array[0].size).tolist()
    return [array, (np.diff(edges).tolist(), edges[:-1])]


def _mpi() -> Any:
    from mpi4py import MPI

    return MPI
