"""Comparing two versions' decisions: the swaps, the money, and the notes that qualify them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Referral
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.decisions.engine import ACTIONS
from service.portfolio.backtests.schemas import Change, Swap, VersionFigures
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import mean_with_interval
from service.training.evaluation.metrics import decision_figures


@dataclass(frozen=True)
class VersionRun:
    """One version's decisions, beside what is known of the loans."""

    version: int
    referral: Referral
    rows: pl.DataFrame

    def take(self, rows: NDArray) -> Self:
        return type(self)(self.version, self.referral, self.rows.filter(rows))

    def ended(self) -> tuple[Actions, TrainingData]:
        """The rows with an outcome, in the form in which a training measures its test rows."""
        rows = self.rows.drop_nulls("good")
        at_stake = pl.when("good").then("gain").otherwise("loss")
        own_costs = rows.select(pl.coalesce("misclassification", at_stake)).to_series()
        nothing = np.zeros((len(rows), 0))
        loans = TrainingData(
            types={},
            columns={},
            positive=rows["good"].to_numpy(),
            own_costs=own_costs.to_numpy(),
            costs=nothing,
            places=nothing,
            dates=nothing,
            profits=rows["realised_profit"].to_numpy(),
            group_types={},
            groups=nothing,
        )
        return Actions(rows["action"].to_numpy(), self.referral), loans


def figures(first: VersionRun, second: VersionRun) -> dict[str, Any]:
    """The fields of `Figures`."""
    first_actions = first.rows["action"].to_numpy()
    second_actions = second.rows["action"].to_numpy()
    swaps: dict[str, dict[str, int]] = {name: {} for name in ACTIONS.values()}
    swap_set = []
    for (from_code, before), (to_code, after) in product(ACTIONS.items(), repeat=2):
        rows = (first_actions == from_code) & (second_actions == to_code)
        swaps[before][after] = int(rows.sum())
        if before != after and rows.any():
            swap_set.append(Swap(first=before, second=after, **_totals(first.rows.filter(rows))))
    expected = second.rows["expected_profit"] - first.rows["expected_profit"]
    with_outcome = first.rows["good"].count()
    # At the same costs, so that only the change of actions counts.
    repriced = replace(first, rows=first.rows.with_columns(second.rows["gain", "loss"]))
    return {
        "rows": len(first_actions),
        "with_outcome": with_outcome,
        "swaps": swaps,
        "versions": [_of_version(first), _of_version(second)],
        "swap_set": swap_set,
        "expected_profit_change": _change(expected.to_numpy()),
        "profit_change": _change(_profits(second) - _profits(repriced)) if with_outcome else None,
    }


def _of_version(run: VersionRun) -> VersionFigures:
    rows = run.rows
    actions, loans = run.ended()
    known: Mapping[str, Any] = decision_figures(actions, loans) if len(loans) else {}
    return VersionFigures(
        version=run.version,
        approval_rate=(rows["action"] == POSITIVE).sum() / len(rows),
        referral_rate=(rows["action"] == REFER).sum() / len(rows),
        expected_profit=float(rows["expected_profit"].sum()),
        in_training=int(rows["in_training"].sum()),
        profit=known.get("profit"),
        realised_profit=known.get("realised_profit"),
        bad_rate_among_approved=known.get("bad_rate_among_approved"),
    )


def _totals(rows: pl.DataFrame) -> dict[str, Any]:
    return {
        "rows": len(rows),
        "amount": rows["amount"].sum() if rows["amount"].count() else None,
        "with_amount": (rows["amount"] != 0).sum(),
        "gain": rows["gain"].sum(),
        "loss": rows["loss"].sum(),
        "with_outcome": rows["good"].count(),
        "bad_rate": (~rows["good"]).mean(),
    }


def _profits(run: VersionRun) -> NDArray:
    actions, loans = run.ended()
    return loans.own_costs * loans.good - actions.mistake_costs(loans)


def _change(by_row: NDArray) -> Change:
    _, low, high = mean_with_interval(by_row)
    return Change(money=by_row.sum(), interval=(low * len(by_row), high * len(by_row)))


def notes(first: VersionRun, second: VersionRun, of_decisions: bool) -> list[Notice]:
    """What the reader of a back-test must know in order not to be misled."""
    runs = [second] if first.version == second.version else [first, second]
    found = []
    for run in runs:
        if count := run.rows["in_training"].sum():
            found.append(
                notice("in_training", count=count, rows=len(run.rows), version=run.version)
            )
    found.append(notice("only_granted"))
    swapped_in = (first.rows["action"] != POSITIVE) & (second.rows["action"] == POSITIVE)
    if unknown := (swapped_in & first.rows["good"].is_null()).sum():
        found.append(notice("swapped_in_unknown", count=unknown, version=second.version))
    found += [
        notice("referral_price", version=run.version, **vars(run.referral))
        for run in runs
        if (run.rows["action"] == REFER).any()
    ]
    found += filter(None, map(_unknown_rules, runs))
    if not first.rows["gain", "loss"].equals(second.rows["gain", "loss"]):
        found.append(notice("costs_differ"))
    if of_decisions:
        found.append(notice("ids_count_once"))
    return found


def first_refusal(first: VersionRun, second: VersionRun) -> Notice:
    """Name the first application that a version refuses. There must be one."""
    run = first if first.rows["refused"].count() else second
    row = run.rows.drop_nulls("refused").row(0, named=True)
    return notice(
        "application_refused",
        version=run.version,
        application_id=row["application_id"],
        cause=row["refused"],
    )


def _unknown_rules(run: VersionRun) -> Notice | None:
    rows = run.rows.drop_nulls("unknown_rule")
    if rows.is_empty():
        return None
    name, cause = rows.select("unknown_rule", "unknown_cause").row(0)
    return notice("rule_unknown.backtest", name, count=len(rows), version=run.version, cause=cause)
