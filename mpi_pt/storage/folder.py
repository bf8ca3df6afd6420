"""The output folder of a run, shared by its ranks, its shards and its readers."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mpi_pt.config.schema import Config
from mpi_pt.config.shards import Shard
from mpi_pt.errors import InputError, StorageError
from mpi_pt.storage.files import explaining_failure, is_locked, locked, remove_temporaries, sync
from mpi_pt.storage.jobs import Jobs, owner
from mpi_pt.storage.manifest import REMEDY, ArrayGeometry, Manifest, merged, read_manifest, write_manifest
from mpi_pt.storage.plan import BatchId, Plan
from mpi_pt.storage.records import Snapshot
from mpi_pt.storage.results import ResultsFile
from mpi_pt.storage.sealed import is_sealed
from mpi_pt.storage.segments import Entry, Segment, stacks, write_segment


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.manifest_path = self.path / "run.json"
        self.results_path = self.path / "results.h5"
        self.segments_path = self.path / "segments"
        self.pilots_path = self.path / "pilots"
        self.jobs = Jobs(self.path)
        self._segments: dict[str, Segment] = {}  # immutable, so each header is read once
        self._latest: dict[BatchId, Entry] = {}  # as far as this process has seen
        self._fingerprints: dict[int, str] = {}

    @contextmanager
    def claim(self, shard: Shard) -> Iterator[None]:
        """Be the only job on this shard until the block ends or the process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._refuse_foreign_results()
            self.manifest()
            for directory in (self.path, self.jobs.path, self.segments_path):
                directory.mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=directory).close()
        except StorageError:
            raise
        except OSError as error:
            raise InputError(f"output: cannot write to {self.path}: {error.strerror}.") from error
        with ExitStack() as job:
            with self._exclusive():
                for rival in self.jobs.rivals(shard):
                    self.jobs.forget(rival)
                remove_temporaries(self.path, "manifest")
                job.enter_context(locked(self.jobs.lock(shard)))
            self.jobs.remove_litter(shard)
            yield

    def manifest(self) -> Manifest | None:
        """What the folder holds, or None if no run has started in it."""
        return self.contents()[0]

    def contents(self) -> tuple[Manifest | None, ResultsFile | None]:
        """The manifest, and the results file if it is up to date."""
        # Segments and results follow the manifest, so looking at them first is safe during a run.
        results = ResultsFile(self.results_path) if self._has_results() else None
        orphans = not self.manifest_path.exists() and self._segment_names()
        if self.manifest_path.exists():
            manifest = read_manifest(self.manifest_path)
        elif results:
            manifest = results.manifest
        elif orphans:
            raise StorageError(f"{self.manifest_path} is missing, so the segments beside it cannot be used. {REMEDY}")
        else:
            return None, None
        if results and not manifest.covers(results.manifest):
            raise InputError(f"{self.results_path} is not from the run in {self.manifest_path}. Move it away.")
        return manifest, results if results and results.manifest.covers(manifest) else None

    def existing(self) -> tuple[Manifest, ResultsFile | None]:
        """`contents` for a reader, to whom no run or an emptied results file is an error."""
        if self.results_path.exists() and not self._has_results():
            raise StorageError(f"{self.results_path} is empty. Repeat the run, which rebuilds it from the segments.")
        manifest, results = self.contents()
        if manifest is None:
            raise InputError(f"{self.path} holds no run: it has neither run.json nor results.h5.")
        return manifest, results

    def update(self, config: Config, plans: Mapping[int, Plan], array: ArrayGeometry | None = None) -> Manifest:
        """Start or extend the run. Carry on with the returned config and plans, which every shard shares."""
        with self._exclusive():
            self._refuse_foreign_results()
            stored = self.manifest()
            manifest = merged(stored or Manifest(config=config), config, plans, array, self.path)
            if not stored or manifest.model_dump() != stored.model_dump() or not self.manifest_path.exists():
                write_manifest(self.manifest_path, manifest)
        return manifest

    def index(self) -> dict[BatchId, Entry]:
        """The latest snapshot of each batch. Up-to-date results vouch for batches whose segments were deleted."""
        manifest, results = self.contents() if self._has_results() else (None, None)
        self._scan()  # afterwards, so that it sees every segment the results were collected from
        index = dict(self._latest)
        if manifest and results:
            measure = manifest.config.steps.measure
            for batch in manifest.batches():
                if batch not in index or index[batch].measured < measure:
                    index[batch] = Entry(batch, manifest.plans[batch.size].equilibrate + measure, measure, "", 0)
        return index

    def segment(self, name: str) -> Segment:
        if name not in self._segments:
            self._segments[name] = Segment(self.segments_path / name)
        return self._segments[name]

    def read(self, entry: Entry) -> Snapshot:
        """That snapshot, or a later one that has replaced it: shards work on the same pilots."""
        if not entry.file:
            raise StorageError(f"{self.segments_path} no longer holds {entry.batch}. Only its results are left.")
        try:
            return self.segment(entry.file).snapshot(entry.row)
        except FileNotFoundError:
            self._scan()
            latest = self._latest.get(entry.batch, entry)
            return self.read(latest if latest.step > entry.step else self.relocate([entry])[0])

    def relocate(self, entries: list[Entry]) -> list[Entry]:
        """Find the same snapshots again, after a segment was deleted in favour of a copy."""
        self._scan()
        for entry in entries:
            if entry.batch not in self._latest or self._latest[entry.batch].step != entry.step:
                raise StorageError(
                    f"{self.segments_path / entry.file} was deleted or superseded while in use. Repeat the command."
                )
        return [self._latest[entry.batch] for entry in entries]

    def write(self, snapshots: list[Snapshot], shard: Shard) -> list[Entry]:
        """Store snapshots durably, and return their entries in the same order."""
        self._make(self.segments_path)
        entries: dict[int, Entry] = {}
        for positions in stacks(snapshots):
            stack = [snapshots[position] for position in positions]
            path = write_segment(self.segments_path, stack, self._fingerprint(stack[0].batch.size), owner(shard))
            segment = self.segment(path.name)
            self._note(segment)
            entries.update(zip(positions, segment.entries, strict=True))
        return [entries[position] for position in range(len(snapshots))]

    def discard(self, entry: Entry) -> None:
        """Delete the entry's segment if everything in it has been superseded."""
        if self._latest.get(entry.batch, entry) == entry:
            self._scan()  # another process wrote the successor, if there is one
        if entry.file in self._segments:
            self._delete_if_superseded(entry.file)

    def prune(self) -> None:
        """Delete every segment that holds only superseded snapshots."""
        self._scan()
        for name in list(self._segments):
            self._delete_if_superseded(name)

    def remove_pilots(self, shard: Shard) -> None:
        """For a finished run. Another shard that has no batches of its own may still be working on them."""
        if not any(is_locked(self.jobs.lock(other)) for other in self.jobs.started() if other != shard):
            shutil.rmtree(self.pilots_path, ignore_errors=True)

    def report_progress(self, shard: Shard, fraction: float, seconds_left: float | None) -> None:
        self.jobs.report(shard, fraction, seconds_left)

    def _delete_if_superseded(self, name: str) -> None:
        entries = self._segments[name].entries
        # Work proceeds in order, so the last rows are the likeliest to be needed still.
        if not all(self._latest.get(entry.batch, entry).supersedes(entry) for entry in reversed(entries)):
            return
        try:
            for successor in {self._latest[entry.batch].file for entry in entries}:
                self.segment(successor).verify()
        except FileNotFoundError:
            return  # superseded in turn, so the next scan settles it
        with explaining_failure(self.segments_path):
            sync(self.segments_path)  # the successors' names must reach the disk first
            (self.segments_path / name).unlink(missing_ok=True)
        del self._segments[name]

    def _scan(self) -> None:
        while True:
            names = self._segment_names()
            vanished = False
            for name in names:
                try:
                    self.segment(name)
                except FileNotFoundError as error:
                    if (self.segments_path / name).is_symlink():
                        raise StorageError(f"{self.segments_path / name} links to a missing file.") from error
                    vanished = True  # superseded, perhaps by a file newer than this listing
            if not vanished:
                break
        self._segments = {name: self._segments[name] for name in names}
        self._latest = {}
        expected = {size: self._fingerprint(size) for size in {segment.size for segment in self._segments.values()}}
        for segment in self._segments.values():
            if expected[segment.size] and segment.fingerprint != expected[segment.size]:
                raise StorageError(f"{segment.sealed.path} is not from the run in {self.manifest_path}. Move it away.")
            self._note(segment)

    def _note(self, segment: Segment) -> None:
        for entry in segment.entries:
            known = self._latest.get(entry.batch)
            if known is None or entry.supersedes(known):
                self._latest[entry.batch] = entry

    def _segment_names(self) -> list[str]:
        names = os.listdir(self.segments_path) if self.segments_path.is_dir() else []
        return [name for name in names if name.startswith("L") and name.endswith(".h5")]

    def _fingerprint(self, size: int) -> str:
        """Empty in a folder of pilots, which has no manifest."""
        if size not in self._fingerprints and self.manifest_path.exists():
            self._fingerprints = read_manifest(self.manifest_path).fingerprints
        return self._fingerprints.get(size, "")

    def _has_results(self) -> bool:
        return self.results_path.exists() and self.results_path.stat().st_size > 0

    def _refuse_foreign_results(self) -> None:
        if self._has_results() and not is_sealed(self.results_path):
            raise InputError(
                f"{self.results_path} exists, and was not written by mpi-pt or is damaged. "
                "Move it away, or choose another output."
            )

    def _make(self, directory: Path) -> None:
        with explaining_failure(directory):
            directory.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        self._make(self.jobs.path)
        with locked(self.jobs.path / "manifest.lock"):
            yield
