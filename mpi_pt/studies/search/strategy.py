"""How the samples of one size are searched: every choice that the config leaves open, made from the model alone."""

import math
from dataclasses import dataclass, field

import numpy as np

from mpi_pt.config.moves import Houdayer, Metropolis, MoveOptions, SingleSpin
from mpi_pt.config.schema import Config
from mpi_pt.engine.job import Job
from mpi_pt.engine.schedule import Workload
from mpi_pt.kernels.bitslices import WORD_BITS
from mpi_pt.kernels.vector import LANES, WORDS
from mpi_pt.replicas.graph import Graph
from mpi_pt.storage.plan import MovePlan
from mpi_pt.studies.amounts import plan_moves
from mpi_pt.studies.layout import choose_layout
from mpi_pt.studies.planning import draft_plan, refuse_beyond_memory, workload
from mpi_pt.studies.search.ladder import is_sparse, search_ladder
from mpi_pt.studies.search.stages import Staging, block_temperatures, choose_staging

_SHARED_FROM = 22  # samples in a heat that keeps runs apart; with fewer, three runs each on independent noise do more
_LONE_BITS_SPINS = 4096  # a larger lone sample gains more from a few long runs than from 64 short ones
_HEAT_ATTEMPTS = 30_000  # per step, at which a heat without bits outweighs its setting up
_MOST_FILLING = 8  # such a heat with few samples gives each up to this many times its runs
# With equal couplings, a level just above the ground state can have so many states that nearly every run ends there.
_MARGIN, _DEGENERATE_MARGIN = 48, 512
_RENORMALISING_MARGIN = 24
_LIMIT_TERMS = 2e12  # spins and bonds that a sample's replicas visit, by default, before the search gives up
# Houdayer moves pay in sparse models from so many spins on, once in so many steps. Bits sweep too fast for more.
_HOUDAYER = {"bits": (700, 64), "floats": (200, 2)}
_METROPOLIS = Metropolis(sweeps=2)


@dataclass(frozen=True)
class Strategy:
    config: Config  # with the moves filled in
    graph: Graph
    temperatures: tuple[float, ...]
    moves: tuple[MovePlan, ...]
    kernel: str
    copies: int  # ladders in a unit
    least_pairs: int  # units that a sample has in a heat
    natural_steps: int  # the run length that suits a typical sample
    width: int  # the most samples in a heat
    workload: Workload  # of a full heat
    tolerance: float  # energies this close count as one
    staging: Staging | None  # if runs renormalise; the temperatures are then those of the blocks
    runs_apart: bool = False  # runs of one sample never share noise, for when each is wanted as an independent draw
    loaded: set[bool] = field(default_factory=set)  # with and without shared noise, once the kernels are

    @property
    def first_steps(self) -> int:
        """The length of a sample's first runs."""
        return self.config.search.run_steps or self.natural_steps

    @property
    def margin(self) -> float:
        """The steps that must follow a sample's first hit."""
        if self.staging:
            usual = _RENORMALISING_MARGIN
        elif self.graph.ensemble.common_strength is not None:
            usual = min(max(_MARGIN, self.graph.spins), _DEGENERATE_MARGIN)
        else:
            usual = _MARGIN
        return (self.config.search.margin or usual) * self.first_steps

    @property
    def target(self) -> float:
        """With room for float64's rounding."""
        target = self.config.search.target
        return -math.inf if target is None else target + 1e-12 * abs(target)

    @property
    def slice_steps(self) -> int:
        """About a tenth of a second's worth."""
        return max(1, int(0.1 / self.workload.seconds(1)))

    @property
    def pool_samples(self) -> int:
        """Bits gain from a large pool, which keeps their lanes full, but ranks need pools to share."""
        if self.kernel != "bits":
            return self.width
        return WORD_BITS * min(8, max(1, self.config.samples // (8 * WORD_BITS)))

    @property
    def limit(self) -> int:
        """The most steps for a sample, summed over its runs."""
        terms = (self.graph.spins + len(self.graph.bonds)) * len(self.temperatures)
        return self.config.search.steps or math.ceil(_LIMIT_TERMS / terms)

    def seating(self, samples: int) -> tuple[int, bool]:
        """The units of each sample in a heat of so many, and whether the heat shares noise."""
        if self.kernel != "bits":
            return self.least_pairs * min(_MOST_FILLING, self.width // samples), False
        pairs = WORD_BITS // samples
        if self.runs_apart and samples < _SHARED_FROM:
            return pairs, False
        return 1 if self.runs_apart else pairs, self.config.noise != "independent"

    def runs(self, samples: int) -> int:
        """The runs of each sample in a heat of so many. Two ladders that Houdayer moves couple are one run."""
        return self.seating(samples)[0]

    def __str__(self) -> str:
        moves = " + ".join(move.kind for move in self.config.moves) + " on renormalised spins" * bool(self.staging)
        biases = "".join(f", {bias} (biased, which a search allows)" for bias in self.config.biases)
        return (
            f"size {self.graph.ensemble.size}: {len(self.temperatures)} temperatures from {self.temperatures[0]:.3g} "
            f"to {self.temperatures[-1]:.3g}, {moves}, {self.kernel} kernel{biases}"
        )


def choose_strategy(job: Job, config: Config, graph: Graph, runs_apart: bool = False) -> Strategy:
    """Collective. Pilots run only for a ladder or moves that the config asks to have tuned."""
    staging = choose_staging(config, graph)
    kernel = "floats" if staging else _kernel(config, graph)
    if "moves" not in config.model_fields_set:
        config = config.model_copy(update={"moves": (_METROPOLIS,) if staging else _moves(graph, kernel)})
    copies = 2 if any(isinstance(move, Houdayer) for move in config.moves) else 1
    temperatures = config.fixed_temperatures
    if config.temperatures is None:
        temperatures = block_temperatures(search_ladder(graph)) if staging else search_ladder(graph)
    elif temperatures is None:
        from mpi_pt.studies.tuning import tune_ladder

        temperatures = tune_ladder(job, config, graph)
    rows = len(temperatures) * copies
    moves = plan_moves(job, config, graph, temperatures)
    if staging:
        pairs, width = 1, 1
    elif kernel == "bits":
        pairs, width = 1, WORD_BITS
    else:
        pairs = min(range(1, 5), key=lambda pairs: -(-rows * pairs // LANES) / pairs) if kernel == "floats" else 1
        width = max(1, min(WORD_BITS, _HEAT_ATTEMPTS // (rows * pairs * graph.spins)))
    replicas = max(rows * pairs * width, staging.quenched_replicas if staging else 0)
    job.world.on_all(lambda: refuse_beyond_memory(replicas * graph.spins * (2 if kernel == "bits" else 16), "model"))
    each_step = workload(config, draft_plan(config, graph, temperatures, moves))
    each_step = each_step._replace(kernel=kernel, samples=min(width, config.samples), pairs=pairs, copies=copies)
    steps = staging.natural_steps if staging else _natural_steps(graph)
    # About what float32 rounding adds up to between refreshes.
    tolerance = 1e-6 * graph.ensemble.scale * math.sqrt(graph.spins + len(graph.bonds))
    return Strategy(
        config,
        graph,
        temperatures,
        moves,
        kernel,
        copies,
        pairs,
        steps,
        width,
        each_step,
        tolerance,
        staging,
        runs_apart,
    )


def _kernel(config: Config, graph: Graph) -> str:
    """What sampling would choose for full vectors."""
    full = config.model_copy(update={"runs": 2 * WORD_BITS, "samples": 1})
    kernel = choose_layout(full, graph, 2 * WORDS).kernel
    if config.kernel != "auto" or not any(isinstance(move, SingleSpin) for move in config.moves):
        return kernel
    return "bits" if kernel == "bits" and (config.samples > 1 or graph.spins <= _LONE_BITS_SPINS) else "floats"


def _moves(graph: Graph, kernel: str) -> tuple[MoveOptions, ...]:
    spins, every = _HOUDAYER.get(kernel, _HOUDAYER["floats"])
    clusters = (Houdayer(every=every),) if is_sparse(graph) and graph.spins >= spins else ()
    return (_METROPOLIS, *clusters)


def _natural_steps(graph: Graph) -> int:
    """Fitted to square and cubic glasses. Equal couplings have many ground states, so one is found sooner."""
    equal = graph.ensemble.common_strength is not None
    steps = graph.spins * (max(1, graph.spins / 256) if equal else max(8, graph.spins / 32))
    if is_sparse(graph):
        steps = min(steps, max(1024, graph.spins * (4 if equal else 2)))
    return int(np.clip(steps, 64, 16_384))
