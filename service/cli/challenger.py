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
    warn,
)
from service.cli.output import show_table
from service.core.callers import Scope
from service.core.formatting import format_money
from service.models.approval import end_challenger, set_challenger
from service.models.challenges import challenge_periods
from service.models.schemas import IF_RUNNING, ChallengePeriod, ChallengeRequest
from service.models.versions import find_model
from service.platform.db.engine import Database
from service.portfolio.monitoring.challenger import compare_challenge
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures, Side

MONEY_LABELS = {"expected_profit": "expected profit per application", "profit": "profit per loan"}
OF_ENDED_LOANS = ("bad_rate", "profit")


def challenger(  # noqa: PLR0913 - its parameters are the command's flags
    name: NameArgument,
    version: Annotated[
        int | None, typer.Argument(help="Left out, it shows the comparison.")
    ] = None,
    share: Annotated[float | None, typer.Option(help="Of the applications; 0.1 is 10%.")] = None,
    reason: Reason = None,
    accept_warnings: AcceptWarnings = False,
    accept: Accept = None,
    end: Annotated[bool, typer.Option("--end", help="Let the live version decide all.")] = False,
    if_running: Annotated[int | None, typer.Option(min=0, help=IF_RUNNING)] = None,
    number: Annotated[
        int | None, typer.Option(min=1, help="The challenge to compare. By default, the latest.")
    ] = None,
) -> None:
    if (version is None) != (share is None) or (end and share is not None):
        raise typer.BadParameter("give a version with --share, or --end, or neither")
    is_change = end or version is not None
    if if_running is not None and not is_change:
        raise typer.BadParameter("--if-running goes with a version, or with --end")
    if number and is_change:
        raise typer.BadParameter("--number only shows a challenge; to change one, use --if-running")
    database = connect()
    if end:
        context = as_key_holder(database, Scope.APPROVE)
        with database.write() as connection:
            ended = end_challenger(context, connection, name, if_running)
        typer.echo(f"Ended challenge {ended.number}, of version {ended.version}.")
    elif version is not None and share is not None:
        request = ChallengeRequest(
            version=version,
            share=share,
            reason=reason,
            accept_warnings=accept_warnings,
            accept=accept or [],
            if_running=if_running,
        )
        context = as_key_holder(database, Scope.APPROVE)
        with database.write() as connection:
            challenge = set_challenger(context, connection, name, request)
        warn(challenge.notices)
    _show_state(database, name, number)


def _show_state(database: Database, name: str, number: int | None) -> None:
    with database.read() as connection:
        find_model(connection, name)
        periods = challenge_periods(connection, name)
    if periods and not periods[-1].until:
        now = periods[-1]
        typer.echo(f"Version {now.version} of {name} now decides {_share(now)} of applications.")
    else:
        typer.echo(f"{name} has no challenger.")
    if periods:
        _show_periods(periods)
    if number or periods:
        comparison = compare_challenge(database, name, number or len(periods))
        if comparison.champion.applications + comparison.challenger.applications:
            _show_comparison(comparison)
        else:
            typer.echo(f"No application was split in challenge {comparison.number}.")


def _share(period: ChallengePeriod) -> str:
    return f"{100 * period.shares[-1]:g}%"


def _show_periods(periods: list[ChallengePeriod]) -> None:
    rows = [
        [
            str(period.number),
            str(period.version),
            _share(period),
            f"{period.since:%Y-%m-%d %H:%M}",
            f"{period.until:%Y-%m-%d %H:%M}" if period.until else "running",
        ]
        for period in periods
    ]
    show_table(["challenge", "version", "share", "since (UTC)", "until"], rows)


def _title(side: Side) -> str:
    if len(side.versions) > 1:
        return f"versions {', '.join(map(str, side.versions))}"
    return f"version {side.version}"


def _show_comparison(found: Comparison) -> None:
    sides = found.champion, found.challenger
    typer.echo(f"Challenge {found.number}, with 95% intervals:")
    rows = []
    for name in ("applications", "open_referrals", "loans", "resolved"):
        counts = [f"{getattr(side, name):,}" for side in sides]
        rows.append([name.replace("_", " "), *counts, ""])
    for name in Measures.model_fields:
        if name in OF_ENDED_LOANS and not found.is_mature:
            continue
        label = MONEY_LABELS.get(name, name.replace("_", " "))
        measured = [getattr(column, name) for column in (*sides, found.difference)]
        rows.append([label, *(_cell(value, name in MONEY_LABELS) for value in measured)])
    show_table(["", *map(_title, sides), "difference"], rows)
    for note in found.notes:
        typer.echo(note)


def _cell(measured: Measured | None, is_money: bool) -> str:
    if measured is None:
        return "too few"
    numbers = measured.value, *measured.interval
    value, low, high = (format_money(number) if is_money else f"{number:.3f}" for number in numbers)
    return f"{value} ({low} to {high})"
