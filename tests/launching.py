"""Runs the product as users do: the command, alone or under the mpiexec of this environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    # Keep both MPIs on this machine's loopback, and let Open MPI run as root on few cores.
    "HYDRA_IFACE": "lo",
    "FI_TCP_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "PRTE_MCA_prte_if_include": "lo",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def python_command(*arguments, ranks=None):
    return [*([MPIEXEC, "-n", str(ranks)] if ranks else []), sys.executable, *map(str, arguments)]


def python(*arguments, ranks=None, status=0, env=None, **options):
    command, environment = python_command(*arguments, ranks=ranks), ENVIRONMENT | (env or {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500, **options)
    assert status is None or done.returncode == status, (done.returncode, done.stderr)
    return done


def mpi_pt(*arguments, **options):
    return python("-m", "mpi_pt", *arguments, **options)


def write_config(directory, settings):
    """Its output is the folder `out` beside it."""
    path = Path(directory) / "config.yaml"
    path.write_text(yaml.safe_dump(settings | {"output": str(Path(directory) / "out")}))
    return path


def run_many(calls, ranks):
    """Many calls of mpi_pt.run, each a dict of keywords, in one launch. Those that are stopped stay so."""
    script = (
        "import contextlib, json, sys, mpi_pt\n"
        "for call in json.loads(sys.argv[1]):\n"
        "    with contextlib.suppress(mpi_pt.Stopped):\n"
        "        mpi_pt.run(**call, quiet=True)"
    )
    python("-c", script, json.dumps(calls, default=str), ranks=ranks)
