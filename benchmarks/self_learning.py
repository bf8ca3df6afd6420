"""What self-learning costs and gains at L = 64 and Tc, on one core: python benchmarks/self_learning.py"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import tempfile

from moves import fastest_steps, seconds_per_spin

import mpi_pt
from mpi_pt.analysis.tables import Table, with_error

SQUARE = {"lattice": "square", "size": 64}
CRITICAL = {"model": SQUARE | {"plaquette": 0.2}, "temperatures": [2.493], "runs": 1}
RANDOM_SITES = [{"kind": "metropolis", "order": "random"}]
# By label: the moves, the chains that measure τ, their steps, and the steps between measurements.
PROTOCOLS = {
    "self-learning, one shell": (["self_learning"], 2, 60_000, 1),
    "8 sweeps + self-learning": ([{"kind": "metropolis", "sweeps": 8}, "self_learning"], 2, 20_000, 1),
    "random-site Metropolis": (RANDOM_SITES, 16, 1_000_000, 20),
    "vector Metropolis": (["metropolis"], 16, 300_000, 10),
}


def cluster_costs():
    wolff = {"model": SQUARE, "temperatures": [2.269], "runs": 1, "moves": ["wolff"]}
    variants = {
        f"self-learning, method {method}, shells {shells}": CRITICAL
        | {"moves": ["metropolis", {"kind": "self_learning", "method": method, "shells": shells, "clusters": 32}]}
        for method, shells in [(2, 1), (2, 3), (1, 3)]
    }
    plain = seconds_per_spin(wolff | {"moves": ["metropolis", {"kind": "wolff", "clusters": 32}]}, 200)
    costs = {"Wolff, K = 0": plain} | {label: seconds_per_spin(settings, 200) for label, settings in variants.items()}
    rows = [[label, f"{1e9 * cost:.1f}", f"{cost / plain:.2f}"] for label, cost in costs.items()]
    return Table("A cluster, per spin", ["move", "ns", "against Wolff"], rows)


def decorrelation():
    """τ in steps comes from many chains, and the time of a step from as many as the row says."""
    protocols = [
        {"label": label, "moves": moves, "runs": runs}
        | {"steps": {"equilibrate": steps // 20, "measure": steps, "measure_every": every}}
        for label, (moves, runs, steps, every) in PROTOCOLS.items()
    ]
    with tempfile.TemporaryDirectory() as output:
        settings = CRITICAL | {"compare": {"budget": "steps", "protocols": protocols}}
        found = mpi_pt.compare(settings, output=output, quiet=True)[SQUARE["size"]]
    rows, first = [], None
    for label, chains in [*((label, 1) for label in PROTOCOLS), ("vector Metropolis", 16)]:
        step = fastest_steps(CRITICAL | {"moves": PROTOCOLS[label][0], "runs": chains}, 4000)[0] / 4000 / chains
        times = [found[label].autocorrelation[name].steps for name in ("abs_m", "energy")]
        times = [(1e3 * step * tau.mean[0], 1e3 * step * tau.error[0]) for tau in times]
        first = first or times
        ratios = [f"{ours[0] / base[0]:.2f}" for ours, base in zip(times, first, strict=True)]
        rows.append([label, str(chains), f"{1e6 * step:.1f}", *(with_error(*each) for each in times), *ratios])
    headers = ["moves", "chains", "µs a step", "τ(|m|), ms", "τ(e), ms", "ratio, |m|", "ratio, e"]
    return Table("CPU time to decorrelate, for each chain", headers, rows)


if __name__ == "__main__":
    print(cluster_costs().text(), decorrelation().text(), sep="\n\n")
