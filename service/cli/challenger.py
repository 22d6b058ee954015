"""cssvm models challenger."""

from typing import Annotated

import typer

from service.cli.common import (
    Accept,
    AcceptWarnings,
    NameArgument,
    Reason,
    as_key_holder,
    connect,
    show_table,
    warn,
)
from service.core.callers import Scope
from service.core.formatting import format_money
from service.models.approval import end_challenger, set_challenger
from service.models.challenges import current_challenge
from service.models.schemas import ChallengeRequest
from service.models.versions import find_model
from service.platform.db.engine import Database
from service.portfolio.monitoring.challenger import compare_challenger
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures

LABELS = {"expected_profit": "expected profit per application", "profit": "profit per loan"}


def challenger(
    name: NameArgument,
    version: Annotated[
        int | None, typer.Argument(help="Left out, it shows the comparison.")
    ] = None,
    share: Annotated[float | None, typer.Option(help="Of the applications; 0.1 is 10%.")] = None,
    reason: Reason = None,
    accept_warnings: AcceptWarnings = False,
    accept: Accept = None,
    end: Annotated[bool, typer.Option("--end", help="Let the live version decide all.")] = False,
) -> None:
    """Give a version a share of the applications, or compare it with the live one."""
    if (version is None) != (share is None) or (end and share is not None):
        raise typer.BadParameter("give a version with --share, or --end, or neither")
    database = connect()
    if end:
        context = as_key_holder(database, Scope.APPROVE)
        with database.write() as connection:
            end_challenger(context, connection, name)
    elif version is not None and share is not None:
        request = ChallengeRequest(
            version=version,
            share=share,
            reason=reason,
            accept_warnings=accept_warnings,
            accept=accept or [],
        )
        context = as_key_holder(database, Scope.APPROVE)
        with database.write() as connection:
            challenge = set_challenger(context, connection, name, request)
        warn(challenge.notices)
    _show_state(database, name)


def _show_state(database: Database, name: str) -> None:
    with database.snapshot() as connection:
        find_model(connection, name)
        now, comparison = current_challenge(connection, name), compare_challenger(connection, name)
    if now:
        typer.echo(f"Version {now.version} of {name} decides {100 * now.share:g}% of applications.")
    else:
        typer.echo(f"{name} has no challenger.")
    if comparison and comparison.champion.applications + comparison.challenger.applications:
        _show_comparison(comparison)


def _show_comparison(found: Comparison) -> None:
    sides = found.champion, found.challenger
    typer.echo(f"Since {found.since:%Y-%m-%d %H:%M} UTC, with 95% intervals:")
    rows = [
        [name, *(f"{getattr(each, name):,}" for each in sides), ""]
        for name in ("applications", "resolved")
    ]
    rows += [
        [
            LABELS.get(name, name.replace("_", " ")),
            *(_cell(getattr(each, name), name in LABELS) for each in (*sides, found.difference)),
        ]
        for name in Measures.model_fields
    ]
    show_table(["", *(f"version {each.version}" for each in sides), "difference"], rows)
    for note in found.notes:
        typer.echo(note)


def _cell(measured: Measured | None, is_money: bool) -> str:
    if measured is None:
        return "too few"
    figures = measured.value, *measured.interval
    value, low, high = (format_money(each) if is_money else f"{each:.3f}" for each in figures)
    return f"{value} ({low} to {high})"
