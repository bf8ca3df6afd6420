import numpy as np
import pytest
from synthetic_runs import SIZE, synthetic_run

from mpi_pt.analysis.equilibration import verdict

SHARED = {"samples": 64, "shared": 0.2, "disorder": 0.5, "bins": 10, "per_bin": 4}
MANY = {"samples": 64, "disorder": 0.5, "bins": 10, "per_bin": 4}


def judge(run, **options):
    return verdict(run.records, run.plans[SIZE], run.config, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"temperatures": 40, "tau": 8, "per_bin": 20},
        {"temperatures": 40, "runs": 1},
        {"temperatures": 10, "houdayer": True, "tau": 4},
        {"temperatures": 10, **MANY},
        {"temperatures": 10, **SHARED},
    ],
    ids=str,
)
def test_equilibrium_is_seldom_flagged(options):
    assert np.mean([not judge(synthetic_run(seed, **options)) for seed in range(100)]) <= 0.05


@pytest.mark.parametrize("options", [{"bins": 40, "per_bin": 8}, MANY, SHARED], ids=str)
@pytest.mark.parametrize("slowness", [0.4, 1, 4])
def test_a_drift_is_flagged(options, slowness):
    found = judge(synthetic_run(0, transient=slowness * options["bins"] * options["per_bin"], **options))
    assert not found and "energy" in found.reasons[0]


def test_runs_stuck_apart_are_flagged():
    run = synthetic_run(0)
    run.records["energy"][:, 0] += 0.2
    run.records["energy"][:, 1] -= 0.2
    assert "stays correlated" in str(judge(run))


def test_round_trips_are_demanded_only_of_a_ladder():
    run = synthetic_run(0, passages=0)
    assert "round trips" in str(judge(run))
    run.config = run.config.model_copy(update={"exchange": type(run.config.exchange)(kind="none")})
    assert judge(run)
    assert judge(synthetic_run(0, passages=0, temperatures=1))


def test_hard_samples_are_named_and_a_pilot_allows_fewer():
    run = synthetic_run(0, **MANY)
    run.records["ups"] = run.records["downs"] = run.records["ups"] * ~np.isin(np.arange(64), [3, 40])[:, None, None]
    run.records["warmup_passages"][[3, 40]] = 0
    run.chunk = 16
    streamed = verdict(run.chunks(SIZE, run.records), run.plans[SIZE], run.config)
    assert streamed and streamed.hard_samples.tolist() == [3, 40]
    assert "2 of 64 samples" in str(judge(run, pilot=True))


@pytest.mark.parametrize(("variance", "holds"), [(1.5 / 3 / 0.91, True), (0.6, False)])
def test_link_overlap_identity(variance, holds):
    run = synthetic_run(0, 64, temperatures=1)  # e = −1.5 and q_l = 0.09 at T = 1, with 3 links per spin
    found = verdict(run.records, run.plans[SIZE].model_copy(update={"gaussian_variance": variance}), run.config)
    assert bool(found) == holds and ("identity" in str(found)) != holds
