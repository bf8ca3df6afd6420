"""Progress on standard error: a bar on a terminal, and a few plain lines in a batch log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Report = Callable[[float, float | None], None]  # the fraction done, and the seconds left
_FIRST_LINE_SECONDS, _LONGEST_SILENCE = 30.0, 1800.0


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"


@contextmanager
def progress(title: str) -> Iterator[Report]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
        with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, left: bar.update(task, completed=done, description=_time_left(left), refresh=True)
        return
    started, due = time.monotonic(), _FIRST_LINE_SECONDS

    def print_line(done: float, left: float | None) -> None:
        nonlocal due
        if (elapsed := time.monotonic() - started) >= due:
            due = elapsed + min(elapsed, _LONGEST_SILENCE)
            print(f"{title}: {done:.0%} {_time_left(left)}", file=sys.stderr, flush=True)

    yield print_line
