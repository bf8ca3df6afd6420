"""Standard output: tables for people, or one strict JSON document."""

import json
from typing import Any

from mpi_pt.analysis.tables import Table, plain
from mpi_pt.cli.main import is_first_rank


def print_json(document: Any) -> None:
    if is_first_rank():
        print(json.dumps(plain(document), allow_nan=False))


def show(table: Table) -> None:
    if not is_first_rank():
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid

    grid = Grid(*table.headers, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in grid.columns:
        column.justify = "right"
    for row in table.rows:
        grid.add_row(*row)
    # Wide enough that no digit is ever cut off, and with users' text left as it is.
    console = Console(markup=False, highlight=False, emoji=False, width=10_000)
    console.print(table.title, style="bold")
    console.print(grid)
    print(*table.notes, sep="\n", end="\n\n" if table.notes else "\n")
