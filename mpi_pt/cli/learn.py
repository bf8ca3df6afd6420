"""Fit the effective Hamiltonian of self-learning Monte Carlo, and measure how often its clusters are accepted."""

import argparse

from mpi_pt.cli.arguments import add_config, add_limits, add_team, job_options
from mpi_pt.cli.output import print_json, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_team(parser)
    add_limits(parser)


def execute(args: argparse.Namespace) -> None:
    from mpi_pt.studies.learning import learn

    learning = learn(args.config, overrides=args.overrides, output=args.output, **job_options(args))
    if args.json:
        print_json(learning.to_dict())
    else:
        show(learning.table())
