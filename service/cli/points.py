"""A scorecard's table as text."""

import sys

import numpy as np
import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from service.models.evidence import PointsTable


def show_points(table: PointsTable) -> None:
    typer.echo(f"Base points: {table['base_points']:.1f}")
    for term in table["terms"]:
        rows, *columns = ([cell["label"] for cell in cells] for cells in term["cells"])
        headings = columns[0] if columns else ["points"]
        points = np.reshape(term["points"], (len(rows), -1))
        if "with_pairs" in term:
            headings.append("with its pairs, on average")
            points = np.column_stack([points, term["with_pairs"]])
        shown = Table(
            Column(Text(" \\ ".join(term["features"])), max_width=70, overflow="fold"), box=None
        )
        for heading in headings:
            shown.add_column(Text(heading), justify="right", max_width=30, overflow="fold")
        for label, cells in zip(rows, points, strict=True):
            shown.add_row(Text(label), *(f"{each:z.1f}" for each in cells))
        Console(width=None if sys.stdout.isatty() else 400).print("", shown)
    typer.echo(f"\n{table['note']}")
