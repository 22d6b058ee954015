"""cssvm models backtest."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.common import (
    NameArgument,
    VersionArgument,
    as_key_holder,
    connect,
    figure,
    wording,
)
from service.cli.jobs import wait_for
from service.cli.output import show_table
from service.core.callers import Scope
from service.core.formatting import format_money
from service.portfolio.backtests.job import BACKTEST, check_may_read, swaps_csv
from service.portfolio.backtests.schemas import BacktestRequest, BacktestResult, Change
from service.portfolio.backtests.submission import submit_backtest
from service.portfolio.backtests.withholding import as_seen_by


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
    fields = {"dataset": dataset, "since": since, "before": before, "amount": amount}
    request = BacktestRequest.model_validate(
        {"versions": [first, second], "groups": group} | fields
    )
    context = as_key_holder(connect(), Scope.TRAIN)
    if swaps:
        check_may_read(context.caller, request.dataset)
    job = wait_for(context, submit_backtest(context, name, request), BACKTEST)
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
    for text in wording().grouped_texts(result.notices):
        typer.echo(text)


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
