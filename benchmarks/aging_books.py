"""Books of loans that age day by day, under the product's test for the alert `bad_rate`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.core.loan_ages import DefaultCurve, months_between
from service.decisions.loan_timing import AgedLoans, Timing
from service.portfolio.monitoring.bad_rate_alerts import excess_defaults
from service.portfolio.monitoring.cohorts import Cohorts

FIRST_DAY = np.datetime64("2004-01-01")
DAYS_IN_MONTH = 365.25 / 12
# The ages between which defaults are spread evenly.
DEFAULT_AGES = (4, 24)
TERM_MONTHS = 36


class SimulatedBook(NamedTuple):
    """Each loan's whole life."""

    starts: NDArray
    risks: NDArray
    is_bad: NDArray
    ends: NDArray

    def on(self, day: np.datetime64) -> Cohorts:
        """What the service knows on that day, if each ending is reported at once."""
        starts, risks, is_bad, ends = (column[self.starts <= day] for column in self)
        ones = np.ones(len(starts))
        loans = AgedLoans(
            age=months_between(starts, day),
            is_open=ends > day,
            is_bad=is_bad & (ends <= day),
            default_age=np.ceil(months_between(starts, ends)),
            is_dated=ones > 0,
            counts=ones,
        )
        months = starts.astype("datetime64[M]")
        return Cohorts(loans, ones.astype(int), months, ones < 0, risks, risks, risks**2)


class Case(NamedTuple):
    # The true bad rate over the predicted one, for the loans from `since_month` on.
    factor: float = 1
    since_month: int = 0
    months: int = 36
    loans_a_month: int = 100
    bad_in_training: int = 300
    # Whether the version's level is off by as much as chance leaves it after such a training.
    level_is_estimated: bool = True
    # An estimated curve comes from the bad loans in training.
    curve: Literal["exact", "estimated"] | None = "exact"
    # How much later the defaults come than the curve says.
    months_late: float = 0


def even_curve(first: int, last: int) -> DefaultCurve:
    return DefaultCurve(np.interp(np.arange(last + 1), [first, last], [0, 1]).tolist())


def curve_of(case: Case, seed: int) -> DefaultCurve | None:
    if case.curve != "estimated":
        return even_curve(*DEFAULT_AGES) if case.curve else None
    ages = np.random.default_rng([seed, 1]).uniform(*DEFAULT_AGES, case.bad_in_training)
    return DefaultCurve((np.bincount(np.ceil(ages).astype(int)).cumsum() / len(ages)).tolist())


def after_months(days: NDArray | np.datetime64, months: NDArray | float) -> NDArray:
    return days + np.multiply(months, DAYS_IN_MONTH).astype("timedelta64[D]")


def simulate_book(case: Case, seed: int) -> SimulatedBook:
    """Its loans have probabilities of 12% on average."""
    rng = np.random.default_rng(seed)
    size = case.months * case.loans_a_month
    months = np.arange(size) // case.loans_a_month
    starts = after_months(FIRST_DAY, months + rng.random(size))
    risks = rng.uniform(0.04, 0.2, size)
    known = case.bad_in_training
    level = rng.gamma(known, 1 / known) if case.level_is_estimated else 1
    is_bad = rng.random(size) < risks * level * np.where(months >= case.since_month, case.factor, 1)
    ages = np.where(is_bad, rng.uniform(*DEFAULT_AGES, size) + case.months_late, TERM_MONTHS)
    return SimulatedBook(starts, risks, is_bad, after_months(starts, ages))


def alert_months(
    book: SimulatedBook, curve: DefaultCurve | None, bad_in_training: float, months: int
) -> Iterator[float]:
    """When there is an alert, in months from FIRST_DAY. Only a default can start one."""
    last_day = after_months(FIRST_DAY, months)
    for day in np.unique(book.ends[book.is_bad & (book.ends < last_day)]):
        if excess_defaults(book.on(day), Timing(curve), bad_in_training):
            yield float(months_between(FIRST_DAY, day))


def first_alerts(case: Case, simulations: int) -> NDArray:
    """For each simulation, the months from the change to the first alert. Infinite if none."""
    found = []
    for seed in range(simulations):
        curve = curve_of(case, seed)
        alerts = alert_months(simulate_book(case, seed), curve, case.bad_in_training, case.months)
        since_change = (month - case.since_month for month in alerts if month >= case.since_month)
        found.append(next(since_change, np.inf))
    return np.array(found)
