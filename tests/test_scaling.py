import json

import numpy as np
import pytest
from synthetic_runs import ETA, NU, TC, scaling_runs

import mpi_pt
from mpi_pt.analysis.reweighted import reweight
from mpi_pt.cli.main import main

QUIET = {"samples": 128, "noise": 0.03}
ONSAGER = 2 / np.log(1 + np.sqrt(2))


@pytest.fixture(scope="module")
def ferromagnet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ferromagnet")
    mpi_pt.run(
        {
            "model": {"lattice": "square", "size": [8, 12, 16, 24, 32]},
            "temperatures": {"method": "linear", "min": 2.2, "max": 2.55, "count": 8},
            "runs": 64,
            "steps": {"equilibrate": 4000, "measure": 16000},
            "output": str(folder),
        }
    )
    return folder


def test_the_square_ferromagnet(ferromagnet, capsys):
    assert not main(["fss", str(ferromagnet), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["order"], found["equilibrated"]) == ("m", True)
    for name, exact, tolerance in ("tc", ONSAGER, 0.002), ("nu", 1, 0.05), ("eta", 0.25, 0.02):
        assert abs(found[name]["mean"] - exact) < min(tolerance, 3 * found[name]["error"])
    assert [16, 32] in [crossing["sizes"] for crossing in found["crossings"]]
    limits = {each["observable"]: each["limit"]["mean"] for each in found["effective_exponents"]}
    exact = {"dlog_abs_m": 1, "dlog_m2": 1, "susceptibility": 1.75, "abs_m": 0.125}
    assert limits == pytest.approx(exact, abs=0.07)


def test_reweighting_gives_the_exact_specific_heat_between_temperatures(ferromagnet):
    temperatures, observables = reweight(mpi_pt.load(ferromagnet)[32])
    mean, error = observables["specific_heat"].estimate()
    assert (error < 0.01 * mean).all()
    assert (np.abs(mean - mpi_pt.ferromagnet_specific_heat(32, temperatures)) < 4 * error).all()


def test_disordered_samples_are_reweighted_one_by_one(tmp_path):
    model = {"lattice": "cubic", "size": 4, "couplings": {"p": 0.1}}
    steps = {"equilibrate": 200, "measure": 4000}
    config = {"model": model, "samples": 64, "temperatures": [3, 3.3, 3.6], "steps": steps, "output": str(tmp_path)}
    result = mpi_pt.run(config)[4]
    temperatures, observables = reweight(result)
    for name in ("binder_m", "susceptibility", "specific_heat"):
        mean, error = result.observables[name]
        assert (np.abs(observables[name].estimate().mean[::4] - mean) < 2 * error).all()
    slope = np.gradient(np.log(observables["m2"].estimate().mean), 1 / temperatures)
    np.testing.assert_allclose(observables["dlog_m2"].estimate().mean[1:-1], slope[1:-1], rtol=0.03)


def test_errors_cover_the_truth_although_crossings_drift():
    found = [mpi_pt.fss(*scaling_runs(seed, **QUIET), order="q") for seed in range(40)]
    means, errors = np.array([[each.tc, each.nu, each.eta] for each in found]).transpose(2, 0, 1)
    coverage = np.mean(np.abs(means - [TC, NU, ETA]) < errors, axis=0)
    assert (coverage > 0.55).all() and coverage[0] < 0.9
    assert np.median(errors[:, 0]) < 0.04
    assert np.mean(means[:, 0]) == pytest.approx(TC, abs=0.015)
    assert np.mean([crossing.temperature[0] for each in found for crossing in each.crossings]) > TC + 0.04


def test_collapse_is_accepted_only_without_corrections():
    precise = {"samples": 128, "noise": 0.005}
    fits = [fit for seed in range(10) for fit in mpi_pt.fss(*scaling_runs(seed, correction=0, **precise)).collapses]
    assert np.mean([(fit.tc[0], fit.nu[0]) for fit in fits], axis=0) == pytest.approx((TC, NU), rel=0.01)
    assert 0.25 < np.mean([fit.p_value for fit in fits]) < 0.75
    assert mpi_pt.fss(*scaling_runs(0, **precise)).collapses[0].p_value < 0.01


def test_no_crossing_is_made_up():
    for seed in range(5):
        found = mpi_pt.fss(*scaling_runs(seed, tc=0.3, **QUIET))
        assert "no crossing resolved" in repr(found)
        assert (found.to_dict()["tc"], found.to_dict()["crossings"]) == ({"mean": None, "error": None}, [])


def test_two_sizes_allow_for_the_drift():
    found = mpi_pt.fss(*scaling_runs(0, (4, 8), **QUIET))
    assert 0.03 < found.tc.mean - TC < found.tc.error
    assert "two sizes" in found.warnings[0]


def test_phase_diagram():
    runs = [*scaling_runs(0, **QUIET), *scaling_runs(1, p=0.3, tc=1.25, **QUIET)]
    assert [each.tc.mean for each in mpi_pt.phase_diagram(runs)] == pytest.approx([1.25, TC], abs=0.08)
    with pytest.raises(mpi_pt.InputError, match="one model"):
        mpi_pt.fss(*runs)


@pytest.mark.parametrize("options", [["--smallest", "32"], ["--omega", "0", "1"], ["--omega", "nan", "1"]])
def test_bad_options_exit_2(ferromagnet, options):
    assert main(["fss", str(ferromagnet), *options]) == 2


def test_a_frozen_magnet_has_no_correlation_length_to_scale(tmp_path):
    config = {"model": {"lattice": "square", "size": [4, 6]}, "temperatures": [0.05, 0.1, 50], "output": str(tmp_path)}
    found = mpi_pt.fss(mpi_pt.run(config | {"steps": {"equilibrate": 300, "measure": 1000}}))
    assert not found.resolved
