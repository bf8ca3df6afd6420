"""The arguments that several commands share."""

import argparse
from dataclasses import fields
from typing import Any


def add_config(parser: argparse.ArgumentParser, name: str = "CONFIG", description: str = "a YAML config") -> None:
    parser.add_argument("config", metavar=name, help=description)
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="overrides",
        metavar="KEY=VALUE",
        help="override an option, as in --set steps.measure=1e5; may be repeated",
    )
    parser.add_argument("--output", metavar="DIR", help="the output folder, in place of the config's")


def add_team(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ranks-per-ladder", type=int, metavar="K", help="ranks that share a ladder's replicas (default: automatic)"
    )


def add_job(parser: argparse.ArgumentParser) -> None:
    add_team(parser)
    parser.add_argument(
        "--shard", metavar="I/N", help="do share I of N, with I from 0 (default: from SLURM's array variables, or all)"
    )
    add_limits(parser)


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--walltime", metavar="TIME", help="save and exit with status 75 within this time, such as 4h")
    parser.add_argument("--checkpoint-every", metavar="TIME", help="time between checkpoints (default: 15min)")
    parser.add_argument("--quiet", action="store_true", help="print no progress")


def job_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as keywords for the public function."""
    from mpi_pt.studies.launch import JobOptions

    given = {option.name: getattr(args, option.name, None) for option in fields(JobOptions)}
    return {name: value for name, value in given.items() if value is not None}
