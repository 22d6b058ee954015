"""How old loans are, and at which ages they default. Every age is in months."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.censoring import Endings, Observations
from service.core.application import DAY_LENGTH, MONTH_LENGTH

# A day counts as this share of a month, so that no day is past the first of the next month.
DAY = 1 / 31
MIN_DEFAULTS_FOR_CURVE = 30
MAX_HORIZON_MONTHS = 600
# Up to this share of the defaults that count may really have come after the horizon.
MAX_LATE_SHARE = 0.05
# A lender's clock is at most this far ahead of UTC.
LATEST_TIME_ZONE = timedelta(hours=14)


def latest_today() -> str:
    """Any later day is in the future, wherever the lender is."""
    return (datetime.now(UTC) + LATEST_TIME_ZONE).date().isoformat()


def ends_before_start(end: str, start: str) -> bool:
    """Of ISO days. A month reads as its first day, and a loan may end in its first month."""
    length = MONTH_LENGTH if end.endswith("-01") else DAY_LENGTH
    return end[:length] < start[:length]


def as_days(dates: Sequence[str | None] | NDArray) -> NDArray:
    """ISO dates or times as NumPy's days. None and an empty text become NaT."""
    return np.array([(date or "")[:DAY_LENGTH] for date in dates], "datetime64[D]")


def months_between(start: ArrayLike, end: ArrayLike) -> NDArray:
    """Calendar months from day to day: 15 January to 15 April is exactly 3. NaN for NaT."""
    start_months, start_days = _months_and_days(start)
    end_months, end_days = _months_and_days(end)
    # Rounding makes equal ages equal floats, whichever dates they came from.
    return (end_months - start_months + (end_days - start_days) * DAY).round(6)


def _months_and_days(dates: ArrayLike) -> tuple[NDArray, NDArray]:
    days = np.asarray(dates, "datetime64[D]")
    months = days.astype("datetime64[M]")
    since_1970 = (months - np.datetime64("1970-01")) / np.timedelta64(1, "M")
    return since_1970, (days - months) / np.timedelta64(1, "D")


class LoanDates(NamedTuple):
    """Loans as they were reported, in one array for each field."""

    # From `as_days`.
    started: NDArray
    ended: NDArray
    is_good: NDArray
    is_bad: NDArray

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(field[rows] for field in self))

    def observed(self, known_to: NDArray, horizon: int | None, counts: NDArray) -> Observations:
        """What was known of each loan on its day in `known_to`. Positive means good.

        A loan that lasts until the horizon is good, whatever came later. An ending without a date
        is taken to lie within both limits. Leave out the open loans that have no start.
        """
        limit = horizon or np.inf
        watched = np.nan_to_num(months_between(self.started, known_to).clip(0), nan=np.inf)
        has_ended = (self.is_good | self.is_bad) & ~(self.ended > known_to)
        ended = np.where(has_ended, months_between(self.started, self.ended).clip(0), np.nan)
        reached = np.where(has_ended, ended > limit, watched >= limit)
        return Observations(
            is_open=~has_ended & ~reached,
            positive=~(self.is_bad & has_ended) | reached,
            ended=np.where(reached, limit, ended),
            watched=watched,
            counts=counts,
            horizon=limit,
        )


def undated_defaults_matter(lives: Observations, horizon: int) -> bool:
    """Whether many defaults of unknown age may lie beyond the horizon. `lives` has no horizon.

    Only a loan older than the horizon can have defaulted after it. If enough such defaults have a
    date, they show how many did. Otherwise all may have.
    """
    is_default = ~lives.positive & ~lives.is_open
    ages = lives.ended[is_default & (lives.watched > horizon)]
    known_ages = ages[~np.isnan(ages)]
    late_share = (known_ages > horizon).mean() if len(known_ages) >= MIN_DEFAULTS_FOR_CURVE else 1
    counted = is_default.sum() - (known_ages > horizon).sum()
    return bool(late_share * np.isnan(ages).sum() > MAX_LATE_SHARE * counted)


@dataclass(frozen=True)
class DefaultCurve:
    """Of the loans that default, the share that have done so by each whole month of age, from 0."""

    shares: list[float]

    @classmethod
    def fit(cls, seen: Observations, chance_bad: NDArray | None = None) -> Self | None:
        """None if few defaults have an age. `chance_bad` is what a model says of each loan now."""
        is_default = ~seen.positive & ~seen.is_open
        ages = seen.ended[is_default & ~np.isnan(seen.ended)]
        if len(ages) < max(MIN_DEFAULTS_FOR_CURVE, is_default.sum() / 2):
            return None
        months = np.arange(min(np.ceil(ages.max()), MAX_HORIZON_MONTHS) + 1)
        return cls(Endings(seen, chance_bad).negative_by(months).round(5).tolist())

    def by(self, ages: NDArray) -> NDArray:
        """The share at each age. A loan with the probability p has defaulted with p times that."""
        return np.interp(ages, np.arange(len(self.shares)), self.shares, left=0, right=1)
