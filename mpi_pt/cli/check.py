"""Validate a config, and print its plan: the kernel chosen, memory, disk, and the time that a brief trial predicts."""

import argparse
from dataclasses import asdict
from datetime import timedelta

from rich.filesize import decimal

from mpi_pt.analysis.tables import Table
from mpi_pt.cli.arguments import add_config, add_team
from mpi_pt.cli.output import print_json, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--ranks", type=int, metavar="N", help="estimate for N ranks (default: those of this job)")
    add_team(parser)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 or seconds > 1e12 else str(timedelta(seconds=round(seconds)))


def execute(args: argparse.Namespace) -> None:
    from mpi_pt.studies.checking import check

    found = check(
        args.config,
        overrides=args.overrides,
        output=args.output,
        ranks=args.ranks,
        ranks_per_ladder=args.ranks_per_ladder,
    )
    if args.json:
        print_json(asdict(found))
        return
    columns = {
        "size": lambda size: size.size,
        "spins": lambda size: size.spins,
        "temperatures": lambda size: (
            f"{len(size.temperatures)} in [{size.temperatures[0]:.4g}, {size.temperatures[-1]:.4g}]"
        ),
        "kernel": lambda size: size.kernel,
        "noise": lambda size: size.noise,
        "batches": lambda size: size.batches,
        "ranks/ladder": lambda size: size.ranks_per_ladder,
        "ps/attempt": lambda size: f"{size.picoseconds_per_attempt:.0f}",
        "core time": lambda size: _duration(size.core_seconds),
        "memory/rank": lambda size: decimal(size.memory_bytes),
        "disk": lambda size: decimal(size.disk_bytes),
    }
    notes = [
        f"estimated time on {found.ranks} rank{'s' * (found.ranks > 1)}: {_duration(found.seconds)}",
        f"shard counts that keep the vectors full and the shards even: {', '.join(map(str, found.shard_counts))}",
        *found.notes,
    ]
    rows = [[str(cell(size)) for cell in columns.values()] for size in found.sizes]
    show(Table(f"The config is valid. Output: {found.output}", list(columns), rows, notes))
