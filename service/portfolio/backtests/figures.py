"""Comparing two versions' decisions: the swaps, the money, and the notes that qualify them."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import polars as pl
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Referral
from service.core.notices import Notice, notice
from service.decisions.engine import ACTIONS
from service.portfolio.backtests.schemas import Change, Swap, VersionFigures
from service.portfolio.backtests.weights import HAS_REALISED_PROFIT, IS_AS_REPORTED, IS_SEEN
from service.portfolio.backtests.withholding import rows_told_of
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import mean_with_interval

HAS_OUTCOME = pl.col("good").is_not_null()


@dataclass(frozen=True)
class VersionRun:
    """One version's decisions, beside what is known of the loans."""

    version: int
    referral: Referral
    rows: pl.DataFrame

    def take(self, rows: NDArray | pl.Expr) -> Self:
        return type(self)(self.version, self.referral, self.rows.filter(rows))

    def beside(self, columns: pl.DataFrame) -> Self:
        return replace(self, rows=self.rows.hstack(columns))

    def actions(self) -> Actions:
        final_codes = self.rows["review"].fill_null(self.rows["action"])
        return Actions(self.rows["action"].to_numpy(), self.referral, final_codes.to_numpy())

    def expected_profits(self) -> NDArray:
        stakes = self.rows["gain", "loss", "probability_bad"].to_numpy().T
        return self.actions().expected_profits(*stakes)

    def profits(self) -> NDArray:
        """At the assumed costs, for each ending and the open loans that it stands for."""
        at_stake = pl.when("seen_good").then("gain").otherwise("loss")
        # A stated cost belongs to the reported outcome, which the horizon may overrule.
        own_cost = pl.coalesce(pl.when(IS_AS_REPORTED).then("misclassification"), at_stake)
        if_granted = pl.when("seen_good").then(own_cost).otherwise(-own_cost)
        return self._earned(if_granted, "seen_good", "weight")

    def realised_profits(self) -> NDArray:
        """Likewise, for each ending that has one. The horizon does not overrule it."""
        return self._earned(pl.col("realised_profit"), "good", "realised_weight")

    def _earned(self, if_granted: pl.Expr, outcome: str, weight: str) -> NDArray:
        run = self.take(pl.col(weight) > 0)
        amounts = run.rows.select(if_granted).to_series().to_numpy()
        earned = run.actions().earned(amounts, run.rows[outcome].to_numpy())
        return run.rows[weight].to_numpy() * earned

    def chances(self, outcome: str) -> NDArray:
        """That each loan is granted. One without an outcome is taken to be good."""
        return self.actions().granted(self.rows[outcome].fill_null(True).to_numpy())


def figures(first: VersionRun, second: VersionRun) -> dict[str, Any]:
    """The fields of `Figures`."""
    first_actions = first.rows["action"].to_numpy()
    second_actions = second.rows["action"].to_numpy()
    swaps: dict[str, dict[str, int]] = {name: {} for name in ACTIONS.values()}
    swap_set = []
    swapped_rows = []
    for (from_code, before), (to_code, after) in product(ACTIONS.items(), repeat=2):
        rows = (first_actions == from_code) & (second_actions == to_code)
        swaps[before][after] = int(rows.sum())
        if before != after and rows.any():
            swap_set.append(Swap(first=before, second=after, **_totals(first.rows.filter(rows))))
            swapped_rows.append(rows)
    # At the same costs, so that only the change of actions counts.
    repriced = replace(first, rows=first.rows.with_columns(second.rows["gain", "loss"]))
    return {
        "rows": len(first_actions),
        "with_outcome": first.rows["good"].count(),
        "with_realised_profit": len(first.rows.filter(HAS_REALISED_PROFIT)),
        "swaps": swaps,
        "versions": [_of_version(first), _of_version(second)],
        "swap_set": swap_set,
        "expected_profit_change": _change(second.expected_profits() - first.expected_profits()),
        "profit_change": _change(second.profits() - repriced.profits()),
        "realised_profit_change": _change(second.realised_profits() - first.realised_profits()),
        "rows_behind": _rows_behind(first, second, swapped_rows),
    }


def _of_version(run: VersionRun) -> VersionFigures:
    rows = run.rows
    return VersionFigures.model_validate(
        {
            "version": run.version,
            "approval_rate": (rows["action"] == POSITIVE).mean(),
            "referral_rate": (rows["action"] == REFER).mean(),
            "expected_profit": _sum(run.expected_profits()),
            "in_training": rows["in_training"].sum(),
            "profit": _sum(run.profits()),
            "realised_profit": _sum(run.realised_profits()),
            "defaulted_so_far": _defaulted_so_far(rows.filter(action=POSITIVE)),
            "bad_rate_among_approved": _bad_rate(rows.filter(action=POSITIVE)),
        }
    )


def _totals(rows: pl.DataFrame) -> dict[str, Any]:
    realised_profits = (rows["realised_weight"] * rows["realised_profit"]).drop_nulls().to_numpy()
    return {
        "rows": len(rows),
        "amount": rows["amount"].sum() if rows["amount"].count() else None,
        "with_amount": (rows["amount"] != 0).sum(),
        "gain": rows["gain"].sum(),
        "loss": rows["loss"].sum(),
        "with_outcome": rows["good"].count(),
        "defaulted_so_far": _defaulted_so_far(rows),
        "bad_rate": _bad_rate(rows),
        "with_realised_profit": len(rows.filter(HAS_REALISED_PROFIT)),
        "realised_profit": _sum(realised_profits),
    }


def _bad_rate(rows: pl.DataFrame) -> float | None:
    """The defaults that the endings stand for, among all the loans that they stand for."""
    loans = rows["weight"].count()
    defaults = float(rows.filter(seen_good=False)["weight"].sum())
    return min(defaults / loans, 1) if loans else None


def _defaulted_so_far(rows: pl.DataFrame) -> Any:
    """Of the loans, open or ended. None if there are none."""
    loans = rows.filter(HAS_OUTCOME | pl.col("is_open"))
    return (~loans["good"]).fill_null(False).mean()


def _sum(by_row: NDArray) -> float | None:
    return float(by_row.sum()) if len(by_row) else None


def _change(by_row: NDArray) -> Change | None:
    if not len(by_row):
        return None
    _, low, high = mean_with_interval(by_row)
    return Change(money=by_row.sum(), interval=(low * len(by_row), high * len(by_row)))


def _rows_behind(
    first: VersionRun, second: VersionRun, swapped_rows: list[NDArray]
) -> dict[str, list[int]]:
    """For each kind of profit: the loans that each version's sum and their change tell of."""

    def chances(outcome: str) -> list[NDArray]:
        before = first.chances(outcome)
        after = second.chances(outcome)
        return [before, after, after - before]

    has_outcome, has_profit = first.rows.select(IS_SEEN, profit=HAS_REALISED_PROFIT).to_numpy().T
    swaps = [rows & has_profit for rows in swapped_rows]
    at_horizon = chances("seen_good")
    return {
        "expected_profit": [rows_told_of(chance) for chance in at_horizon],
        "profit": [rows_told_of(chance * has_outcome) for chance in at_horizon],
        "realised_profit": [rows_told_of(chance * has_profit, swaps) for chance in chances("good")],
    }


def notes(
    first: VersionRun, second: VersionRun, on_open_loans: list[Notice], of_decisions: bool
) -> list[Notice]:
    """What the reader of a back-test must know in order not to be misled."""
    runs = [second] if first.version == second.version else [first, second]
    found = []
    for run in runs:
        if count := run.rows["in_training"].sum():
            found.append(
                notice("in_training", count=count, rows=len(run.rows), version=run.version)
            )
    found.append(notice("only_granted"))
    found += on_open_loans
    swapped_in = (first.rows["action"] != POSITIVE) & (second.rows["action"] == POSITIVE)
    is_unknown = first.rows["good"].is_null() & first.rows["weight"].is_null()
    if unknown := (swapped_in & is_unknown).sum():
        found.append(notice("swapped_in_unknown", count=unknown, version=second.version))
    found += [
        notice("referral_price", version=run.version, **vars(run.referral))
        for run in runs
        if (run.rows["action"] == REFER).any()
    ]
    if reviewed := (first.rows["review"].is_not_null() | second.rows["review"].is_not_null()).sum():
        found.append(notice("reviews_used", count=reviewed))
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
