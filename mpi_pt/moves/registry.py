"""The local moves by name. Each module has `build(MoveSetup) -> Move` and `unsupported(Ensemble) -> str | None`."""

from importlib import import_module
from types import ModuleType

from mpi_pt.config.schema import Config
from mpi_pt.errors import InputError
from mpi_pt.models.ensemble import Ensemble

_MODULES = {
    "metropolis": "single_spin",
    "heat_bath": "single_spin",
    "bkl": "bkl",
    "wolff": "wolff",
    "swendsen_wang": "swendsen_wang",
    "houdayer": "houdayer",
    "self_learning": "self_learning",
}


def move_module(kind: str) -> ModuleType:
    return import_module(f"mpi_pt.moves.{_MODULES[kind]}")


def refuse_unsupported(config: Config, ensemble: Ensemble) -> None:
    for move in config.moves:
        if reason := move_module(move.kind).unsupported(ensemble):
            raise InputError(f"moves: {move.kind} {reason}")
