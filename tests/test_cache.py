"""Ranks that start together on a cold, damaged, read-only or stale kernel cache all run, and run today's code."""

import json
import os
import shutil

import pytest
from launching import AS_A_USER, ROOT, SMALL, mpi_pt, python, write_config

PROBE = """
import sys
import numpy as np
from mpi_pt.kernels.structs import Struct, bind
from mpi_pt.callee import answer

class Nothing(Struct):
    unused: np.ndarray

def ask(_, __):
    return answer()

def main():
    sys.stdout.write(f"{bind(ask, Nothing(np.zeros(1)))(0)} ")
"""
CALLEE = "from mpi_pt.kernels.compiler import kernel\n@kernel\ndef answer(): return {}\n"


@pytest.mark.mpi
@pytest.mark.compiles
def test_a_run_on_a_cold_then_damaged_and_read_only_cache(undisturbed, tmp_path):
    config, cache = write_config(tmp_path, SMALL), tmp_path / "cache" / "mpi_pt"

    def run(output, **options):
        arguments = ("run", config, "--json", "--output", tmp_path / output)
        return mpi_pt(*arguments, ranks=2, env={"NUMBA_CACHE_DIR": str(cache.parent)}, **options).stdout

    assert run("cold") == undisturbed
    truncated, altered = sorted(cache.iterdir(), key=os.path.getsize)[:2]
    os.truncate(truncated, 100)
    altered.write_bytes(altered.read_bytes()[:-100] + bytes(100))
    cache.chmod(0o555)
    assert run("damaged", prefix=AS_A_USER) == undisturbed
    assert truncated.stat().st_size == 100


@pytest.mark.mpi
@pytest.mark.compiles
def test_an_edited_callee_is_compiled_again(tmp_path):
    package = shutil.copytree(ROOT / "mpi_pt", tmp_path / "mpi_pt")
    (package / "probe.py").write_text(PROBE)
    callee = package / "callee.py"
    callee.write_text(CALLEE.format(1))

    def answers(meanwhile="", ranks=None):
        script = f"import mpi_pt.probe\n{meanwhile}\nmpi_pt.probe.main()"
        env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return python("-c", script, ranks=ranks, cwd=tmp_path, env=env).stdout.split()

    assert answers() == ["1"] and len(list((tmp_path / "cache" / "mpi_pt").iterdir())) == 1
    # A job that was already running must not leave its old code under the new source's name.
    assert answers(f"open('mpi_pt/callee.py', 'w').write({json.dumps(CALLEE.format(22))})") == ["1"]
    assert answers(ranks=3) == ["22"] * 3
