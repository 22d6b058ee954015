"""Showing on standard error how far a long command has come."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich import progress as bars
from rich.console import Console

from service.core.iteration import Progress

# Where standard error is a log, a line is written so often.
LINE_SECONDS = 5.0


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    # Standard output may be the command's result, so it is left alone.
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            text = _worded(stage, done, total)
            bar.update(
                task, description=text, completed=done if total else 0, total=(total or 0) + 1
            )

        yield show


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if (now := time.monotonic()) - self._last >= LINE_SECONDS:
            self._last = now
            typer.echo(_worded(stage, done, total), err=True)


def _worded(stage: str, done: int, total: int | None) -> str:
    if total:
        return f"{stage}: {done:,} of {total:,}"
    return f"{stage}: {done:,}" if done else stage
