"""Print the disorder averages of a run, with errors, over all shards in its folder."""

import argparse
import sys

from mpi_pt.analysis.results import load
from mpi_pt.cli.output import print_json, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the output folder of a run, finished or not")
    parser.add_argument(
        "--show",
        metavar="NAMES",
        help="observables for the table, such as energy,chi_sg, or all (default: a few that suit the model)",
    )
    parser.add_argument("--csv", metavar="FILE", help="also write every observable, a row per size and temperature")


def execute(args: argparse.Namespace) -> None:
    results = load(args.directory)
    if args.csv:
        results.to_csv(args.csv)
    if args.json:
        print_json(results.to_dict())
    else:
        names = args.show.lower().replace(",", " ").split() if args.show else None
        for result in results:
            show(result.table(list(result.observables) if names == ["all"] else names))
    for warning in results.warnings:
        print(f"warning: {warning}", file=sys.stderr)
