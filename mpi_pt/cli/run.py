"""Simulate a config, alone or under mpiexec. Repeating the command resumes, with any number of ranks."""

import argparse

from mpi_pt.cli.arguments import add_config, add_job, job_options
from mpi_pt.cli.main import is_first_rank


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_job(parser)


def execute(args: argparse.Namespace) -> None:
    from mpi_pt.studies.sampling import run

    results = run(args.config, overrides=args.overrides, output=args.output, **job_options(args))
    if args.json and is_first_rank():
        print(results.to_json())
