"""A scorecard's table as text."""

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from service.models.evidence import PointsTable


def show_points(table: PointsTable) -> None:
    typer.echo(f"Base points: {table['base_points']:.1f}")
    for term in table["terms"]:
        rows, *columns = ([cell["label"] for cell in cells] for cells in term["cells"])
        shown = Table(box=None)
        shown.add_column(Text(" \\ ".join(term["features"])), overflow="fold")
        for label in columns[0] if columns else ["points"]:
            shown.add_column(Text(label), justify="right", overflow="fold")
        for label, points in zip(rows, term["points"], strict=True):
            cells = points if isinstance(points, list) else [points]
            shown.add_row(Text(label), *(f"{each:.1f}" for each in cells))
        Console().print("", shown)
    typer.echo(f"\n{table['note']}")
