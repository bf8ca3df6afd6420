"""A real run in format 1 is still read, resumed and finished. Running this file stores the run anew."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import mpi_pt
from mpi_pt.storage.folder import Folder

ARCHIVE = Path(__file__).with_name("stored_run.tar.xz")
CONFIG = {
    "model": {"lattice": "square", "size": 4, "couplings": "bimodal"},
    "samples": 64,
    "kernel": "bits",
    "temperatures": [1.0, 1.5, 2.0],
    "steps": {"equilibrate": 16, "measure": 32, "measure_every": 4},
    "record": {"time_bins": 2, "histogram_bins": 4},
}
EXTENDED = CONFIG | {"samples": 70}


def assert_same_averages(results, path):
    """Not to the last digit: sums may be ordered differently on another processor."""
    (stored,) = json.loads(path.read_text())["results"]
    assert results.complete and results[4].samples == stored["samples"]
    for name in ("energy", "m2", "q2", "link_overlap"):
        np.testing.assert_allclose(results[4].observables[name].mean, stored["observables"][name]["mean"], rtol=1e-6)


def test_the_stored_run_is_read_and_finished(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    assert_same_averages(mpi_pt.load(tmp_path / "results.h5"), tmp_path / "first.json")
    assert sorted((entry.step, entry.measured) for entry in Folder(tmp_path).index().values()) == [(2, 0), (48, 32)]
    assert mpi_pt.load(tmp_path).missing[4].tolist() == list(range(64, 70))
    assert_same_averages(mpi_pt.run(EXTENDED, output=tmp_path, quiet=True), tmp_path / "extended.json")


def store_run():
    """64 finished samples, then a checkpoint of the next batch, and the analyses of undisturbed runs."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "run"
        first = mpi_pt.run(CONFIG, output=output).to_json()
        with suppress(mpi_pt.Stopped):
            mpi_pt.run(EXTENDED, output=output, walltime=0)
        (output / "first.json").write_text(first)
        (output / "extended.json").write_text(mpi_pt.run(EXTENDED, output=Path(scratch) / "whole").to_json())
        shutil.make_archive(str(ARCHIVE).removesuffix(".tar.xz"), "xztar", output)


if __name__ == "__main__":
    store_run()
