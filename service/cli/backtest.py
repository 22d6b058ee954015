"""cssvm models backtest."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from service.cli.common import (
    NameArgument,
    VersionArgument,
    as_key_holder,
    connect,
    figure,
    show_table,
)
from service.cli.jobs import wait_for
from service.cli.wording import WORDING
from service.core.callers import Scope
from service.core.formatting import format_money
from service.portfolio.backtests.job import check_may_read, swaps_csv
from service.portfolio.backtests.schemas import BacktestRequest, BacktestResult, Change
from service.portfolio.backtests.submission import submit_backtest
from service.portfolio.backtests.withholding import as_seen_by


def backtest(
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
    _show(BacktestResult.model_validate(as_seen_by(job, context.caller).result))
    if swaps:
        text = "".join(swaps_csv(context, job.job_id, excel=False))
        swaps.write_text(text, encoding="utf-8", newline="")


def _show(result: BacktestResult) -> None:
    typer.echo(f"{result.rows:,} applications, of which {result.with_outcome:,} have an outcome.")
    is_withheld = any(note.code == "sums_withheld" for note in result.notices)
    money = partial(_money, absent="withheld" if is_withheld else "unknown")
    labels = [f"version {each.version}" for each in result.versions]
    show_table(
        ["", "approved", "referred", "expected profit", "profit"],
        [
            [
                label,
                figure(each.approval_rate),
                figure(each.referral_rate),
                money(each.expected_profit),
                money(each.profit) if result.with_outcome else "unknown",
            ]
            for label, each in zip(labels, result.versions, strict=True)
        ],
    )
    if result.expected_profit_change:
        typer.echo(f"The change in expected profit is {_change(result.expected_profit_change)}.")
    if result.profit_change:
        typer.echo(f"The change in profit is {_change(result.profit_change)}.")
    if result.swap_set:
        show_table(
            ["swap", "applications", "amount", "with an outcome", "bad rate"],
            [
                [
                    f"{each.first} to {each.second}",
                    f"{each.rows:,}",
                    money(each.amount),
                    f"{each.with_outcome:,}",
                    figure(each.bad_rate),
                ]
                for each in result.swap_set
            ],
        )
    else:
        typer.echo("The two versions decide every application alike.")
    if result.groups:
        show_table(
            ["approved", "applications", *labels, "swaps"],
            [
                [
                    f"{each.feature} {each.group}",
                    f"{each.rows:,}",
                    *(figure(own.approval_rate) for own in each.versions),
                    f"{sum(swap.rows for swap in each.swap_set):,}",
                ]
                for each in result.groups
            ],
        )
    for note in result.notices:
        typer.echo(WORDING.text(note))


def _money(amount: float | None, absent: str = "unknown") -> str:
    return absent if amount is None else format_money(amount + 0.0)


def _change(change: Change) -> str:
    low, high = map(_money, change.interval)
    return f"{_money(change.money)} (95% interval {low} to {high})"
