"""Whole runs against the fastest packages on PyPI, timed side by side. Needs the extra [peers] and an idle machine.

python benchmarks/speed.py [goals] [parallel] [moves] [cliffs] [commands]    (by default, the first three)
"""

import json
import os
import sys

import peers
from timing import (
    OUTPUT,
    SCRATCH,
    attempts_per_step,
    command,
    config_file,
    run_seconds,
    seconds_per_attempt,
    with_steps,
)

from mpi_pt import write_instance
from mpi_pt.analysis.tables import Table

LONG = 12_000  # steps, of which 10,000 are measured, so that a glass gets shared noise by default
FERRO = {"model": {"lattice": "square", "size": 50}, "temperatures": peers.FERRO_LADDER.tolist()}


def glass(size, samples=1, **model):
    model = {"lattice": "cubic", "size": size, "couplings": "bimodal"} | model
    return {"model": model, "samples": samples, "temperatures": peers.GLASS_LADDER.tolist()}


def instance(size):
    write_instance(peers.cubic_sample(size, "gaussian"), SCRATCH / "instance.txt")
    return glass(size) | {"model": {"file": str(SCRATCH / "instance.txt"), "convention": "physics"}}


def ladder(count):
    return {"temperatures": {"method": "geometric", "min": 0.8, "max": 1.6, "count": count}}


def goals():
    independent, gaussian = {"noise": "independent"}, {"couplings": "gaussian"}
    one_replica = glass(64) | {"runs": 1, "temperatures": [1.1, 1.11]}
    workloads = [
        ("Glass, L = 8, 512 samples", glass(8, 512), LONG, (peers.peapods, 8), 700),
        ("Glass, L = 16, 512 samples", glass(16, 512), LONG, (peers.peapods, 16), 700),
        ("Glass, L = 8, 64 samples", glass(8, 64), 8 * LONG, (peers.peapods, 8), 200),
        ("Glass, L = 8, 512 samples, independent", glass(8, 512) | independent, 5000, (peers.peapods, 8), 200),
        ("Glass, L = 16, 512 samples, independent", glass(16, 512) | independent, 1200, (peers.peapods, 16), 150),
        ("Glass, L = 8, one sample", glass(8), 300_000, (peers.dwave, 8), 25),
        ("Glass, L = 16, one sample", glass(16), 40_000, (peers.dwave, 16), 25),
        ("Gaussian, L = 8, one sample", glass(8, **gaussian), 300_000, (peers.dwave, 8, "gaussian"), 25),
        ("Gaussian, L = 8, 64 samples", glass(8, 64, **gaussian), 5000, (peers.dwave, 8, "gaussian"), 25),
        ("Instance file, 512 spins", instance(8), 300_000, (peers.dwave, 8, "gaussian"), 25),
        ("Ferro, 200 runs", FERRO | {"runs": 200}, 6000, (peers.mcising,), 80),
        ("Ferro, one run", FERRO | {"runs": 1}, 150_000, (peers.mcising,), 12),
        ("One replica per rank, L = 64", one_replica, LONG, (peers.dwave, 64), 10),
    ]
    rows = []
    for name, settings, steps, (peer, *arguments), goal in workloads:
        ranks = 2 if settings is one_replica else 1
        ours, plan = seconds_per_attempt(settings, steps, ranks=ranks, arguments=["--ranks-per-ladder", ranks])
        ours, theirs = ours * ranks, peer(*arguments)
        cells = [f"{1e12 * ours:.1f}", peer.__name__, f"{1e9 * theirs:.1f}", f"{theirs / ours:.0f}", str(goal)]
        rows.append([name, f"{plan.kernel}{', shared' * (plan.noise == 'shared')}", *cells])
    return Table(
        "One core, per attempted flip", ["workload", "kernel", "ps", "peer", "peer's ns", "ratio", "goal"], rows
    )


def parallel():
    rows = []
    for name, settings, steps, goal in [
        ("Over samples: glass, L = 8, 1,024 samples", glass(8, 1024), LONG, 1.9),
        ("Over one ladder: glass, L = 32", glass(32), 6000, 1.7),
    ]:
        one, two = (seconds_per_attempt(settings, steps, ranks=ranks)[0] for ranks in (1, 2))
        rows.append([name, f"{one / two:.2f}", str(goal)])
    tiny = with_steps(glass(8, 64) | {"noise": "shared"}, 12)
    warm = run_seconds(tiny, repeats=3)
    cold, _ = command(
        "run", config_file(tiny), "--output", SCRATCH / "cold", env=os.environ | {"NUMBA_CACHE_DIR": str(SCRATCH)}
    )
    rows += [["Start-up, warm cache (s)", f"{warm:.2f}", "1.5"], ["Start-up, cold cache (s)", f"{cold:.1f}", "30"]]
    return Table("Two ranks against one, and start-up", ["workload", "measured", "goal"], rows)


def moves():
    import moves

    return moves.table()


def cliffs():
    """Shapes that nothing was tuned for. All are glasses, which mcising cannot run."""
    best_peer, shared = min(peers.dwave(8), peers.peapods(8)), {"noise": "shared"}
    workloads = {
        "One large replica, L = 48": glass(48) | {"runs": 1, "temperatures": [1.1]},
        "64 samples": glass(8, 64) | shared,
        "600 samples": glass(8, 600) | shared,
        "19 temperatures": glass(8, 128) | shared | ladder(19),
        "33 temperatures": glass(8, 128) | shared | ladder(33),
        "L = 4": glass(4, 128) | shared,
        "L = 9": glass(9, 128) | shared,
        "L = 32": glass(32, 128) | shared,
        "Open boundaries": glass(8, 128, boundary="open") | shared,
        "Anisotropic p": glass(8, 128, couplings={"p": {"xy": 0.5, "z": 0}}) | shared,
        "2D, L = 24": glass(24, 128, lattice="square") | shared,
        "4D, L = 5": glass(5, 128, lattice="hypercubic4") | shared,
        "Heat bath": glass(8, 128) | shared | {"moves": ["heat_bath"]},
        "One sample, L = 7, 19 temperatures": glass(7) | ladder(19),
        "One sample, L = 33": glass(33),
        "Gaussian in a field, L = 6, 100 samples": glass(6, 100, couplings="gaussian", field=0.1),
        "Instance file, 1,000 spins": instance(10),
    }
    rows = []
    for name, settings in workloads.items():
        steps = max(120, int((4e10 if "noise" in settings else 3e9) / attempts_per_step(settings)))
        run_seconds(with_steps(settings, 12))  # compiles
        ways = [("command", 1), ("python", 1), ("command", 2)]
        costs = [seconds_per_attempt(settings, steps, interface, ranks, repeats=1)[0] for interface, ranks in ways]
        rows.append([name, *(f"{1e12 * cost:.0f}" for cost in costs), f"{best_peer / max(costs):.0f}"])
    return Table("ps per attempted flip", ["workload", "command", "Python", "two ranks", "worst ratio"], rows)


def commands():
    """Each command on a small input and on one ten times larger, start-up included."""
    columns = []
    for scale in (1, 10):
        settings = with_steps(
            glass([4, 6, 8], 256 * scale) | {"temperatures": {"min": 1.0, "max": 1.8, "count": 12}}, LONG
        )
        checked, plan = command("check", config_file(settings), "--json", "--output", SCRATCH / "unused")
        times = {"check": checked, "run": run_seconds(settings), "run, as check predicts": json.loads(plan)["seconds"]}
        times |= {name: command(name, OUTPUT)[0] for name in ("status", "analyze", "fss", "report")}
        size, cae = round(16 * scale**0.5), {"method": "cae", "min": 2.0, "max": 2.6, "acceptance": 0.5}
        plaquette = {"model": {"lattice": "square", "size": size, "plaquette": 0.2}, "temperatures": [2.493]}
        for name, other in {
            "tune": {"model": {"lattice": "square", "size": size}, "temperatures": cae},
            "ground-state": {"model": glass(6)["model"], "samples": 256 * scale},
            "learn": plaquette,
        }.items():
            times[name] = min(
                command(name, config_file(other), "--output", SCRATCH / f"{name}{scale}{k}")[0] for k in "ab"
            )
        columns.append(times)
    rows = [[name, *(f"{times[name]:.2f}" for times in columns)] for name in columns[0]]
    return Table("Seconds", ["command", "small", "ten times larger"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (goals, parallel, moves, cliffs, commands)}
    for name in sys.argv[1:] or list(tables)[:3]:
        print(tables[name]().text(), end="\n\n", flush=True)
