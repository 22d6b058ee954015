"""cssvm models."""

import json
from functools import partial
from typing import Annotated

import typer

from service.cli.common import (
    Accept,
    AcceptWarnings,
    NameArgument,
    Reason,
    VersionArgument,
    as_command_line,
    as_key_holder,
    connect,
    utf8_output,
    warn,
)
from service.cli.comparisons import backtest, challenger
from service.cli.figures import (
    headline_figures,
    served_approval_rate,
    show_cutoffs,
    show_fairness,
    show_points,
)
from service.cli.outcomes import report_outcomes, withdraw_outcome
from service.cli.output import figure, show_table
from service.cli.privacy import retire
from service.cli.train import revise
from service.cli.vintages import vintages
from service.console.rendering import setting
from service.console.report import validation_report
from service.core.callers import Scope
from service.core.fields import MAX_INTEGER
from service.models import approval, versions
from service.models.blockers import blocked_versions
from service.models.exports.export import DIALECT_HELP, ExportFormat, SqlDialect, export_scorecard
from service.models.registry import Registry
from service.models.schemas import ActivationRequest, ModelSummary, VersionSummary
from service.platform.db.paging import every
from service.portfolio.monitoring.figures import current_figures
from service.training.changes import VersionChanges, list_changes
from service.training.table_changes import TableChanges

TERM_CHANGES = {
    "added": "added",
    "removed": "removed",
    "cells": "new knots or groups",
    "points": "new points",
}

app = typer.Typer(
    help="List, revise, compare and export versions, and choose those that decide.",
    no_args_is_help=True,
)


@app.command("list")
def list_models() -> None:
    """Show every version with its approvals, bad rate, profit and Gini."""
    with connect().read() as connection:
        for model in every(partial(versions.list_models, connection)):
            blocked = blocked_versions(connection, model.name)
            for version in model.versions:
                cells = [
                    model.name,
                    str(version.version),
                    f"{version.created_at:%Y-%m-%d}",
                    *_figures(version),
                    *_states(model, version, blocked.get(version.version, [])),
                ]
                if version.erased_rows:
                    cells.append(f"{version.erased_rows:,} of its loans erased")
                typer.echo("\t".join(cells))


def _figures(version: VersionSummary) -> list[str]:
    shown = headline_figures(version.metrics)
    served = served_approval_rate(version.metrics)
    if served is not None:
        shown["approval_rate"] += f" ({figure(served)} as served)"
    shown["savings"] = figure(version.metrics["savings"])
    return [f"{name} {text}" for name, text in shown.items()]


def _states(model: ModelSummary, version: VersionSummary, blockers: list[str]) -> list[str]:
    if version.retired:
        return ["retired"]
    states = []
    if model.challenger and model.challenger.version == version.version:
        states.append(f"challenger {model.challenger.share:g}")
    elif version.version == model.active_version:
        states.append("live")
    if blockers:
        states.append(f"blocked by {', '.join(blockers)}")
    return states


@app.command()
def activate(
    name: NameArgument,
    version: VersionArgument,
    reason: Reason = None,
    accept_warnings: AcceptWarnings = False,
    accept: Accept = None,
) -> None:
    """Make a version live, and show what that changed. To roll back, activate an earlier one."""
    request = ActivationRequest(reason=reason, accept_warnings=accept_warnings, accept=accept or [])
    context = as_key_holder(connect(), Scope.APPROVE)
    with context.database.write() as connection:
        was_live = versions.find_model(connection, name, lock=True).active_version
        activation = approval.activate(context, connection, name, version, request)
    typer.echo(f"Version {version} of {name} is live.")
    if was_live not in (None, version):
        with context.database.read() as connection:
            _show_changes(list_changes(connection, name, version, was_live))
    warn(activation.notices)


def changes(
    name: NameArgument,
    version: VersionArgument,
    against: Annotated[
        int | None, typer.Option(min=1, max=MAX_INTEGER, help="Left out, the live version.")
    ] = None,
) -> None:
    """Show what would change if a version took the place of another."""
    with connect().snapshot() as connection:
        found = list_changes(connection, name, version, against)
    _show_changes(found)
    if found.table:
        _show_table_changes(found.table, found.against, found.version)


def _show_table_changes(table: TableChanges, against: int, version: int) -> None:
    """The terms that differ. A pair has too many cells to compare by eye, and gets one line."""
    base = table.base_points
    typer.echo(f"\nBase points: {base.before:.1f}, and then {base.after:.1f}")
    for term in table.terms:
        if term.change == "same":
            continue
        typer.echo(f"\n{' and '.join(term.features)}: {TERM_CHANGES[term.change]}")
        if len(term.features) == 1:
            rows = [
                [*cell.labels, _points(cell.before), _points(cell.after)] for cell in term.cells
            ]
            show_table(["", f"version {against}", f"version {version}"], rows)


def _points(points: float | None) -> str:
    return "none" if points is None else f"{points:z.1f}"


def _show_changes(found: VersionChanges) -> None:
    if found.version == found.against:
        typer.echo(f"Name a version other than {found.version} with --against.")
        return
    if not found.changes:
        typer.echo(f"Versions {found.against} and {found.version} do not differ.")
        return
    fit = "the same fitted model" if found.same_fit else "different fitted models"
    if found.same_fit and not found.same_probabilities:
        fit += ", at different levels of risk"
    typer.echo(f"Versions {found.against} and {found.version} have {fit}.")
    rows = [
        [
            change.label,
            setting(change.before, change.is_share),
            setting(change.after, change.is_share),
        ]
        for change in found.changes
    ]
    header = ["", f"version {found.against}", f"version {found.version}"]
    show_table(header, rows, text_columns=range(len(header)))


def alerts(name: NameArgument) -> None:
    """Show a model's alerts, and its rates by protected group."""
    database = connect()
    figures = current_figures(database, Registry(database), name)
    lines = [f"{alert.kind}\t{alert.text}" for alert in figures.alerts]
    typer.echo("\n".join(lines) or f"{name} has no alerts.")
    for tested in figures.fairness:
        show_fairness(tested.model_dump())


for command in (
    revise,
    changes,
    backtest,
    challenger,
    retire,
    alerts,
    vintages,
    report_outcomes,
    withdraw_outcome,
):
    app.command()(command)


@app.command()
def cutoffs(name: NameArgument, version: VersionArgument) -> None:
    """Show the approvals, bad rate and profit of each cut-off on the probability of default."""
    with connect().read() as connection:
        show_cutoffs(versions.get_version(connection, name, version))


@app.command()
def report(name: NameArgument, version: VersionArgument) -> None:
    """Write a version's validation report, one HTML file."""
    utf8_output().write(validation_report(as_command_line(connect()), name, version))


@app.command()
def export(
    name: NameArgument,
    version: VersionArgument,
    form: Annotated[
        ExportFormat | None, typer.Option("--format", help="Left out, a table to read.")
    ] = None,
    dialect: Annotated[SqlDialect | None, typer.Option(help=DIALECT_HELP)] = None,
) -> None:
    """Write a scorecard's table of points, or a program that computes them."""
    database = connect()
    text = export_scorecard(database, Registry(database), name, version, form or "json", dialect)
    if form:
        utf8_output().write(text)
    else:
        show_points(json.loads(text))
