"""run.json: the config of a run, and the choices that every later start must keep."""

import hashlib
import json
import platform
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from mpi_pt.config.changes import changed_physics
from mpi_pt.config.schema import Config
from mpi_pt.errors import InputError, StorageError
from mpi_pt.storage.files import replacing
from mpi_pt.storage.plan import BatchId, Plan
from mpi_pt.storage.sealed import FORMAT_VERSION, check_format

ArrayGeometry = tuple[int, int, int]  # as `shard_layout` gives it: the count, first task and step
REMEDY = "Restore it from a copy, or choose another output."


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    config: Annotated[Config, BeforeValidator(Config.from_stored)]
    plans: dict[int, Plan] = {}
    fingerprints: dict[int, str] = {}  # of each size's physics and plan, repeated in its segments
    versions: tuple[dict[str, str], ...] = ()  # of each different installation that worked on the run
    array: ArrayGeometry | None = None

    @property
    def sizes(self) -> list[int]:
        """All sizes, planned or not. That of an instance is unknown until it has a plan."""
        return sorted({*self.config.model.size, *self.plans})

    @property
    def planned(self) -> bool:
        return bool(self.plans) and len(self.plans) == len(self.sizes)

    def batches(self) -> list[BatchId]:
        config = self.config
        return [batch for plan in self.plans.values() for batch in plan.batches(config.samples, config.runs)]

    def covers(self, other: "Manifest") -> bool:
        """Whether this is the same run as `other`, or an extension of it."""
        return (
            other.fingerprints.items() <= self.fingerprints.items()
            and set(other.sizes) <= set(self.sizes)
            and other.config.samples <= self.config.samples
            and other.config.steps.measure <= self.config.steps.measure
        )


def _versions() -> dict[str, str]:
    from importlib.metadata import distributions

    packages = ("mpi-pt", "numpy", "numba", "h5py", "mpi4py")
    found = {name: package.version for name in packages for package in list(distributions(name=name))[:1]}
    return {"python": platform.python_version(), **found}


def _fingerprint(config: Config, plan: Plan) -> str:
    growing: Any = {"samples": True, "output": True, "steps": {"measure"}, "model": {"size", "file"}}
    return hashlib.sha256((config.model_dump_json(exclude=growing) + plan.model_dump_json()).encode()).hexdigest()[:16]


def merged(
    stored: Manifest, config: Config, plans: Mapping[int, Plan], array: ArrayGeometry | None, directory: Path
) -> Manifest:
    """The manifest after a start with this config, or an InputError if that is another run."""
    changed = changed_physics(stored.config, config)
    if len({plan.model_digest for plan in (*stored.plans.values(), *plans.values())}) > 1:
        changed.append("model: the instance's couplings or fields are not the stored ones")
    if changed:
        raise InputError(
            "\n  ".join([f"{directory} holds another run. Undo these changes, or choose another output:", *changed])
        )
    added = {size: plan for size, plan in plans.items() if size not in stored.plans}
    versions = _versions()
    return Manifest(
        config=config,
        plans=dict(sorted((stored.plans | added).items())),
        fingerprints=stored.fingerprints | {size: _fingerprint(config, plan) for size, plan in added.items()},
        versions=stored.versions if versions in stored.versions else (*stored.versions, versions),
        array=array or stored.array,
    )


def _checksum(document: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(document, sort_keys=True).encode())


def write_manifest(path: Path, manifest: Manifest) -> None:
    document = {"format_version": FORMAT_VERSION, **manifest.model_dump(mode="json")}
    with replacing(path, "manifest") as temporary:
        temporary.write_text(json.dumps({**document, "crc32": _checksum(document)}, indent=1) + "\n")


def read_manifest(path: Path) -> Manifest:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise StorageError(f"{path} is damaged: {error}. {REMEDY}") from error
    if not isinstance(document, dict) or "format_version" not in document:
        raise InputError(f"{path} was not written by mpi-pt. Move it away, or choose another output.")
    check_format(document["format_version"], path)
    if document.pop("crc32", None) != _checksum(document):
        raise StorageError(f"{path} is damaged: its checksum does not match. {REMEDY}")
    return Manifest.model_validate(document)
