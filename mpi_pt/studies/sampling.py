"""`run`: plan each size, simulate this shard's batches, and collect the results."""

import os
from collections.abc import Sequence
from typing import Any

from mpi_pt.analysis.results import Results, load
from mpi_pt.config.load import ConfigSource, load_config
from mpi_pt.config.schema import Config
from mpi_pt.engine.job import Job
from mpi_pt.engine.sampler import Sampler
from mpi_pt.engine.schedule import Task, assign
from mpi_pt.engine.world import World
from mpi_pt.errors import InputError
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.collect import collect
from mpi_pt.storage.folder import Folder
from mpi_pt.storage.manifest import ArrayGeometry, Manifest
from mpi_pt.storage.plan import Plan, shard_of
from mpi_pt.studies.amounts import plan_moves
from mpi_pt.studies.equilibration import with_equilibration
from mpi_pt.studies.launch import JobOptions, claimed, new_job, output_path
from mpi_pt.studies.planning import batch_bytes, draft_plan, model_graphs, refuse_beyond_memory, workload


def run(
    config: ConfigSource,
    *,
    comm: Any = None,
    overrides: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Results:
    """Simulate a config, given as a path or a dict, or carry on where an earlier call stopped.

    Under MPI every rank of `comm` (by default, all) calls it. `overrides` are like "steps.measure=1e5". The options
    are `shard` ("3/8"), `ranks_per_ladder`, `walltime` and `checkpoint_every` ("4h", or seconds), and `quiet`.
    Raises InputError for bad input, and Stopped if the wall time or a signal leaves work undone.
    """
    world, chosen = World(comm), JobOptions(**options)
    job = new_job(world, chosen)
    with world.failing_together(), job.deadline.catching_signals():
        settings = world.on_all(lambda: sampling_config(config, overrides, output))
        graphs = world.on_all(lambda: model_graphs(settings))
        folder = Folder(output_path(settings, graphs))
        stored = world.on_leader(lambda: manifest.array if (manifest := folder.manifest()) else None)
        with claimed(job, folder, chosen.shard, stored) as array:
            manifest = _plan(job, folder, settings, graphs, array)
            _simulate(job, folder, manifest, settings, graphs)
            complete = collect(folder, world.comm)
            if complete and world.leads:
                folder.remove_pilots(job.shard)
        job.say(f"results in {folder.results_path}" if complete else f"shard {job.shard} is finished; others are not")
        return world.on_all(lambda: load(folder.path))


def sampling_config(source: ConfigSource, overrides: Sequence[str], output: str | os.PathLike[str] | None) -> Config:
    config = load_config(source, overrides, output)
    config.require_temperatures()
    if config.biases:
        raise InputError(
            f"{config.biases[0]} is biased, so it is not available for sampling; `compare` can show its bias"
        )
    return config


def plan_size(job: Job, config: Config, graph: Graph) -> Plan:
    """Collective. Run whatever pilots the ladder and the moves need."""
    temperatures = config.fixed_temperatures
    if temperatures is None:
        from mpi_pt.studies.tuning import tune_ladder

        temperatures = tune_ladder(job, config, graph)
    return draft_plan(config, graph, temperatures, plan_moves(job, config, graph, temperatures))


def _plan(job: Job, folder: Folder, config: Config, graphs: dict[int, Graph], array: ArrayGeometry) -> Manifest:
    world = job.world
    manifest = world.on_leader(lambda: folder.update(config, {}, array))
    for size, graph in graphs.items():
        if graph.ensemble.instance:
            job.say(graph.ensemble.instance.description)
        plan = manifest.plans.get(size) or plan_size(job, config, graph)
        if plan.model_digest != graph.ensemble.digest:
            raise InputError(f"model: its couplings or fields differ from those of the run in {folder.path}")
        needed = batch_bytes(config, plan, graph, _smallest_team(job, config, plan))
        world.on_all(lambda: refuse_beyond_memory(needed, "model.size"))  # noqa: B023 - called at once
        if size not in manifest.plans:
            if config.steps.equilibrate == "auto":
                plan = with_equilibration(job, config, plan, graph)
            manifest = world.on_leader(lambda: folder.update(config, {size: plan}))  # noqa: B023
        job.say(describe(manifest.plans[size]))
    return manifest


def _smallest_team(job: Job, config: Config, plan: Plan) -> int:
    each_step = workload(config, plan)
    tasks = [Task(batch, each_step, 1) for batch in plan.batches(config.samples, config.runs)[: job.world.size]]
    return min(len(ranks) for _, ranks in assign(tasks, job.world.size, job.ranks_per_ladder))


def describe(plan: Plan) -> str:
    return (
        f"size {plan.size}: {len(plan.temperatures)} temperatures, {plan.kernel} kernel, {plan.noise} noise, "
        f"{plan.equilibrate} steps to equilibrate"
    )


def _simulate(job: Job, folder: Folder, manifest: Manifest, config: Config, graphs: dict[int, Graph]) -> None:
    index, measure, tasks = job.world.on_leader(folder.index), config.steps.measure, []
    whole = 0.0
    for size in graphs:
        plan = manifest.plans[size]
        each_step = workload(config, plan)
        for batch in plan.batches(config.samples, config.runs):
            entry = index.get(batch)
            if shard_of(batch, plan, config.runs, job.shard.count) != job.shard.index:
                continue
            whole += (plan.equilibrate + measure) * each_step.seconds(1)
            if not entry or entry.measured < measure:
                warmup_left = max(0, plan.equilibrate - (entry.step if entry else 0))
                tasks.append(Task(batch, each_step, warmup_left + measure - (entry.measured if entry else 0)))
    job.work(
        "sampling",
        tasks,
        lambda batch, team: Sampler(config, manifest.plans[batch.size], graphs[batch.size], batch, team),
        folder,
        index,
        share_done=1 - sum(task.steps * task.workload.seconds(1) for task in tasks) / whole if tasks else 1.0,
    )
    job.world.on_leader(folder.prune)
