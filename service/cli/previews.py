"""Printing a dry run."""

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from service.core.formatting import quote
from service.data.schemas import Preview


def show_preview(preview: Preview) -> None:
    if preview.file:
        form = preview.file.model_dump(exclude_none=True)
        typer.echo(", ".join(f"{key.replace('_', ' ')} {value}" for key, value in form.items()))
    table = Table(box=None, pad_edge=False)
    for title in ("Column", "Role", "Read as", "Missing", "Examples"):
        table.add_column(title, overflow="fold", justify="right" if title == "Missing" else "left")
    for each in preview.columns:
        kind = ", ".join(filter(None, [each.type, each.notation]))
        missing = "" if each.missing is None else f"{each.missing:,}"
        examples = "; ".join(example.worded for example in each.examples)
        # As Text, or Rich would take brackets in the file for its own markup.
        table.add_row(*map(Text, (quote(each.name), each.role, kind, missing, examples)))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    outcomes = ", ".join(f"{count:,} {name}" for name, count in preview.outcomes.items())
    replacing = f", replacing {preview.replaced:,}" if preview.replaced else ""
    typer.echo(f"Would store {preview.rows:,} applications ({outcomes}){replacing}; stored none.")
