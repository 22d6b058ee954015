"""cssvm models vintages and alerts."""

from typing import Annotated

import typer

from service.cli.common import NameArgument, as_command_line, connect
from service.cli.figures import show_fairness
from service.cli.output import show_table
from service.core.formatting import format_money
from service.models.registry import Registry
from service.portfolio.monitoring.figures import current_figures
from service.portfolio.monitoring.months import monitor
from service.portfolio.monitoring.schemas import MonthFilters, Vintage


def vintages(
    name: NameArgument,
    version: Annotated[int | None, typer.Option(help="Left out, all versions' loans.")] = None,
) -> None:
    database = connect()
    filters = MonthFilters(version=version)
    found = monitor(as_command_line(database), Registry(database), name, filters)
    if not found.vintages:
        typer.echo(f"Version {version} has no loans." if version else f"{name} has no loans.")
        return
    rows = [_row(vintage.month, [vintage]) for vintage in found.vintages]
    rows.append(_row("all", found.vintages))
    show_table(["started in", "loans", "defaults", "expected by now"], rows)
    loss = format_money(found.book.expected_loss)
    typer.echo(f"Open loans: {found.book.open_loans:,}. Their expected loss is {loss}.")
    for alert in found.alerts:
        if alert.kind == "bad_rate":
            typer.echo(f"Alert: {alert.text}")
    for note in found.notes:
        typer.echo(note)


def _row(label: str, pooled: list[Vintage]) -> list[str]:
    return [
        label,
        f"{sum(vintage.loans for vintage in pooled):,}",
        f"{sum(vintage.defaults for vintage in pooled):,}",
        f"{sum(vintage.expected_defaults for vintage in pooled):,.1f}",
    ]


def alerts(name: NameArgument) -> None:
    database = connect()
    figures = current_figures(database, Registry(database), name)
    lines = [f"{alert.kind}\t{alert.text}" for alert in figures.alerts]
    typer.echo("\n".join(lines) or f"{name} has no alerts.")
    for tested in figures.fairness:
        show_fairness(tested.model_dump())
