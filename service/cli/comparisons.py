"""cssvm models backtest and cssvm models challenger, which compare two versions."""

from pathlib import Path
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
    wording,
)
from service.cli.output import figure, show_table
from service.cli.worker import wait_for
from service.core.callers import Scope
from service.core.formatting import format_money
from service.models.approval import end_challenger, set_challenger
from service.models.challenges import challenge_periods
from service.models.schemas import IF_RUNNING, ChallengePeriod, ChallengeRequest
from service.models.versions import find_model
from service.platform.db.engine import Database
from service.portfolio.backtests.job import check_may_read, swaps_csv
from service.portfolio.backtests.schemas import BacktestRequest, BacktestResult, Change
from service.portfolio.backtests.submission import submit_backtest
from service.portfolio.backtests.withholding import as_seen_by
from service.portfolio.monitoring.challenger import compare_challenge
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures, Side

MONEY_LABELS = {"expected_profit": "expected profit per application", "profit": "profit per loan"}
OF_ENDED_LOANS = ("bad_rate", "profit")


def backtest(  # noqa: PLR0913 - its parameters are the command's flags
    name: NameArgument,
    first: VersionArgument,
    second: VersionArgument,
    dataset: Annotated[str | None, typer.Option(help="Left out, the stored decisions.")] = None,
    since: Annotated[str | None, typer.Option(help="A date or time, for decisions.")] = None,
    before: Annotated[str | None, typer.Option(help="A date or time, for decisions.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="A feature to give figures by; repeatable.")
    ] = None,
    amount: Annotated[str | None, typer.Option(help="The feature with the loan's amount.")] = None,
    swaps: Annotated[
        Path | None, typer.Option(dir_okay=False, help="A CSV file for those who swap.")
    ] = None,
) -> None:
    """Decide the same applications with two versions, and show who swaps. It stores no decision."""
    fields = {"dataset": dataset, "since": since, "before": before, "amount": amount}
    request = BacktestRequest.model_validate(
        {"versions": [first, second], "groups": group} | fields
    )
    context = as_key_holder(connect(), Scope.TRAIN)
    if swaps:
        check_may_read(context.caller, request.dataset)
    job = wait_for(context, submit_backtest(context, name, request))
    _show_backtest(BacktestResult.model_validate(as_seen_by(job, context.caller).result))
    if swaps:
        text = "".join(swaps_csv(context, job.job_id, excel=False))
        swaps.write_text(text, encoding="utf-8", newline="")


def _show_backtest(result: BacktestResult) -> None:
    typer.echo(f"{result.rows:,} applications, of which {result.with_outcome:,} have an outcome.")
    if result.with_realised_profit:
        typer.echo(f"{result.with_realised_profit:,} have a realised profit.")
    is_withheld = any(note.code == "sums_withheld" for note in result.notices)
    absent = "withheld" if is_withheld else "unknown"
    _show_versions(result, absent)
    if result.expected_profit_change:
        typer.echo(f"The change in expected profit is {_change(result.expected_profit_change)}.")
    if result.profit_change:
        typer.echo(f"The change in profit at assumed costs is {_change(result.profit_change)}.")
    if result.realised_profit_change:
        typer.echo(f"The change in realised profit is {_change(result.realised_profit_change)}.")
    if result.swap_set:
        _show_swap_set(result, absent)
    else:
        typer.echo("The two versions decide every application alike.")
    if result.groups:
        _show_groups(result)
    for note in result.notices:
        typer.echo(wording().text(note))


def _show_versions(result: BacktestResult, absent: str) -> None:
    rows = [
        [
            f"version {side.version}",
            figure(side.approval_rate),
            figure(side.referral_rate),
            figure(side.defaulted_so_far),
            figure(side.bad_rate_among_approved),
            _money(side.expected_profit, absent),
            _money(side.profit, absent) if result.with_outcome else "unknown",
            _money(side.realised_profit, absent) if result.with_realised_profit else "unknown",
        ]
        for side in result.versions
    ]
    profits = ["expected profit", "profit at assumed costs", "realised profit"]
    show_table(["", "approved", "referred", "defaulted so far", "bad rate", *profits], rows)


def _show_swap_set(result: BacktestResult, absent: str) -> None:
    rows = [
        [
            f"{swap.first} to {swap.second}",
            f"{swap.rows:,}",
            _money(swap.amount, absent),
            figure(swap.defaulted_so_far),
            f"{swap.with_outcome:,}",
            figure(swap.bad_rate),
            f"{swap.with_realised_profit:,}",
            _money(swap.realised_profit, absent) if swap.with_realised_profit else "unknown",
        ]
        for swap in result.swap_set
    ]
    ended = ["with an outcome", "bad rate", "with a realised profit", "realised profit"]
    show_table(["swap", "applications", "amount", "defaulted so far", *ended], rows)


def _show_groups(result: BacktestResult) -> None:
    versions = [f"version {side.version}" for side in result.versions]
    rows = [
        [
            f"{group.feature} {group.group}",
            f"{group.rows:,}",
            *(figure(side.approval_rate) for side in group.versions),
            f"{sum(swap.rows for swap in group.swap_set):,}",
        ]
        for group in result.groups
    ]
    show_table(["approved", "applications", *versions, "swaps"], rows)


def _money(amount: float | None, absent: str = "unknown") -> str:
    return absent if amount is None else format_money(amount + 0.0)


def _change(change: Change) -> str:
    low, high = map(_money, change.interval)
    return f"{_money(change.money)} (95% interval {low} to {high})"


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
    """Give a version a share of the applications, or compare it with the live one."""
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
