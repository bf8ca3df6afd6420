"""Learns an effective model at every temperature of a ladder, by cooling in stages from above any transition.

The first stage samples with Metropolis sweeps, and each later one adds clusters from the model learned before it.
Every chain of every temperature has a slot of its own, so ranks share the work even of a single temperature.
"""

import hashlib
from typing import Literal

import numpy as np

from mpi_pt.analysis.effective import Fit, fit_couplings
from mpi_pt.config.moves import Metropolis, MoveOptions, SelfLearning
from mpi_pt.config.schema import Config, Exchange
from mpi_pt.engine.engine import Engine
from mpi_pt.engine.job import Job
from mpi_pt.engine.schedule import Task
from mpi_pt.engine.team import Team
from mpi_pt.moves.move import PROPOSALS, SPINS
from mpi_pt.moves.shells import correlations
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.replicas import BatchSpec
from mpi_pt.replicas.saved import saved
from mpi_pt.storage.plan import BatchId, MovePlan
from mpi_pt.storage.records import Snapshot
from mpi_pt.studies.pilots import finish_round, rounded
from mpi_pt.studies.planning import draft_plan, refuse_beyond_memory, workload

CHAINS = 8  # at each temperature
_STAGES = 4  # after the first
_STAGE_TRAINING = 256  # configurations, at most, before the last fit
_SETTLING_STEPS = 24
_CARRIED = ("spins", "energy")
_Mode = Literal["local", "settle", "sample"]


class _Budgeted(SelfLearning):
    """Its amounts are spins, which bounds the cost while the size of clusters is unknown."""

    flip_budget: bool = True


def first_guess(config: Config, move: SelfLearning) -> tuple[float, ...]:
    """The stated couplings, or else the model's own pair couplings."""
    return move.couplings or (float(np.mean(config.model.strength_by_direction)), *config.model.further)[: move.shells]


class Training:
    """All methods are collective, and nothing depends on the ranks, the shard or stops."""

    def __init__(
        self, job: Job, config: Config, move: SelfLearning, graph: Graph, temperatures: tuple[float, ...]
    ) -> None:
        self._job, self._graph, self._temperatures = job, graph, np.array(temperatures)
        self._move = SelfLearning(shells=move.shells, method=move.method, training=move.training)  # never biased
        self._config = Config(model=config.model, seed=config.seed, runs=1, exchange=Exchange(kind="none"))
        self.couplings = (first_guess(config, move),) * len(temperatures)
        self._state: dict[str, np.ndarray] = {}
        self._clusters = np.zeros(len(temperatures))  # in a sweep, once they have been seen
        self._history, self._rounds = hashlib.sha256(), 0
        needed = len(temperatures) * (160 * move.training + 8 * CHAINS * graph.spins)
        job.world.on_all(lambda: refuse_beyond_memory(needed, "moves: self_learning's training"))

    def learn(self) -> list[Fit]:
        """The last fit at each temperature. Its couplings are now `couplings`."""
        model, target = self._graph.ensemble.template, self._temperatures
        # Mean-field theory puts any transition below this.
        terms = 2 * np.abs(model.couplings).sum() + 4 * len(model.plaquettes) * abs(model.plaquette_coupling)
        hot = np.maximum(target, terms / model.spins)
        for stage in range(_STAGES + 1):
            temperatures = target + (hot - target) * (1 - stage / _STAGES) ** 2  # in finer steps towards the end
            self._sample(temperatures, _SETTLING_STEPS, "settle" if stage else "local")
            self._fit(temperatures, min(self._move.training, _STAGE_TRAINING), "sample" if stage else "local")
        return self._fit(target, self._move.training, "sample")

    def try_out(self, steps: int = _SETTLING_STEPS) -> np.ndarray:
        """The (temperature, STATISTICS) of the move with the present couplings."""
        if not self._clusters.any():
            self._sample(self._temperatures, 4 * _SETTLING_STEPS, "settle")
        return self._sample(self._temperatures, steps, "sample").records["statistics"]

    def _fit(self, temperatures: np.ndarray, configurations: int, mode: _Mode) -> list[Fit]:
        data = self._sample(temperatures, -(-configurations // CHAINS), mode, keep=True).state["data"]
        data = data.reshape(len(temperatures), -1, 1 + self._move.shells)[:, :configurations]
        fits = self._job.world.on_leader(
            lambda: [
                fit_couplings(rows[:, 0], rows[:, 1:], np.array(previous))
                for rows, previous in zip(data, self.couplings, strict=True)
            ]
        )
        self.couplings = tuple(rounded(fit.couplings, 5) for fit in fits)
        return fits

    def _sample(self, temperatures: np.ndarray, steps: int, mode: _Mode, keep: bool = False) -> Snapshot:
        """A step is a Metropolis sweep and, unless the mode is "local", about a sweep of clusters."""
        graph, slots = self._graph, CHAINS * len(temperatures)
        moves: list[MoveOptions] = [Metropolis()]
        plans = [MovePlan(amounts=(graph.spins,) * slots)]
        if mode != "local":
            amounts = np.full(slots, graph.spins) if mode == "settle" else np.repeat(self._clusters, CHAINS)
            moves.append(_Budgeted(**self._move.model_dump()) if mode == "settle" else self._move)
            plans.append(MovePlan(amounts=tuple(amounts), couplings=np.repeat(self.couplings, CHAINS, 0).tolist()))
        config = self._config.model_copy(update={"moves": tuple(moves), "kernel": "sites"})
        plan = draft_plan(config, graph, rounded(np.repeat(temperatures, CHAINS), 12), tuple(plans))
        self._history.update(f"{config.model_dump_json()}{plan.model_dump_json()}{steps}{keep}".encode())
        self._rounds += 1
        couplings, key = graph.ensemble.template.couplings[None], (plan.size, self._rounds)
        spec = BatchSpec(graph, couplings, 1, 1, plan.temperatures, "sites", False, config.seed, "learning", key)
        task, shells = Task(BatchId(plan.size, 0, 0), workload(config, plan), steps), self._move.shells * keep

        def start(_: BatchId, team: Team) -> _Round:
            return _Round(task, Engine(config, plans, spec, team), self._state, shells)

        snapshot = finish_round(self._job, f"size {plan.size}: learning", self._history.hexdigest()[:16], task, start)
        self._state = {name: snapshot.state[name] for name in _CARRIED}
        statistics = snapshot.records["statistics"][-1, 0].reshape(len(temperatures), CHAINS, -1).sum(axis=1)
        snapshot.records["statistics"] = statistics
        if mode != "local":
            self._clusters = graph.spins * statistics[:, PROPOSALS] / statistics[:, SPINS]
        return snapshot


class _Round:
    """Steps of the chains, keeping the energy and this many shells' correlations after each."""

    def __init__(self, task: Task, engine: Engine, carried: dict[str, np.ndarray], shells: int) -> None:
        self._task, self._engine, self._shells = task, engine, shells
        engine.start()
        for name, values in carried.items():
            engine.state[name].write(values[engine.ladders.own_slots])
        if shells:
            self._data = np.zeros((engine.ladders.slots, task.steps, 1 + shells))
            engine.state["data"] = saved(self._data, slot_axis=0)

    @property
    def steps_left(self) -> int:
        return self._task.steps - self._engine.step

    def advance(self, steps: int) -> int:
        engine, replicas, steps = self._engine, self._engine.replicas, min(steps, self.steps_left)
        for step in range(engine.step, engine.step + steps):
            engine.advance(1)
            if self._shells:
                replicas.energy_hook()  # without the rounding that sweeps leave
                self._data[:, step, 0] = engine.ladders.energy[engine.ladders.own_slots, 0]
                self._data[:, step, 1:] = correlations(replicas.graph, self._shells, replicas.rows.own[0, :, 0])
        return steps

    def snapshot(self) -> Snapshot | None:
        engine = self._engine
        state, records = engine.collect_state(), {"statistics": engine.total_statistics()}
        return Snapshot(self._task.batch, engine.step, engine.step, records, state) if engine.team.leads else None

    def restore(self, snapshot: Snapshot) -> None:
        self._engine.restore(snapshot.state)
        if self._engine.team.leads:
            self._engine.statistics[:] = snapshot.records["statistics"]
