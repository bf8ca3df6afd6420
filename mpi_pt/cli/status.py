"""Show how far a live or stopped run or search has come, shard by shard, without disturbing it."""

import argparse
from datetime import timedelta

from mpi_pt.analysis.tables import Table
from mpi_pt.cli.output import print_json, show
from mpi_pt.storage.status import status

_GAPS_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the output folder of a run or a search")


def _gaps(ranges: list[tuple[int, int]]) -> str:
    shown = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in ranges[:_GAPS_SHOWN])
    return shown + ", ..." * (len(ranges) > _GAPS_SHOWN)


def execute(args: argparse.Namespace) -> None:
    found = status(args.directory)
    if args.json:
        print_json(found.to_dict())
        return
    shards = [
        (
            f"{shard.index}/{shard.count}",
            shard.state,
            "?" if shard.fraction is None else f"{shard.fraction:.0%}",
            "" if shard.seconds_left is None else str(timedelta(seconds=round(shard.seconds_left))),
        )
        for shard in found.shards
    ]
    show(Table("Shards", ("shard", "state", "done", "time left"), shards))
    sizes = [(str(size.size), f"{size.finished} of {size.samples}", _gaps(size.missing)) for size in found.sizes]
    notes = [f"There is also a search, which is not shown here: {path}" for path in found.searches]
    if found.complete:
        notes.insert(0, "complete" if found.collected else "finished; repeat the command to collect the results")
    if not sizes:
        notes.append("The samples are listed here once the search has been started, or repeated, with this release.")
    show(Table("Samples", ("size", "finished", "missing"), sizes, notes))
