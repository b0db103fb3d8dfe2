"""Show the step of the set-up that is under way, with a bar when its size is known."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn


class ProgressReport(Protocol):
    def __call__(self, done: int, total: int) -> None: ...


@contextmanager
def step(console: Console, title: str) -> Iterator[ProgressReport]:
    """Print `title`, and under it a bar that pulses until bytes are reported."""
    console.print(title, markup=False, emoji=False, highlight=False)
    with Progress(
        BarColumn(), console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(title, total=None)
        sized = (*progress.columns, DownloadColumn(), TimeRemainingColumn())

        def report(done: int, total: int) -> None:
            progress.columns = sized
            progress.update(task, completed=done, total=total)

        yield report
