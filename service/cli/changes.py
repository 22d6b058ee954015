"""cssvm models activate and changes, which show how two versions differ."""

from typing import Annotated

import typer

from service.cli.common import (
    Accept,
    AcceptWarnings,
    NameArgument,
    Reason,
    VersionArgument,
    as_key_holder,
    connect,
    warn,
)
from service.cli.output import show_table
from service.console.rendering import setting
from service.core.callers import Scope
from service.core.fields import MAX_INTEGER
from service.models import approval, versions
from service.models.schemas import ActivationRequest
from service.training.changes import VersionChanges, list_changes
from service.training.table_changes import TableChanges

TERM_CHANGES = {
    "added": "added",
    "removed": "removed",
    "cells": "new knots or groups",
    "points": "new points",
}


def activate(
    name: NameArgument,
    version: VersionArgument,
    reason: Reason = None,
    accept_warnings: AcceptWarnings = False,
    accept: Accept = None,
) -> None:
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
