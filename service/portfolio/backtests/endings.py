"""Which endings a back-test measures on, and up to what age a default counts.

Defaults end sooner than repayments, so open loans are allowed for as in a training.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from service.core.application import NOT_TAKEN_UP
from service.core.loan_ages import LoanDates, undated_defaults_matter
from service.core.notices import Notice, notice
from service.models.record import OpenLoanTreatment
from service.portfolio.backtests.weights import HAS_REALISED_PROFIT, Weighting, realised_weight
from service.training.open_loans import MAX_LEFT_OUT, LoanStates, Treatment

# Where whole lives are measured, a loan is old once it has outlived this share of the endings.
NEARLY_ALL_ENDINGS = 0.95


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
    versions_horizon: int | None

    @classmethod
    def of(cls, states: LoanStates, versions_horizon: int | None) -> Self:
        """Loans that have nearly all ended show their whole lives, whatever the horizon."""
        if _nearly_all_ended(states):
            whole_lives = states.treatment(None)._replace(horizon=None)
            return cls(states, whole_lives, versions_horizon)
        treatment = states.unbiased_treatment(versions_horizon)
        if treatment and treatment.horizon:
            lives = states.observed(states.has_ended, horizon=None)
            if undated_defaults_matter(lives, treatment.horizon):
                return cls.of(_without_end_dates(states), versions_horizon)
        return cls(states, treatment, versions_horizon)

    @property
    def horizon(self) -> int | None:
        """A later default does not count."""
        return self.treatment.horizon if self.treatment else None

    @cached_property
    def seen_good(self) -> pl.Series:
        """Each row's outcome at the horizon. It is null unless the row is measured on."""
        seen = self.states.observed(self._used, self.horizon)
        good = np.full(len(self._used), np.nan)
        good[self._used] = np.where(seen.is_open, np.nan, seen.positive)
        return pl.Series("seen_good", good, nan_to_null=True).cast(pl.Boolean)

    def weights(self, rows: pl.DataFrame, action_pairs: NDArray, chosen: NDArray) -> pl.DataFrame:
        """For each of the `chosen` rows, how many of them it stands for.

        `weight` is 0 for an open loan that others stand for, and null for a row that plays no part.
        `realised_weight` is the same for realised profits.
        """
        weights = np.full(len(rows), np.nan)
        if self._method == "split":
            weighting = Weighting(rows, self.states, self.horizon, self._old_age)
            weights = weighting.by_actions(chosen & self._used, action_pairs)
        elif self.treatment:
            weights[self._used] = 1
        weighted = rows.with_columns(weight=pl.Series(weights, nan_to_null=True)).filter(chosen)
        return weighted.select("weight", realised_weight=realised_weight(weighted))

    def notes(self, weighted_rows: pl.DataFrame) -> list[Notice]:
        """What was done about the open loans, and which defaults count."""
        states = self.states
        if not states.has_ended.any():
            return []
        counts = {"count": states.open_loans, "loans": states.loans}
        measured = weighted_rows["weight"].count()
        if not measured:
            is_dated = states.has_ages and states.has_start[states.is_loan].all()
            cause = "young" if is_dated else "undated"
            return [notice(f"many_still_open.{cause}", **counts)]

        found = [notice("outcomes_stop", **stop) for stop in states.stops]
        if self._method == "split":
            found.append(notice("endings_weighted", **counts))
        if self._method == "mature_months":
            found.append(notice("mature_months_only", count=measured, loans=states.loans))
        if self.horizon:
            found.append(notice("measured_at_horizon", horizon=self.horizon))
        elif self.versions_horizon:
            found.append(notice("measured_over_whole_lives", horizon=self.versions_horizon))
        realised_weights = weighted_rows.filter(HAS_REALISED_PROFIT)["realised_weight"]
        if len(realised_weights) and not realised_weights.count():
            found.append(notice("many_still_open.realised"))
        return found

    @property
    def _method(self) -> OpenLoanTreatment | None:
        return self.treatment.name if self.treatment else None

    @cached_property
    def _used(self) -> NDArray:
        """A mask of the loans that are measured on, or that others stand for."""
        used = self.states.used(self._method)
        seen = self.states.observed(used, self.horizon)
        # Hardly any ending comes later than an old open loan, so one would get all its weight.
        is_stale = seen.is_open & (seen.watched >= self._old_age)
        kept = used.copy()
        kept[used] = ~is_stale
        return kept

    @cached_property
    def _old_age(self) -> float:
        """A loan that was watched for so many months shows how loans end."""
        if self.horizon:
            return self.horizon
        ages = self.states.observed(self.states.has_ended, horizon=None).ended
        known_ages = ages[~np.isnan(ages)]
        if len(known_ages) and _nearly_all_ended(self.states):
            return float(np.quantile(known_ages, NEARLY_ALL_ENDINGS))
        return np.inf


def _nearly_all_ended(states: LoanStates) -> bool:
    return states.open_loans <= MAX_LEFT_OUT * states.loans


def _without_end_dates(states: LoanStates) -> LoanStates:
    dates = states.dates
    undated = LoanDates(
        started=dates.started,
        ended=np.full_like(dates.ended, np.datetime64("NaT")),
        is_good=dates.is_good & states.has_ended,
        is_bad=dates.is_bad & states.has_ended,
    )
    return replace(states, dates=undated)
