"""Tables and progress bars. They need Rich, which the small commands do not load."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich import progress as bars
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from service.core.iteration import Progress

# Where standard error is a log, a line is written so often.
LINE_SECONDS = 5.0
# In a pipe or a file, a table's rows are not wrapped.
UNLIMITED_WIDTH = 100_000


def show_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_columns: Collection[int] = (0,),
    indent: int = 2,
) -> None:
    """Print a table. The `text_columns` are aligned left, and the others, of figures, right."""
    table = Table(box=None, pad_edge=False)
    # As Text, or Rich would take brackets in the data for its own markup.
    for place, title in enumerate(header):
        is_text = place in text_columns
        table.add_column(Text(title), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        # Rich would break the row at a tab.
        table.add_row(*(Text(cell.expandtabs()) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = UNLIMITED_WIDTH
    _keep_names_whole(table, console)
    console.print(Padding.indent(table, indent))


def _keep_names_whole(table: Table, console: Console) -> None:
    """Rich narrows the widest columns alike, which would break the names in the first one."""
    names = table.columns[0]
    longest_word = max((console.measure(cell).minimum for cell in names.cells), default=0)
    unlimited = console.options.update_width(UNLIMITED_WIDTH)
    is_too_wide = console.measure(table, options=unlimited).maximum > console.width
    if is_too_wide and console.width / 5 < longest_word <= console.width / 2:
        names.width = longest_word


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Show on standard error how far a long command has come."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _LoggedProgress()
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


class _LoggedProgress:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now - self._last >= LINE_SECONDS:
            self._last = now
            typer.echo(_worded(stage, done, total), err=True)


def _worded(stage: str, done: int, total: int | None) -> str:
    if total:
        return f"{stage}: {done:,} of {total:,}"
    return f"{stage}: {done:,}" if done else stage
