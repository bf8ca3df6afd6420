"""Find the temperature ladder of each size, and print it with predicted and measured swap rates."""

import argparse
from dataclasses import asdict

from mpi_pt.analysis.tables import Table
from mpi_pt.cli.arguments import add_config, add_team
from mpi_pt.cli.output import print_json, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_team(parser)
    parser.add_argument("--quiet", action="store_true", help="print no progress")


def execute(args: argparse.Namespace) -> None:
    from mpi_pt.studies.tuning import tune

    options = {"output": args.output, "ranks_per_ladder": args.ranks_per_ladder, "quiet": args.quiet}
    ladders = tune(args.config, overrides=args.overrides, **options)
    if args.json:
        print_json({"results": [asdict(ladder) for ladder in ladders]})
        return
    for ladder in ladders:
        rates = zip(ladder.temperatures, ladder.predicted_swap_rate, ladder.swap_rate, strict=False)
        rows = [[str(temperature), f"{predicted:.3f}", f"{measured:.3f}"] for temperature, predicted, measured in rates]
        rows.append([str(ladder.temperatures[-1]), "", ""])
        title = f"Size {ladder.size}: swap rates with the next temperature"
        show(Table(title, ["T", "predicted", "measured"], rows, [f"temperatures: {list(ladder.temperatures)}"]))
