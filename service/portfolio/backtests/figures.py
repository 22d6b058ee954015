"""Counting the swaps and the money of two versions' decisions."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Referral
from service.core.training_data import TrainingData
from service.decisions.engine import ACTIONS
from service.portfolio.backtests.schemas import Change, Swap, VersionFigures
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import mean_with_interval
from service.training.evaluation.metrics import decision_figures


@dataclass(frozen=True)
class Decided:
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


def figures(first: Decided, second: Decided) -> dict[str, Any]:
    """The fields of `Figures`."""
    one, other = (each.rows["action"].to_numpy() for each in (first, second))
    swaps: dict[str, dict[str, int]] = {name: {} for name in ACTIONS.values()}
    swap_set = []
    for (from_code, before), (to_code, after) in product(ACTIONS.items(), repeat=2):
        rows = (one == from_code) & (other == to_code)
        swaps[before][after] = int(rows.sum())
        if before != after and rows.any():
            swap_set.append(Swap(first=before, second=after, **_totals(first.rows.filter(rows))))
    expected = second.rows["expected_profit"] - first.rows["expected_profit"]
    with_outcome = first.rows["good"].count()
    repriced = replace(first, rows=first.rows.with_columns(second.rows["gain", "loss"]))
    return {
        "rows": len(one),
        "with_outcome": with_outcome,
        "swaps": swaps,
        "versions": [_of_version(first), _of_version(second)],
        "swap_set": swap_set,
        "expected_profit_change": _change(expected.to_numpy()),
        "profit_change": _change(_profits(second) - _profits(repriced)) if with_outcome else None,
    }


def _of_version(decided: Decided) -> VersionFigures:
    rows, (actions, loans) = decided.rows, decided.ended()
    known = decision_figures(actions, loans) if len(loans) else {}
    return VersionFigures(
        version=decided.version,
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


def _profits(decided: Decided) -> NDArray:
    actions, loans = decided.ended()
    return loans.own_costs * loans.good - actions.mistake_costs(loans)


def _change(by_row: NDArray) -> Change:
    _, low, high = mean_with_interval(by_row)
    return Change(money=by_row.sum(), interval=(low * len(by_row), high * len(by_row)))
