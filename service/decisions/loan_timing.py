"""How much of a loan's risk is due at its age, and which defaults count against a version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from service.core.loan_ages import (
    MAX_HORIZON_MONTHS,
    MIN_DEFAULTS_FOR_CURVE,
    DefaultCurve,
    as_days,
    months_between,
)
from service.decisions.loans import Loan

# Loans show a whole curve only once they are older than this share of their defaults.
NEARLY_ALL_DEFAULTS = 0.95
# This share of them must also have ended.
NEARLY_ALL_ENDED = 0.9
# Some lenders report no repayments. Their loans must instead be this many times as old as those
# defaults, and a year old.
QUIET_FACTOR = 1.5
MIN_QUIET_AGE = 12
# If one month's reports hold more of the defaults, they were a backlog, and their day says little.
MAX_SHARE_REPORTED_AT_ONCE = 0.2


class AgedLoans(NamedTuple):
    """Loans on one day, in an array for each field. Ages are in months."""

    age: NDArray
    is_open: NDArray
    is_bad: NDArray
    # A bad loan's age at its `outcome_at`. Without one it is the age at the report, a bound.
    default_age: NDArray
    is_dated: NDArray
    # How many loans each row stands for.
    counts: NDArray

    @classmethod
    def of(cls, loans: Sequence[Loan], today: np.datetime64) -> Self:
        starts = as_days([loan.start for loan in loans])
        endings = as_days([loan.ended_by for loan in loans])
        return cls(
            age=months_between(starts, today).clip(0),
            is_open=np.array([loan.outcome is None for loan in loans], bool),
            is_bad=np.array([loan.outcome == "bad" for loan in loans], bool),
            default_age=months_between(starts, endings).clip(0),
            is_dated=np.array([loan.outcome_at is not None for loan in loans], bool),
            counts=np.ones(len(loans)),
        )

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(field[rows] for field in self))


@dataclass(frozen=True)
class Timing:
    """When the defaults that a version predicts should come."""

    # None if it is not known.
    curve: DefaultCurve | None
    horizon_months: int | None = None

    @classmethod
    def of(cls, loan_ages: Mapping[str, Any] | None, book: AgedLoans) -> Self:
        """From the `loan_ages` of a version's record, or else from the model's older loans."""
        trained = loan_ages or {}
        horizon = trained.get("horizon_months")
        if trained.get("default_curve"):
            return cls(DefaultCurve(trained["default_curve"]), horizon)
        return cls(curve_of_older_loans(book, horizon), horizon)

    def due(self, ages: NDArray) -> NDArray:
        """A loan has defaulted by its age with its probability times this. With no curve, 1."""
        return self.curve.by(ages) if self.curve else np.ones(np.shape(ages))

    def defaulted(self, loans: AgedLoans) -> NDArray:
        """Within the horizon. As in a training, a default without a date is taken to be."""
        is_late = loans.is_dated & (loans.default_age > (self.horizon_months or np.inf))
        return loans.is_bad & ~is_late


def curve_of_older_loans(book: AgedLoans, horizon: int | None) -> DefaultCurve | None:
    """From the loans that are old enough to have shown nearly all their defaults, if any are.

    Younger loans would make every default look early. They could also bend the curve towards the
    very change that monitoring looks for.
    """
    counted = book._replace(is_bad=Timing(None, horizon).defaulted(book))
    for youngest in np.unique(np.floor(book.age)):
        older = counted.take(book.age >= youngest)
        if older.counts[older.is_bad].sum() < MIN_DEFAULTS_FOR_CURVE:
            break
        curve = _curve_seen(older, horizon)
        if curve and _is_whole(curve, older, horizon):
            return curve
    return None


def _curve_seen(loans: AgedLoans, horizon: int | None) -> DefaultCurve | None:
    """Of the defaults so far. None if few have a known age."""
    defaults = loans.take(loans.is_bad)
    total = defaults.counts.sum()
    undated = defaults.take(~defaults.is_dated)
    months_since_report = (undated.age - undated.default_age).clip(0).astype(int)
    largest_report = np.bincount(months_since_report, undated.counts).max(initial=0)
    if largest_report > MAX_SHARE_REPORTED_AT_ONCE * total:
        defaults = defaults.take(defaults.is_dated)
    if defaults.counts.sum() < max(MIN_DEFAULTS_FOR_CURVE, total / 2):
        return None
    months = np.ceil(defaults.default_age).clip(0, horizon or MAX_HORIZON_MONTHS).astype(int)
    so_far = np.bincount(months, defaults.counts).cumsum()
    return DefaultCurve((so_far / so_far[-1]).tolist())


def _is_whole(curve: DefaultCurve, loans: AgedLoans, horizon: int | None) -> bool:
    """Whether even the youngest of these loans is past the ages at which loans default."""
    age = loans.age.min()
    if horizon and age >= horizon:
        return True
    if np.average(~loans.is_open, weights=loans.counts) >= NEARLY_ALL_ENDED:
        return bool(curve.by(age) >= NEARLY_ALL_DEFAULTS)
    return bool(age >= MIN_QUIET_AGE and curve.by(age / QUIET_FACTOR) >= NEARLY_ALL_DEFAULTS)
