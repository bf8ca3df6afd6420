"""Time series by temperature, for pilots and for autocorrelation times."""

from typing import NamedTuple

import numpy as np

from mpi_pt.engine.engine import Engine
from mpi_pt.engine.loop import Operation
from mpi_pt.kernels.structs import Struct, bind
from mpi_pt.replicas.ladders import Ladders
from mpi_pt.replicas.readings import OVERLAP_SUM, SPIN_SUM


class Series(NamedTuple):
    energy: np.ndarray  # (temperature, unit, run, time) total
    magnetisation: np.ndarray  # the same, per spin
    overlap: np.ndarray  # (temperature, unit, time) per spin; zero for a lone run


class _Tape(Struct):
    ladders: Ladders
    readings: np.ndarray
    values: np.ndarray  # (time, quantity, temperature, unit, run)
    filled: np.ndarray


class Recorder:
    """Starts an engine, which can then be advanced as usual or recorded."""

    _TAPE_BYTES = 8 << 20

    def __init__(self, engine: Engine) -> None:
        self.engine, ladders = engine, engine.ladders
        shape = (3, len(ladders.beta), ladders.units, ladders.copies)
        values = np.zeros((max(1, self._TAPE_BYTES // (8 * int(np.prod(shape)))), *shape))
        self._tape = _Tape(ladders, engine.readings, values, np.zeros(1, np.int64))
        operations = engine.reading_operations()
        if engine.team.leads:
            operations.append(Operation(bind(_record, self._tape), cadence=engine.measuring))
        engine.start(operations)

    def record(self, count: int, every: int = 1) -> Series:
        """Collective: make count × every steps, and give every rank the series."""
        engine, tape, pieces = self.engine, self._tape, []
        engine.measuring.restart(every, engine.step)
        for first in range(0, count, len(tape.values)):
            length, tape.filled[0] = min(len(tape.values), count - first), 0
            engine.advance(length * every)
            pieces.append(tape.values[:length].copy())
        engine.measuring.restart(0)
        energy, spin_sum, overlap_sum = np.moveaxis(engine.team.leaders(np.concatenate(pieces)), 0, -1)
        spins = engine.replicas.graph.spins
        return Series(energy, spin_sum / spins, overlap_sum[:, :, 0] / spins)


def _record(tape: _Tape, _: int) -> int:
    ladders, now = tape.ladders, tape.values[tape.filled[0]]
    for t in range(len(ladders.beta)):
        for unit in range(ladders.units):
            for run in range(ladders.copies):
                ladder = run * ladders.lanes + unit
                slot = ladders.holder[t, ladder]
                now[0, t, unit, run] = ladders.energy[slot, ladder]
                now[1, t, unit, run] = tape.readings[SPIN_SUM, slot, ladder]
                now[2, t, unit, run] = tape.readings[OVERLAP_SUM, t, unit]
    tape.filled[0] += 1
    return 0
