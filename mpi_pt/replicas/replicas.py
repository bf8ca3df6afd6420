"""The replicas of a batch that one rank owns, in the layout of the chosen kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mpi_pt.kernels.bitslices import WORD_BITS
from mpi_pt.kernels.streams import STREAM_WORDS, random_words
from mpi_pt.kernels.structs import Hook, Struct, bind, call
from mpi_pt.replicas import bit_readings, row_readings
from mpi_pt.replicas.bits import BitConversion, Bits, convert_bits, new_bits
from mpi_pt.replicas.floats import FloatConversion, Floats, convert_floats, new_floats
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.ladders import new_ladders
from mpi_pt.replicas.neighbours import Neighbours, new_neighbours
from mpi_pt.replicas.rows import SPAN, Rows, new_rows
from mpi_pt.replicas.saved import Saved, saved

# What a kernel is about to do, for `Replicas.switch`. Spins are converted only when the wanted layout is stale.
LANES_CURRENT, ROWS_CURRENT, _WRITES = 1, 2, 4
READ_LANES, READ_ROWS = LANES_CURRENT, ROWS_CURRENT
WRITE_LANES, WRITE_ROWS = LANES_CURRENT | _WRITES, ROWS_CURRENT | _WRITES


@dataclass(frozen=True)
class BatchSpec:
    """What a batch is, whoever simulates it."""

    graph: Graph
    couplings: np.ndarray  # (sample, bond)
    pairs: int  # units for each sample
    copies: int  # runs in a unit
    temperatures: tuple[float, ...]
    kernel: str
    shared_noise: bool
    seed: int
    stage: str  # keeps a pilot's streams apart from the run's
    key: tuple[int, ...]


class Replicas:
    def __init__(self, spec: BatchSpec, slot_bounds: np.ndarray, rank: int) -> None:
        self.spec, self.graph, self.slot_bounds = spec, spec.graph, slot_bounds
        samples, sites = len(spec.couplings), spec.graph.spins
        lanes = WORD_BITS if spec.kernel == "bits" else samples * spec.pairs
        own = range(slot_bounds[rank], slot_bounds[rank + 1])
        self.ladders = new_ladders(1 / np.array(spec.temperatures), samples, spec.pairs, spec.copies, lanes, own)
        self.lanes: Bits | Floats | None = None
        self.current = np.zeros(1, np.int64)
        if spec.kernel == "bits":
            strength = spec.graph.ensemble.common_strength
            assert strength is not None
            self.lanes = new_bits(self.ladders, sites, spec.couplings, strength, slot_bounds)
            self._write_spins(self.random_words("spins", (-1, spec.copies, sites), np.uint64))
        else:
            self.lanes = new_floats(self.ladders, sites) if spec.kernel == "floats" else None
            self._write_spins(self.random_words("spins", (-1, lanes, spec.copies, -(-sites // 8)), np.uint8))
        self.energy_hook()

    @cached_property
    def rows(self) -> Rows:
        return new_rows(self.ladders, self.graph.spins)

    @cached_property
    def neighbours(self) -> Neighbours:
        return new_neighbours(self.graph, self.spec.couplings)

    @cached_property
    def switch(self) -> Hook | None:
        """Brings a layout up to date, given READ_ROWS or the like. None if rows are the only layout."""
        words = np.zeros(SPAN, np.uint64)
        if isinstance(self.lanes, Bits):
            convert = bind(convert_bits, BitConversion(self.lanes, self.rows, words))
        elif isinstance(self.lanes, Floats):
            convert = bind(convert_floats, FloatConversion(self.lanes, self.rows, words))
        else:
            return None
        return bind(_switch_layout, _Switch(convert, self.current))

    @property
    def read_access(self) -> int:
        """The layout that `energy_hook` and `reading_hook` read."""
        return READ_LANES if isinstance(self.lanes, Bits) else READ_ROWS

    @cached_property
    def energy_hook(self) -> Hook:
        if isinstance(self.lanes, Bits):
            return bit_readings.energy_hook(self.lanes, self.graph)
        return row_readings.energy_hook(self.rows, self.graph, self.spec.couplings)

    def reading_hook(self, readings: np.ndarray) -> Hook:
        if isinstance(self.lanes, Bits):
            return bit_readings.reading_hook(self.lanes, self.graph, readings)
        return row_readings.reading_hook(self.rows, self.graph, readings)

    def bring(self, access: int) -> None:
        if not self.current[0] & access and self.switch:
            self.switch(access)

    def configurations(self) -> np.ndarray:
        """The own spins as (unit, slot, run, site), in the model's numbering of the sites."""
        current = int(self.current[0])
        self.bring(READ_ROWS)
        self.current[0] = current  # vector moves on bits do not mark the rows as stale
        return self.rows.own[..., self.graph.position]

    def start_from(self, configurations: np.ndarray) -> None:
        """Give the slots these (configuration, site) in turn, in the model's numbering of the sites."""
        slots = np.arange(len(self.spec.temperatures))[self.ladders.own_slots]
        self.rows.own[:] = configurations[slots % len(configurations)][:, None, self.graph.order]
        self.current[0] = ROWS_CURRENT
        self.bring(self.read_access)
        self.energy_hook()

    def random_words(self, purpose: str, shape: tuple[int, ...], dtype: Any = np.uint64) -> np.ndarray:
        """Words keyed by the batch. An axis of length -1 runs over the slots, and only the own ones are returned."""
        spec = self.spec
        whole = tuple(len(spec.temperatures) if extent == -1 else extent for extent in shape)
        own = tuple(self.ladders.own_slots if extent == -1 else slice(None) for extent in shape)
        return random_words(spec.seed, f"{spec.stage}/{purpose}", spec.key, whole, dtype)[own].copy()

    def scalar_streams(self, purpose: str) -> np.ndarray:
        """(own replica, STREAM_WORDS)"""
        shape = (self.ladders.units, -1, self.ladders.copies, STREAM_WORDS)
        return self.random_words(purpose, shape).reshape(-1, STREAM_WORDS)

    def saved_by_replica(self, array: np.ndarray) -> Saved:
        """State whose first axis runs over the own replicas."""
        ladders = self.ladders
        return saved(array.reshape(ladders.units, ladders.slots, ladders.copies, *array.shape[1:]), slot_axis=1)

    @property
    def state(self) -> dict[str, Saved]:
        return {
            "spins": Saved(self._read_spins, self._write_spins, slot_axis=0),
            "energy": saved(self.ladders.energy[self.ladders.own_slots], slot_axis=0),
            "routing": saved(self.ladders.routing),
        }

    def _read_spins(self) -> np.ndarray:
        self.bring(self.read_access)
        if isinstance(self.lanes, Bits):
            return self.lanes.read()
        return np.packbits(self.rows.own.swapaxes(0, 1) < 0, axis=-1)

    def _write_spins(self, packed: np.ndarray) -> None:
        if isinstance(self.lanes, Bits):
            self.lanes.write(packed)
        else:
            down = np.unpackbits(packed, axis=-1, count=self.graph.spins).view(np.int8)
            self.rows.own[:] = 1 - 2 * down.swapaxes(0, 1)
        self.current[0] = self.read_access


class _Switch(Struct):
    convert: Hook
    current: np.ndarray


def _switch_layout(switch: _Switch, access: int) -> int:
    layout = access & ~_WRITES
    if not switch.current[0] & layout:
        call(switch.convert.function, switch.convert.state, np.int64(layout == ROWS_CURRENT))
    switch.current[0] = layout if access & _WRITES else switch.current[0] | layout
    return 0
