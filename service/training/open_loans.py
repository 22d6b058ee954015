"""Choosing what a training does about open loans, from the dates that its data set has.

Defaults end sooner than repayments. So the loans that have ended are riskier than the whole book,
and may not simply stand for it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.censoring import Observations
from service.core.application import NOT_TAKEN_UP
from service.core.errors import InvalidInput
from service.core.loan_ages import (
    MAX_HORIZON_MONTHS,
    MIN_DEFAULTS_FOR_CURVE,
    LoanDates,
    as_days,
    months_between,
)
from service.core.notices import Notice, notice
from service.models.record import OpenLoanTreatment, OutcomeStop
from service.training.outcome_stops import find_stops, known_up_to

# The default horizon is the longest that this share of the loans have been watched for.
WATCHED_SHARE = 0.1
# A longer horizon needs so many loans that were watched for it, unless few loans last so long.
MIN_WATCHED = 20
MIN_WATCHED_SHARE = 0.02
FEW_LAST = 0.05
# With more of the loans open at the default horizon, it shows no lifetime risk.
MAX_OPEN_AT_HORIZON = 0.5
MATURE_SHARE = 0.9
# With fewer loans of either outcome, the mature months are no book to train on.
MIN_MATURE_PER_OUTCOME = 10
MAX_LEFT_OUT = 0.1


class Treatment(NamedTuple):
    # None if no loan is open.
    name: OpenLoanTreatment | None
    horizon: int | None


@dataclass(frozen=True)
class LoanStates:
    """A data set's rows as they stood on the day `as_of`. That is NaT if no row has a date."""

    dates: LoanDates
    as_of: np.datetime64
    # False for an application that was not taken up, or that came later.
    is_loan: NDArray
    # An erased row looks like an open loan without a date.
    erased: int
    stops: Sequence[OutcomeStop]

    @classmethod
    def on(cls, dates: LoanDates, as_of: np.datetime64, is_loan: NDArray, erased: int = 0) -> Self:
        return cls(dates, as_of, is_loan, erased, find_stops(dates.take(is_loan), as_of))

    @classmethod
    def of(cls, frame: pl.DataFrame, as_of: str | None = None, erased: int = 0) -> Self:
        outcomes = frame["outcome"].fill_null("").to_numpy()
        is_good = outcomes == "good"
        is_bad = outcomes == "bad"
        started = as_days(frame["applied_at"].to_numpy())
        ended = as_days(np.where(is_good | is_bad, frame["outcome_at"].to_numpy(), ""))
        dates = LoanDates(started, ended, is_good, is_bad)
        is_loan = outcomes != NOT_TAKEN_UP
        if as_of:
            day = np.datetime64(as_of)
            return cls.on(dates, day, is_loan & ~(started > day), erased)
        day = _latest_day(dates)
        return cls.on(dates, day, is_loan & (is_good | is_bad | ~(started > day)), erased)

    @cached_property
    def known_to(self) -> NDArray:
        """For each row: `as_of`, unless its outcomes stop earlier."""
        return known_up_to(self.dates.started, self.as_of, self.stops)

    @cached_property
    def has_ended(self) -> NDArray:
        dates = self.dates
        return self.is_loan & (dates.is_good | dates.is_bad) & ~(dates.ended > self.known_to)

    @cached_property
    def has_start(self) -> NDArray:
        return ~np.isnat(self.dates.started)

    @property
    def has_ages(self) -> bool:
        """Whether it is known at what age any loan ended."""
        return bool((self.has_start & ~np.isnat(self.dates.ended)).any())

    @property
    def loans(self) -> int:
        return int(self.is_loan.sum()) - self.erased

    @property
    def open_loans(self) -> int:
        return self.loans - int(self.has_ended.sum())

    def treatment(self, horizon: int | None) -> Treatment:
        """`horizon` is the one that was asked for."""
        if horizon and not self.has_ages:
            raise InvalidInput(notice("needs_dates.horizon"))
        if not self.open_loans:
            return Treatment(None, horizon)
        if self.has_ages and (self.is_loan & ~self.has_ended & self.has_start).any():
            if horizon:
                self._check_was_watched(horizon)
            return Treatment("split", horizon or self._default_horizon)
        return Treatment("mature_months" if self._has_mature_months() else "left_out", horizon)

    def unbiased_treatment(self, horizon: int | None) -> Treatment | None:
        """For measuring a version with this horizon. None where a training would be stopped."""
        try:
            treatment = self.treatment(horizon if self.has_ages else None)
        except InvalidInput:  # too few loans were watched up to the horizon
            return None
        is_blocked = any(found.code == "open_loans" for found in self.warnings(treatment, horizon))
        return None if is_blocked else treatment

    def was_watched_for(self, horizon: float) -> bool:
        """Whether enough of a split's loans were, or else few last so long."""
        longest = self._default_horizon
        if longest is None or horizon <= longest or self._share_open_at(longest) <= FEW_LAST:
            return True
        count = (self._watched >= horizon).sum()
        return bool(count >= max(MIN_WATCHED, MIN_WATCHED_SHARE * len(self._watched)))

    def used(self, treatment: OpenLoanTreatment | None) -> NDArray:
        """A mask of the rows that a training learns from."""
        if treatment == "split":
            return self.has_ended | (self.is_loan & self.has_start)
        if treatment == "mature_months":
            return self.has_ended & (self._is_in_mature_month | ~self.has_start)
        return self.has_ended

    def observed(self, rows: NDArray, horizon: int | None) -> Observations:
        """What is known of these rows. Each counts once."""
        return self.dates.take(rows).observed(self.known_to[rows], horizon, np.ones(rows.sum()))

    def warnings(self, treatment: Treatment, asked_horizon: int | None) -> list[Notice]:
        """Those with the code `open_loans` are blockers."""
        warnings = [notice("outcomes_stop", **stop) for stop in self.stops]
        if treatment.name == "split" and treatment.horizon and not asked_horizon:
            share = self._share_open_at(treatment.horizon)
            if share > MAX_OPEN_AT_HORIZON:
                warnings.append(notice("open_loans.young", horizon=treatment.horizon, share=share))
        if treatment.name == "mature_months":
            left_out = self.loans - int(self.used(treatment.name).sum())
            warnings.append(notice("immature_months", count=left_out, among=self.loans))
        ignored = self._open_loans_ignored(treatment.name)
        if ignored > MAX_LEFT_OUT * self.loans:
            warnings.append(notice("open_loans.left_out", count=ignored, among=self.loans))
        too_young = self._too_young_to_be_good(treatment)
        if too_young > MAX_LEFT_OUT * self.loans:
            warnings.append(notice("open_loans.marked_good", count=too_young, among=self.loans))
        return warnings

    def _too_young_to_be_good(self, treatment: Treatment) -> int:
        """Good loans without an end, at ages by which most defaults are still to come.

        A column that flags the defaults calls every running loan good.
        """
        used = self.used(treatment.name)
        seen = self.observed(used, treatment.horizon)
        is_undated = np.isnan(seen.ended) & ~seen.is_open
        default_ages = seen.ended[~seen.positive & ~is_undated]
        if len(default_ages) < MIN_DEFAULTS_FOR_CURVE:
            return 0
        return int((seen.positive & is_undated & (seen.watched < np.median(default_ages))).sum())

    def _open_loans_ignored(self, treatment: OpenLoanTreatment | None) -> int:
        """The open loans for which nothing makes up."""
        if treatment == "left_out":
            return self.open_loans
        return int((self.is_loan & ~self.has_ended & ~self.has_start).sum()) - self.erased

    @cached_property
    def _watched(self) -> NDArray:
        """Of the loans that a split uses. It is infinite for an ended loan without a start."""
        return self.observed(self.used("split"), None).watched

    @cached_property
    def _default_horizon(self) -> int | None:
        """None means a loan's whole life, which a history without dates shows."""
        longest_first = np.sort(self._watched)[::-1]
        watched = longest_first[math.ceil(WATCHED_SHARE * len(longest_first)) - 1]
        return None if np.isinf(watched) else int(np.clip(watched, 1, MAX_HORIZON_MONTHS))

    def _share_open_at(self, age: int) -> float:
        """Of the loans that are old enough. With none, it is 1."""
        rows = self.used("split") & (months_between(self.dates.started, self.known_to) >= age)
        lasted = months_between(self.dates.started, self.dates.ended) > age
        return float((lasted | ~self.has_ended)[rows].mean()) if rows.any() else 1.0

    def _check_was_watched(self, horizon: int) -> None:
        if self.was_watched_for(horizon):
            return
        count = int((self._watched >= horizon).sum())
        raise InvalidInput(
            notice("horizon_too_long", horizon=horizon, count=count, longest=self._default_horizon)
        )

    @cached_property
    def _is_in_mature_month(self) -> NDArray:
        is_counted = self.is_loan & self.has_start
        _, months = np.unique(self.dates.started.astype("datetime64[M]"), return_inverse=True)
        ended = np.bincount(months, is_counted & self.has_ended)
        return is_counted & (ended >= MATURE_SHARE * np.bincount(months, is_counted))[months]

    def _has_mature_months(self) -> bool:
        """Where no open loan has a start, every month would only seem mature."""
        if not (self.is_loan & ~self.has_ended & self.has_start).any():
            return False
        outcomes = self.dates.is_good[self.used("mature_months")]
        return bool(np.bincount(outcomes, minlength=2).min() >= MIN_MATURE_PER_OUTCOME)


def realised_factors(weights: NDArray, is_repaid: NDArray, is_unended: NDArray) -> NDArray:
    """What to multiply each ending's realised profit by, if it stands for `weights` loans.

    A loan that is open past the horizon has realised nothing yet, so the repaid ones stand for it.
    They cannot stand for many, and then every factor is NaN.
    """
    unended = weights[is_unended].sum()
    repaid = weights[is_repaid].sum()
    if not unended:
        return np.ones(len(weights))
    if unended > MAX_LEFT_OUT * weights.sum() or not repaid:
        return np.full(len(weights), np.nan)
    return np.where(is_repaid, 1 + unended / repaid, 1)


def _latest_day(dates: LoanDates) -> np.datetime64:
    """A start in the future is a plan or a slip. It shows nothing of what is known."""
    today = np.datetime64(datetime.now(UTC).date())
    days = np.concatenate([dates.started[dates.started <= today], dates.ended])
    return np.fmax.reduce(days, initial=np.datetime64("NaT", "D"))
