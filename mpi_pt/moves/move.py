"""What a local move is given, and what it gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mpi_pt.kernels.structs import Hook
from mpi_pt.replicas.replicas import Replicas
from mpi_pt.replicas.saved import Saved
from mpi_pt.storage.plan import MovePlan

STATISTICS = ("move_proposals", "move_first_test", "move_accepted", "move_spins")
PROPOSALS, FIRST_TEST, ACCEPTED, SPINS = range(len(STATISTICS))


@dataclass(frozen=True)
class MoveSetup:
    replicas: Replicas
    options: Any  # the move's class in config.moves
    plan: MovePlan
    name: str  # unique among the moves of a step; keys its streams
    alone: bool  # no other move touches the spins
    statistics: np.ndarray  # (unit, temperature, STATISTICS) int64, to add to for own replicas


class Move(NamedTuple):
    """One application updates every own replica at its present temperature, and keeps its energy up to date.

    What it does to a replica must not depend on which other replicas the rank owns.
    """

    apply: Hook
    access: int  # WRITE_LANES or WRITE_ROWS
    state: dict[str, Saved]
    needs_partners: bool = False  # Rows.partner is filled in first
