"""Parallel tempering of one batch by one team: what a step consists of, for sampling, tuning and search alike."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from mpi_pt.config.schema import Config
from mpi_pt.engine.loop import ALWAYS, Cadence, Loop, Operation
from mpi_pt.engine.team import Team
from mpi_pt.exchange.pairwise import WHOLE_CYCLE
from mpi_pt.exchange.schemes import build_exchange
from mpi_pt.exchange.traffic import new_traffic
from mpi_pt.kernels.structs import Hook, bind
from mpi_pt.moves.move import STATISTICS, MoveSetup
from mpi_pt.moves.registry import move_module
from mpi_pt.replicas.bits import Bits
from mpi_pt.replicas.partners import new_pairing, pair_up
from mpi_pt.replicas.readings import new_readings
from mpi_pt.replicas.replicas import READ_ROWS, WRITE_ROWS, BatchSpec, Replicas
from mpi_pt.replicas.saved import Saved, saved
from mpi_pt.storage.plan import MovePlan

_REFRESH_EVERY = 64  # steps, at most, between recomputations of energies that float32 changes have rounded


def applications_per_step(config: Config, temperatures: int) -> int:
    return max(1, temperatures - 1) if config.schedule == "interleaved" else 1


class Engine:
    """Build it, hand `start` the operations that follow each step, then `advance`."""

    def __init__(self, config: Config, move_plans: Sequence[MovePlan], spec: BatchSpec, team: Team) -> None:
        self.config, self.team, count = config, team, len(spec.temperatures)
        self.replicas = replicas = Replicas(spec, team.slot_bounds(count), team.rank)
        self.ladders, self.traffic = replicas.ladders, new_traffic(replicas.ladders)
        self.readings = new_readings(self.ladders)
        self.measuring = Cadence(0)  # of `reading_operations`
        self.statistics = np.zeros((len(config.moves), self.ladders.units, count, len(STATISTICS)), np.int64)
        self.state = replicas.state | _named("traffic", self.traffic.state)
        self.moves = []
        for index, (options, plan) in enumerate(zip(config.moves, move_plans, strict=True)):
            name = f"move{index}"
            setup = MoveSetup(replicas, options, plan, name, len(config.moves) == 1, self.statistics[index])
            self.moves.append(move_module(options.kind).build(setup))
            self.state |= _named(name, self.moves[-1].state)
        self.exchange: Hook | None = None
        if config.exchange.kind != "none" and count > 1:
            self.exchange, state = build_exchange(config.exchange, self.ladders, self.traffic, replicas.random_words)
            self.state |= _named("exchange", state)

    def start(self, observers: Sequence[Operation] = ()) -> None:
        self._loop = Loop([*self._step_operations(), *observers])
        self.state["step"] = saved(self._loop.step)

    @property
    def step(self) -> int:
        return int(self._loop.step[0])

    def advance(self, steps: int) -> None:
        self._loop.advance_to(self.step + steps)

    def collect_state(self) -> dict[str, np.ndarray]:
        """Collective. The leader gets all that `restore` needs, with any number of ranks."""
        return self.team.collect(self.state)

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, part in self.state.items():
            own = () if part.slot_axis is None else (*[slice(None)] * part.slot_axis, self.ladders.own_slots)
            part.write(state[name][own])

    def total_statistics(self) -> np.ndarray:
        """Collective: the moves' (move, unit, temperature, STATISTICS) over the whole team."""
        return np.sum(self.team.gather(self.statistics), axis=0)

    def reading_operations(self) -> list[Operation]:
        """Leave the `readings` of all replicas with the leader, whenever `measuring` is due."""
        replicas, team = self.replicas, self.team
        operations = self.accessing(replicas.read_access)
        if self.ladders.copies == 2 and not isinstance(replicas.lanes, Bits):
            operations += self._pairing_operations
        if team.size > 1:
            operations.append(Operation(partial(self.readings.fill, 0)))
            if isinstance(replicas.lanes, Bits) and self.ladders.copies == 2:
                operations.append(Operation(team.sharing(replicas.lanes.team_words, replicas.lanes.vector_bounds)))
        operations.append(Operation(replicas.reading_hook(self.readings)))
        if team.size > 1:
            operations.append(Operation(team.summing(self.readings)))
        return _when(self.measuring, operations)

    def accessing(self, access: int) -> list[Operation]:
        """What must precede an operation that uses this layout of the spins."""
        only_bits = isinstance(self.replicas.lanes, Bits) and all(move.access != WRITE_ROWS for move in self.moves)
        if only_bits and access == READ_ROWS:
            raise ValueError("with vector moves alone, read bits as they are, or call Replicas.configurations")
        switch = None if only_bits else self.replicas.switch
        return [Operation(switch, access)] if switch else []

    @cached_property
    def _pairing_operations(self) -> list[Operation]:
        pairing = new_pairing(self.replicas.rows, self.replicas.slot_bounds)
        trade = [Operation(self.team.trading(pairing))] if self.team.size > 1 else []
        return [Operation(bind(pair_up, pairing)), *trade]

    def _step_operations(self) -> list[Operation]:
        ladders, team = self.ladders, self.team
        applications = applications_per_step(self.config, len(ladders.beta))
        local = []
        for options, move in zip(self.config.moves, self.moves, strict=True):
            partners = self._pairing_operations if move.needs_partners else []
            cadence = Cadence(options.every, applications) if options.every > 1 else ALWAYS
            local += _when(cadence, [*self.accessing(move.access), *partners, Operation(move.apply)])
        operations = []
        for k in range(applications):
            operations += [operation._replace(offset=k) for operation in local]
            if k == applications - 1 and not self.replicas.graph.energies_stay_exact:
                refresh = [*self.accessing(self.replicas.read_access), Operation(self.replicas.energy_hook)]
                operations += _when(Cadence(_REFRESH_EVERY), refresh) + _when(self.measuring, refresh)
            if team.size > 1:
                operations.append(Operation(team.gathering(ladders.energy, self.replicas.slot_bounds)))
            if self.exchange and team.leads:
                operations.append(Operation(self.exchange, k if self.config.schedule == "interleaved" else WHOLE_CYCLE))
            if self.exchange and team.size > 1:
                operations.append(Operation(team.broadcasting(ladders.routing)))
        return operations


def _when(cadence: Cadence, operations: list[Operation]) -> list[Operation]:
    return [operation._replace(cadence=cadence) for operation in operations]


def _named(prefix: str, state: dict[str, Saved]) -> dict[str, Saved]:
    return {f"{prefix}/{name}": part for name, part in state.items()}
