"""Which endings a back-test measures on, and how many loans each one stands for.

Defaults end sooner than repayments, so open loans are allowed for as in a training.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.censoring import Observations
from cssvm.limits import Rate
from cssvm.tuned import LabelledTable, ending_weights
from service.core.application import NOT_TAKEN_UP
from service.core.notices import Notice, notice
from service.training.open_loans import (
    MAX_LEFT_OUT,
    MIN_WATCHED,
    WATCHED_SHARE,
    LoanStates,
    Treatment,
)

# With this confidence, some loans are younger than the rest by more than chance.
YOUNGER_CONFIDENCE = 0.999
# An open loan passes its weight on to loans that are like it in these, if they tell its age.
LIKENESS = ("probability_bad", "gain", "loss")

IS_SEEN = pl.col("seen_good").is_not_null()
# What a loan cost or earned belongs to its reported outcome, which the horizon may overrule.
IS_AS_REPORTED = (pl.col("seen_good") == pl.col("good")).fill_null(False)
HAS_REALISED_PROFIT = IS_AS_REPORTED & pl.col("realised_profit").is_not_null()


def loan_dates(rows: pl.DataFrame) -> pl.DataFrame:
    """The tested rows as `LoanStates` reads them. A declined application is no loan."""
    reported = pl.col("good").replace_strict({True: "good", False: "bad"}, default=NOT_TAKEN_UP)
    return rows.select(
        "applied_at", "outcome_at", outcome=pl.when(~pl.col("is_open")).then(reported)
    )


@dataclass(frozen=True)
class TestedLoans:
    states: LoanStates
    # None if the endings cannot stand for the open loans.
    treatment: Treatment | None

    @classmethod
    def of(cls, states: LoanStates, horizon: int | None) -> Self:
        """`horizon` is the versions'. Loans that have all ended show their whole lives."""
        if not states.open_loans:
            return cls(states, Treatment(None, None))
        treatment = states.unbiased_treatment(horizon)
        if not treatment and states.open_loans <= MAX_LEFT_OUT * states.loans:
            treatment = Treatment("left_out", horizon if states.has_ages else None)
        return cls(states, treatment)

    @property
    def horizon(self) -> int | None:
        return self.treatment.horizon if self.treatment else None

    @cached_property
    def seen_good(self) -> pl.Series:
        """Each row's outcome at the horizon. It is null unless the row is measured on."""
        used = self.states.used(self.treatment.name if self.treatment else None)
        seen = self.states.observed(used, self.horizon)
        good = np.full(len(used), np.nan)
        good[used] = np.where(seen.is_open, np.nan, seen.positive)
        return pl.Series("seen_good", good, nan_to_null=True).cast(pl.Boolean)

    def weights(self, rows: pl.DataFrame, action_pairs: NDArray, chosen: NDArray) -> pl.DataFrame:
        """For each of the `chosen` rows, how many of them it stands for.

        `weight` is 0 for an open loan that others stand for, and null for a row that plays no part.
        `realised_weight` is the same for realised profits.
        """
        weights = np.full(len(rows), np.nan)
        if self.treatment and self.treatment.name == "split":
            weights = self._weights_by_actions(rows, action_pairs, chosen)
        elif self.treatment:
            weights[self.states.used(self.treatment.name)] = 1
        weighted = rows.with_columns(weight=pl.Series(weights, nan_to_null=True)).filter(chosen)
        return weighted.select("weight", realised_weight=_realised_weight(weighted))

    def notes(self, weighted_rows: pl.DataFrame) -> list[Notice]:
        """What was done about the open loans."""
        counts = {"count": self.states.open_loans, "loans": self.states.loans}
        if not self.states.has_ended.any():
            return []
        if not (self.treatment and weighted_rows["weight"].count()):
            is_dated = self.states.has_ages and self.states.has_start[self.states.is_loan].all()
            cause = "young" if is_dated else "undated"
            return [notice(f"many_still_open.{cause}", **counts)]
        found = []
        if self.treatment.name == "split":
            found.append(notice("endings_weighted", **counts))
        if self.treatment.name == "mature_months":
            used = weighted_rows["weight"].count()
            found.append(notice("mature_months_only", count=used, loans=self.states.loans))
        if self.horizon:
            found.append(notice("measured_at_horizon", horizon=self.horizon))
        if weighted_rows["realised_profit"].count() and _many_outlast_horizon(weighted_rows):
            found.append(notice("many_still_open.realised"))
        return found

    def _weights_by_actions(
        self, rows: pl.DataFrame, action_pairs: NDArray, chosen: NDArray
    ) -> NDArray:
        """Those who swap may be older or younger than the rest, as after a change of policy.

        So each pair of actions gets its own weights. One that is too small keeps those of all.
        """
        weights = np.full(len(rows), np.nan)
        no_figure = weights.copy()
        loans = chosen & self.states.used("split")
        if not (loans.any() and self._show_horizon(loans)):
            return no_figure
        weights[loans] = self._ending_weights(rows, loans)
        for pair in np.unique(action_pairs[loans]):
            alike = loans & (action_pairs == pair)
            if self._show_horizon(alike):
                weights[alike] = self._ending_weights(rows, alike)
            elif self._are_younger(alike, loans):
                return no_figure
        return weights

    def _show_horizon(self, loans: NDArray) -> bool:
        """Whether these loans can be weighted by themselves. A few old ones would be noise."""
        seen = self._seen(loans)
        if seen.is_open.mean() <= MAX_LEFT_OUT:
            return True
        old_loans = max((seen.watched >= seen.horizon).sum(), WATCHED_SHARE * loans.sum())
        states = replace(self.states, is_loan=loans)
        return bool(old_loans >= MIN_WATCHED) and states.was_watched_for(seen.horizon)

    def _are_younger(self, some: NDArray, loans: NDArray) -> bool:
        seen = self._seen(loans)
        was_watched = seen.watched >= seen.horizon
        share = Rate(was_watched[some[loans]].sum(), some.sum())
        _, highest = share.interval(YOUNGER_CONFIDENCE)
        return bool(highest < was_watched.mean())

    def _ending_weights(self, rows: pl.DataFrame, loans: NDArray) -> NDArray:
        seen = self._seen(loans)
        table = LabelledTable(
            types=dict.fromkeys(LIKENESS, "number"),
            columns={name: rows[name].to_numpy()[loans] for name in LIKENESS},
            positive=seen.positive,
            own_costs=np.ones(loans.sum()),
            costs=np.full((loans.sum(), 4), np.nan),
        )
        return ending_weights(table, seen)

    def _seen(self, loans: NDArray) -> Observations:
        return self.states.observed(loans, self.horizon)


def _many_outlast_horizon(rows: pl.DataFrame) -> bool:
    """Such a loan counts as good, but has realised no profit as one."""
    return bool(rows.filter(~IS_AS_REPORTED)["weight"].sum() > MAX_LEFT_OUT * rows["weight"].sum())


def _realised_weight(rows: pl.DataFrame) -> pl.Expr:
    """Repaid loans also stand for the few that count as good for having reached the horizon."""
    if _many_outlast_horizon(rows):
        return pl.lit(None, pl.Float64)
    weight = pl.col("weight")
    good_per_repaid = weight.filter("seen_good").sum() / weight.filter("good", IS_SEEN).sum()
    return pl.when(HAS_REALISED_PROFIT).then(
        pl.when("good").then(good_per_repaid).otherwise(1) * weight
    )
