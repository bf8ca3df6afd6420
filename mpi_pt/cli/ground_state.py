"""Search for ground states: of a config's samples, or of instance files. Repeating the command resumes."""

import argparse
import re

from mpi_pt.cli.arguments import add_job, add_overrides, job_options
from mpi_pt.cli.output import print_json, show
from mpi_pt.config.model import CONVENTION_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse would take an energy like -2.1e7 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("sources", nargs="+", metavar="CONFIG|FILE", help="one YAML config, or instance files")
    parser.add_argument("--convention", metavar="C", help=f"the sign of instance files: {CONVENTION_HELP}")
    parser.add_argument("--seconds", metavar="S", help="search for at most this long, over all samples")
    parser.add_argument("--steps", metavar="N", help="give a sample at most this many steps, summed over its runs")
    parser.add_argument("--target", metavar="E", help="stop a sample at this total energy, or below")
    parser.add_argument("--export", action="store_true", help="write generated samples as instance files, with spins")
    add_overrides(parser)
    add_job(parser)


def execute(args: argparse.Namespace) -> None:
    from mpi_pt.studies.search.searching import ground_state

    names = ("convention", "seconds", "steps", "target", "export", "overrides", "output")
    found = ground_state(args.sources, **{name: getattr(args, name) for name in names}, **job_options(args))
    if args.json:
        print_json(found.to_dict())
    else:
        show(found.table())
