"""How far a run has come, read without disturbing it."""

import json
import math
import os
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from mpi_pt.config.shards import Shard
from mpi_pt.storage.blocks import finished_blocks, samples_in
from mpi_pt.storage.files import is_locked
from mpi_pt.storage.folder import Folder
from mpi_pt.storage.manifest import Manifest
from mpi_pt.storage.plan import BatchId, shard_of
from mpi_pt.storage.segments import Entry


@dataclass(frozen=True)
class SizeStatus:
    size: int
    samples: int
    finished: int
    missing: list[tuple[int, int]]  # the first and last sample of each gap


@dataclass(frozen=True)
class ShardStatus:
    index: int
    count: int
    state: Literal["live", "stopped", "finished", "not started"]
    fraction: float  # as a live job reports it, or else the share of the work that is saved
    seconds_left: float | None


@dataclass(frozen=True)
class Status:
    complete: bool  # every sample is finished
    collected: bool  # and results.h5 holds them
    sizes: list[SizeStatus]
    shards: list[ShardStatus]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)


def missing_ranges(available: np.ndarray, samples: int) -> list[tuple[int, int]]:
    """The first and last index of each gap in ascending sample indices."""
    edges = np.concatenate(([-1], available, [samples]))
    return [(int(edges[gap]) + 1, int(edges[gap + 1]) - 1) for gap in np.flatnonzero(np.diff(edges) > 1)]


def status(directory: str | os.PathLike[str]) -> Status:
    folder = Folder(directory)
    manifest, results = folder.existing()
    # Jobs are probed first, so one that finishes meanwhile is not taken for stopped.
    live = {shard: is_locked(folder.jobs.lock(shard)) for shard in folder.jobs.started()}
    index, config = folder.index(), manifest.config
    sizes = []
    for size in manifest.sizes:
        available = np.arange(0)
        if plan := manifest.plans.get(size):
            available = samples_in(np.fromiter(finished_blocks(index, plan, config), np.int64), plan, config.samples)
        sizes.append(SizeStatus(size, config.samples, len(available), missing_ranges(available, config.samples)))
    complete = manifest.planned and not any(size.missing for size in sizes)
    return Status(complete, results is not None, sizes, _shards(folder, manifest, index, live))


def _shards(
    folder: Folder, manifest: Manifest, index: dict[BatchId, Entry], live: dict[Shard, bool]
) -> list[ShardStatus]:
    count = max((shard.count for shard in live), default=1)
    measure = manifest.config.steps.measure
    saved, total = [0] * count, [0] * count
    for batch in manifest.batches():
        plan, entry = manifest.plans[batch.size], index.get(batch)
        owner = shard_of(batch, plan, manifest.config.runs, count)
        flips = plan.spins * len(plan.temperatures) * plan.block_samples * plan.block_pairs
        total[owner] += flips * (plan.equilibrate + measure)
        if entry:
            equilibrated = plan.equilibrate if entry.measured else min(entry.step, plan.equilibrate)
            saved[owner] += flips * (equilibrated + min(entry.measured, measure))

    def describe(shard: Shard) -> ShardStatus:
        done, needed = saved[shard.index], total[shard.index]
        if manifest.planned and done == needed:
            return ShardStatus(shard.index, count, "finished", 1.0, None)
        fraction = done / needed if needed else 0.0
        if not live.get(shard):
            return ShardStatus(shard.index, count, "stopped" if shard in live else "not started", fraction, None)
        report = folder.jobs.progress(shard)
        known = {key: value for key, value in report.items() if value is not None and math.isfinite(value)}
        return ShardStatus(shard.index, count, "live", known.get("fraction", fraction), known.get("seconds_left"))

    return [describe(Shard(number, count)) for number in range(count)]
