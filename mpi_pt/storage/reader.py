"""The finished samples of a run, streamed from its results file or, until that exists, from its segments."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mpi_pt.errors import InputError
from mpi_pt.storage.blocks import Blocks, chunked, finished_blocks, samples_in
from mpi_pt.storage.folder import Folder
from mpi_pt.storage.manifest import Manifest
from mpi_pt.storage.records import RECORDS
from mpi_pt.storage.results import ResultsFile


class _Collected:
    """One size of a results file, read as `Blocks` reads segments."""

    def __init__(self, results: ResultsFile, size: int) -> None:
        self._results, self._plan = results, results.manifest.plans[size]
        self._samples = results.manifest.config.samples
        self.blocks = np.arange(-(-self._samples // self._plan.block_samples))
        self.arrays = results.names(size)

    def read(self, blocks: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        samples = samples_in(blocks, self._plan, self._samples)
        return {
            name: self._results.read(self._plan.size, name, int(samples[0]), int(samples[-1]) + 1) for name in names
        }


class StoredRun:
    """A run as it was when opened. Samples that finish later are not seen."""

    def __init__(self, manifest: Manifest, sources: dict[int, Blocks | _Collected]) -> None:
        self.config, self.plans, self.sizes = manifest.config, manifest.plans, manifest.sizes
        self._sources = sources
        self.complete = manifest.planned and all(len(self.available(n)) == self.config.samples for n in self.plans)

    def available(self, size: int) -> np.ndarray:
        """The indices of the samples whose every run is finished."""
        if size not in self.plans:
            return np.arange(0)
        return samples_in(self._sources[size].blocks, self.plans[size], self.config.samples)

    def names(self, size: int) -> list[str]:
        """The records that this size has."""
        return list(self._sources[size].arrays) if size in self.plans else []

    def chunks(self, size: int, names: Iterable[str]) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Sample indices and their records, in ascending order. Records that the run lacks are left out."""
        names = list(dict.fromkeys(names))
        if unknown := set(names) - RECORDS.keys():
            raise InputError(f"No record is called {min(unknown)!r}. There are: {', '.join(RECORDS)}.")
        if size in self.plans:
            plan, source = self.plans[size], self._sources[size]
            present = [name for name in names if name in source.arrays]
            for blocks in chunked(source.blocks, plan, self.config.runs):
                yield samples_in(blocks, plan, self.config.samples), source.read(blocks, present)


def open_run(path: str | os.PathLike[str]) -> StoredRun:
    """Open an output folder, finished or not, or a results file on its own."""
    folder = Folder(path)
    results: ResultsFile | None
    if Path(path).is_file():
        results = ResultsFile(Path(path))
        manifest = results.manifest
    else:
        manifest, results = folder.existing()
    if results:
        results.verify()
        return StoredRun(manifest, {size: _Collected(results, size) for size in manifest.plans})
    index, config = folder.index(), manifest.config
    return StoredRun(
        manifest,
        {
            size: Blocks(folder, plan, config, finished_blocks(index, plan, config))
            for size, plan in manifest.plans.items()
        },
    )
