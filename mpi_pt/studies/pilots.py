"""Pilot runs in rounds, each carrying on from the last. Rounds keep checkpoints, and are not redone after a stop."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpi_pt.config.moves import MoveOptions, SingleSpin
from mpi_pt.config.schema import Config, Exchange
from mpi_pt.config.temperatures import Ladder
from mpi_pt.engine.engine import Engine
from mpi_pt.engine.job import Job, Resumable
from mpi_pt.engine.sampler import batch_spec
from mpi_pt.engine.schedule import Task, assign
from mpi_pt.engine.team import Team
from mpi_pt.exchange.traffic import COLDEST, HOTTEST
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.saved import saved
from mpi_pt.storage.folder import Folder
from mpi_pt.storage.plan import BatchId, MovePlan, Plan
from mpi_pt.storage.records import Snapshot
from mpi_pt.studies.planning import batch_bytes, draft_plan, refuse_beyond_memory, workload

Temperatures = Sequence[float] | np.ndarray
RECORDS = 1024  # in a round, at most
# Ladders in a pilot: a word of bits, or fewer where each costs more. Large models fluctuate less, and get fewer still.
_BIT_LADDERS, _OTHER_LADDERS = 64, 16
_MOST_BIT_SPINS, _SPINS_IN_ALL_LADDERS = 2**17, 2**15
_FIRST_STEPS, _LONGEST_ROUND = 512, 30.0  # the latter in rough seconds
_FEWEST_ROUNDS, _STATED_ROUNDS, _MOST_ROUNDS = 3, 6, 10


class Round(NamedTuple):
    energy: np.ndarray  # (sample, temperature, run, time) total, at evenly spaced steps
    every: int  # steps between those
    swap_rate: np.ndarray
    round_trips: float  # per replica
    flow: np.ndarray  # (2, temperature) sightings of replicas that last visited the coldest, and the hottest
    statistics: np.ndarray  # (move, temperature, STATISTICS)


class Pilot:
    """Many ladders of the first few samples, in one batch. Nothing in it depends on the ranks or the shard."""

    def __init__(
        self, job: Job, config: Config, graph: Graph, stage: str, moves: Sequence[MoveOptions], **options: object
    ) -> None:
        """Other options than the moves are the defaults, or those given."""
        ensemble, ladder = graph.ensemble, config.temperatures
        wanted = ladder.pilot_samples if isinstance(ladder, Ladder) else Ladder.default_of("pilot_samples")
        samples = min(config.samples, wanted) if ensemble.gaussian or ensemble.negative is not None else 1
        vector_moves = all(isinstance(move, SingleSpin) or move.every > 1 for move in moves)
        on_bits = ensemble.common_strength and vector_moves and graph.spins <= _MOST_BIT_SPINS
        ladders = _BIT_LADDERS if on_bits else min(_OTHER_LADDERS, _SPINS_IN_ALL_LADDERS // graph.spins)
        self._pairs, copies = max(1, ladders // samples), 2 if any(move.kind == "houdayer" for move in moves) else 1
        self.job, self.graph, self._stage, self._state = job, graph, stage, dict[str, np.ndarray]()
        self.config = Config(model=config.model, seed=config.seed, noise="independent").model_copy(
            update={"samples": samples, "runs": self._pairs * copies, "moves": tuple(moves), **options}
        )
        self._copies, self._history = copies, hashlib.sha256(f"{stage}{self.config.model_dump_json()}".encode())

    def run(self, temperatures: Temperatures, moves: Sequence[MovePlan], steps: int, swaps: bool = True) -> Round:
        """Collective. It starts afresh if the number of temperatures has changed. Swaps cannot be turned on again."""
        job, graph, world = self.job, self.graph, self.job.world
        config = self.config.model_copy(
            update={"runs": self._copies} | ({} if swaps else {"exchange": Exchange(kind="none")})
        )
        plan = self._plan(temperatures, moves)
        world.on_all(lambda: refuse_beyond_memory(batch_bytes(config, plan, graph), "model.size"))
        self._history.update(f"{plan.model_dump_json()}{steps}{swaps}".encode())
        carried = self._state if len(self._state.get("spins", ())) == len(temperatures) else {}
        task = Task(BatchId(plan.size, 0, 0), workload(config, plan), steps)

        def start(_: BatchId, team: Team) -> _RoundInProgress:
            return _RoundInProgress(config, plan, graph, team, self._stage, steps, carried)

        title = f"size {plan.size}: pilot for the {self._stage}"
        snapshot = finish_round(job, title, self._history.hexdigest()[:16], task, start)
        self._state = {name: part for name, part in snapshot.state.items() if not name.startswith("round/")}
        return _summary(snapshot, plan, steps)

    def seconds_per_step(self, temperatures: Temperatures, moves: Sequence[MovePlan]) -> float:
        """A rough figure that is the same on every machine."""
        config = self.config.model_copy(update={"runs": self._copies})
        return workload(config, self._plan(temperatures, moves)).seconds(1)

    def _plan(self, temperatures: Temperatures, moves: Sequence[MovePlan]) -> Plan:
        samples, pairs = self.config.samples, self._pairs
        # The layout is chosen as for pairs of runs, since a lone run takes the place of a pair.
        config = self.config.model_copy(update={"runs": 2 * pairs})
        plan = draft_plan(config, self.graph, tuple(map(float, temperatures)), tuple(moves))
        kernel = "floats" if plan.kernel == "bits" and samples * pairs > _BIT_LADDERS else plan.kernel
        return plan.model_copy(update={"kernel": kernel, "block_samples": samples, "block_pairs": pairs})


def finish_round(job: Job, title: str, key: str, task: Task, start: Callable[[BatchId, Team], Resumable]) -> Snapshot:
    """Collective. All ranks get the last snapshot. `key` must tell the round from any other with another outcome."""
    world = job.world
    if job.folder:
        folder = Folder(job.folder.pilots_path / f"round-{key}")
        index = world.on_leader(folder.index)
        if task.batch not in index or index[task.batch].step < task.steps:
            job.work(title, [task], start, folder, index)
            job.check_deadline()
        snapshot = world.on_leader(lambda: folder.read(folder.index()[task.batch]))
    else:
        ((_, ranks),), found = assign([task], world.size, job.ranks_per_ladder), None
        if world.rank in ranks:
            batch = start(task.batch, world.team(ranks))
            batch.advance(task.steps)
            found = batch.snapshot()
        snapshot = world.on_leader(lambda: found)  # type: ignore[assignment, return-value]
    return snapshot


class _RoundInProgress:
    def __init__(
        self, config: Config, plan: Plan, graph: Graph, team: Team, stage: str, steps: int, start: dict[str, np.ndarray]
    ) -> None:
        self._batch, self._steps, self._every = BatchId(plan.size, 0, 0), steps, _spacing(steps)
        self._engine = engine = Engine(config, plan.moves, batch_spec(config, plan, graph, self._batch, stage), team)
        engine.start()
        if start:
            engine.restore(start | {"step": np.zeros(1, np.int64)})
            engine.traffic.clear_counts()
        ladders, count = engine.ladders, len(plan.temperatures)
        self._energy = np.zeros((steps // self._every, count, ladders.copies, ladders.units))
        self._flow = np.zeros((2, count), np.int64)
        engine.state |= {"round/energy": saved(self._energy), "round/flow": saved(self._flow)}

    @property
    def steps_left(self) -> int:
        return self._steps - self._engine.step

    def advance(self, steps: int) -> int:
        engine, ladders, steps = self._engine, self._engine.ladders, min(steps, self.steps_left)
        end, columns = engine.step + steps, ladders.by_unit(np.arange(ladders.energy.shape[1]))
        for record in range(engine.step // self._every, end // self._every):
            engine.advance((record + 1) * self._every - engine.step)
            holders = ladders.by_unit(ladders.holder)
            self._energy[record] = ladders.energy[holders, columns]
            ends = engine.traffic.last_end[holders, columns]
            self._flow += [(ends == side).sum(axis=(1, 2)) for side in (COLDEST, HOTTEST)]
        engine.advance(end - engine.step)
        return steps

    def snapshot(self) -> Snapshot | None:
        engine, by_unit = self._engine, self._engine.ladders.by_unit
        state, statistics, traffic = engine.collect_state(), engine.total_statistics(), engine.traffic
        records = {
            "statistics": statistics,
            "swap_rate": by_unit(traffic.accepted).mean(axis=(1, 2)) / np.maximum(traffic.tried, 1),
            "passages": by_unit(traffic.passages).mean(axis=(1, 2)),
        }
        return Snapshot(self._batch, engine.step, engine.step, records, state) if engine.team.leads else None

    def restore(self, snapshot: Snapshot) -> None:
        self._engine.restore(snapshot.state)
        if self._engine.team.leads:
            self._engine.statistics[:] = snapshot.records["statistics"]


def _spacing(steps: int) -> int:
    return -(-steps // RECORDS)


def _summary(snapshot: Snapshot, plan: Plan, steps: int) -> Round:
    records, energy, count = snapshot.records, snapshot.state["round/energy"], len(plan.temperatures)
    by_sample = energy.reshape(*energy.shape[:3], plan.block_samples, -1).transpose(3, 1, 2, 4, 0)
    ups, _, downs, _ = records["passages"]
    return Round(
        energy=by_sample.reshape(plan.block_samples, count, -1, len(energy)),
        every=_spacing(steps),
        swap_rate=records["swap_rate"][:-1],
        round_trips=float(ups + downs) / (2 * count),
        flow=snapshot.state["round/flow"],
        statistics=records["statistics"].sum(axis=1),
    )


def rounded(values: np.ndarray, digits: int = 3) -> tuple[float, ...]:
    """To significant digits, which hides the differences in the last bits between machines."""
    return tuple(float(f"{value:.{digits}g}") for value in values)


def rounded_ladder(temperatures: np.ndarray) -> np.ndarray:
    """The inner temperatures, each to about a hundredth of the distance to its nearer neighbour."""
    gaps = np.maximum(np.diff(temperatures), 1e-15 * temperatures[1:])
    nearest = np.minimum(np.minimum(gaps[1:], gaps[:-1]), temperatures[1:-1])
    inner = map(round, temperatures[1:-1].tolist(), np.ceil(2 - np.log10(nearest)).astype(int).tolist())
    return np.unique([temperatures[0], *inner, temperatures[-1]])


def round_lengths(seconds_per_step: float, stated: int | None) -> list[int]:
    """The steps of the rounds of a pilot that has no reason to end sooner."""
    if stated:
        return [stated] * _STATED_ROUNDS
    doubling = [_FIRST_STEPS << k for k in range(_MOST_ROUNDS)]
    return doubling[: max(_FEWEST_ROUNDS, sum(steps * seconds_per_step <= _LONGEST_ROUND for steps in doubling))]
