"""Tables on standard output, and progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import rich.box
import rich.console
import rich.progress
import rich.table

from hindsight_experiments.hosts import is_leader
from hindsight_experiments.report import Report

# Names come from users, so brackets and colons in them must stay text.
_console = partial(rich.console.Console, markup=False, emoji=False, highlight=False)
_WIDTH_OF_A_FILE = 120


def show(report: Report, as_json: bool) -> None:
    if as_json:
        print(report.to_json())
        return
    # A file or an old console may lack a symbol such as ‖.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print_tables(report)


def print_tables(report: Report) -> None:
    console = _console()
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    for title, header, rows in report.tables:
        # Folding, unlike rich's default, never cuts digits off a number.
        columns = (rich.table.Column(name, overflow="fold") for name in header)
        table = rich.table.Table(
            *columns,
            title=title,
            title_justify="left",
            box=rich.box.SIMPLE_HEAD,
            padding=(0, 1, 0, 0),
        )
        for row in rows:
            table.add_row(*row)
        console.print(table)
    for note in report.notes:
        console.print(note, soft_wrap=True)


@contextmanager
def progress_bar(total: int, unit: str, shown: bool) -> Iterator[Callable[[int], None]]:
    """Shows that the program is compiling, until the function is first given the amount done."""
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TimeRemainingColumn(),
        console=_console(stderr=True),
        refresh_per_second=2,
        disable=not shown,
    ) as progress:
        task = progress.add_task("compiling", total=total)
        yield lambda done: progress.update(task, completed=done, description=unit)


def say(text: str) -> None:
    if is_leader():
        print(text, file=sys.stderr, flush=True)
