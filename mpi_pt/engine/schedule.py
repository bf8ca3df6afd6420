"""Shares batches out among ranks. Every rank computes the same answer, and no result depends on it."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mpi_pt.storage.plan import BatchId

# Rough seconds, good only for comparing layouts.
SECONDS_PER_VECTOR = {"bits": 1e-8, "floats": 4e-9}  # one site of one vector
SECONDS_PER_SITE = 4e-10
SECONDS_PER_COLLECTIVE = 8e-6  # a gather and a broadcast
SECONDS_PER_SHARED_REPLICA = 8e-9  # for its energy and label in them, and its part in the measurements' collectives
_WORTH_A_RANK = 0.9


class Workload(NamedTuple):
    """One step of a batch."""

    kernel: str
    temperatures: int
    samples: int
    pairs: int
    copies: int
    attempts: float  # by each replica
    applications: int

    def vectors(self, ranks: int) -> tuple[int, int]:
        """The busiest rank's vectors, and the replicas (for bits, words) of a sample that they hold."""
        rows = -(-self.temperatures // ranks) * self.copies
        if self.kernel == "bits":
            return -(-rows // 8), rows
        return self.samples * -(-rows * self.pairs // 16), rows * self.pairs

    def seconds(self, ranks: int) -> float:
        vectors, rows = self.vectors(ranks)
        sweep = (
            self.samples * rows * SECONDS_PER_SITE
            if self.kernel == "sites"
            else vectors * SECONDS_PER_VECTOR[self.kernel]
        )
        replicas = self.temperatures * self.samples * self.pairs * self.copies
        talking = SECONDS_PER_COLLECTIVE + replicas * SECONDS_PER_SHARED_REPLICA
        return self.attempts * sweep + (ranks > 1) * self.applications * talking

    def best_team(self, available: int) -> int:
        best = 1
        for ranks in range(2, min(available, self.temperatures) + 1):
            if self.seconds(ranks) < _WORTH_A_RANK * self.seconds(best):
                best = ranks
        return best


class Task(NamedTuple):
    batch: BatchId
    workload: Workload
    steps: int  # expected
    divisible: bool = True  # among the ranks of a team


def assign(tasks: Sequence[Task], ranks: int, ranks_per_ladder: int | None) -> list[tuple[Task, tuple[int, ...]]]:
    """Each task with its team, in an order that all ranks keep, so that teams never wait on each other in a circle.

    A rank works fastest alone. So teams form only for the batches of a size that are left when ranks run short.
    """
    left = Counter(task.batch.size for task in tasks)
    leftover = {size: count % ranks for size, count in left.items()}
    sized = []
    for task in tasks:
        size = task.batch.size
        if not task.divisible:
            team = 1
        elif ranks_per_ladder:
            team = min(ranks_per_ladder, ranks, task.workload.temperatures)
        else:
            team = task.workload.best_team(ranks // leftover[size]) if left[size] <= leftover[size] else 1
        left[size] -= 1
        sized.append((task, team, task.steps * task.workload.seconds(team)))
    sized.sort(key=lambda entry: (-entry[1], -entry[2]))  # teams while all are free, then the longest first
    free_at, assigned = [(0.0, rank) for rank in range(ranks)], []
    for task, team, seconds in sized:
        members = [heapq.heappop(free_at) for _ in range(team)]
        for _, rank in members:
            heapq.heappush(free_at, (members[-1][0] + seconds, rank))
        assigned.append((task, tuple(sorted(rank for _, rank in members))))
    return assigned
