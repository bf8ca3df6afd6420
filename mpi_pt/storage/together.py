"""Actions that succeed or fail on all ranks alike. A `comm` of None is a process on its own."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from mpi_pt.errors import InputError, StorageError

Value = TypeVar("Value")
POLL_SECONDS = 0.002


def meet(comm: Any, while_waiting: Callable[[], object] = lambda: None) -> None:
    """A barrier at which ranks that are early leave the processor to the others."""
    if comm is not None:
        request = comm.Ibarrier()
        while not request.Test():
            while_waiting()
            time.sleep(POLL_SECONDS)


def on_all(comm: Any, action: Callable[[], Value]) -> Value:
    """Each rank's own result. If any rank meets bad input or a bad file, all raise."""
    if comm is None:
        return action()
    failure: Exception | None = None
    try:
        result = action()
    except (InputError, StorageError) as error:
        failure = error
    meet(comm)
    if failures := [error for error in comm.allgather(failure) if error]:
        raise failure or failures[0]
    return result


def on_leader(comm: Any, action: Callable[[], Value]) -> Value:
    """The first rank acts, and all get its result or its error."""
    if comm is None:
        return action()
    return comm.bcast(on_all(comm, lambda: action() if comm.rank == 0 else None))
