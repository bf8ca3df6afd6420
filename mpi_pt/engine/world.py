"""All the ranks of a job: finding them, and failing together instead of hanging."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mpi_pt.engine.team import Team, Value
from mpi_pt.errors import InputError, Stopped, StorageError

_LAUNCHER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_POLL_SECONDS = 0.002


class World(Team):
    def __init__(self, comm: Any = None) -> None:
        super().__init__(comm if comm is not None else _launched_comm())
        self._teams: dict[tuple[int, ...], Team] = {}
        self._agreed: BaseException | None = None

    def team(self, ranks: tuple[int, ...]) -> Team:
        """Collective over those ranks alone."""
        if ranks not in self._teams:
            self._teams[ranks] = Team(self.comm.Create_group(self.comm.group.Incl(ranks)) if len(ranks) > 1 else None)
        return self._teams[ranks]

    def meet(self) -> None:
        """A barrier at which ranks that are early leave the processor to the others."""
        if self.size > 1:
            request = self.comm.Ibarrier()
            while not request.Test():
                time.sleep(_POLL_SECONDS)

    def on_all(self, action: Callable[[], Value]) -> Value:
        """Each rank's own result. If any rank meets bad input or a bad file, all raise that error."""
        failure: Exception | None = None
        try:
            result = action()
        except (InputError, StorageError) as error:
            failure = error
        self.meet()
        if failures := [error for error in self.gather(failure) if error]:
            self._agreed = failure or failures[0]
            raise self._agreed
        return result

    def on_leader(self, action: Callable[[], Value]) -> Value:
        """The first rank acts, and all get its result or its error."""
        result: Any = self.on_all(action if self.leads else lambda: None)  # type: ignore[arg-type]
        return self.leaders(result)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """End the whole job on a failure that the other ranks know nothing of, and would wait on for ever."""
        try:
            yield
        except BaseException as error:
            if self.size == 1 or error is self._agreed or isinstance(error, InputError | Stopped):
                raise
            explained = isinstance(error, StorageError)
            print(f"mpi-pt: rank {self.rank}: {error if explained else traceback.format_exc()}", file=sys.stderr)
            sys.stderr.flush()
            time.sleep(0.1)  # the launcher drops what it has not yet forwarded
            self.comm.Abort(1)
        finally:
            for team in self._teams.values():
                if team.comm is not None:
                    team.comm.Free()
            self._teams.clear()


def _launched_comm() -> Any:
    try:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD
    except RuntimeError:  # no MPI library, which one process does not need
        comm = None
    variable = next((name for name in _LAUNCHER_SIZES if os.environ.get(name, "").isdigit()), None)
    if variable and int(os.environ[variable]) > 1 and (comm is None or comm.size == 1):
        raise InputError(
            f"the launcher started {os.environ[variable]} processes ({variable}), but each is rank 0 of 1, so it does "
            "not match the MPI library that mpi4py loads. Use that library's own mpiexec, or give srun the right "
            "--mpi (pmi2 for MPICH, pmix for Open MPI). The extra [mpich] installs a library and its mpiexec."
        )
    return comm
