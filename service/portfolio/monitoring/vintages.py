"""A model's loans by the month in which they started, against what was expected at their ages."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from service.core.loan_ages import MAX_HORIZON_MONTHS
from service.decisions.loan_timing import Timing
from service.models.versions import stored_record
from service.portfolio.monitoring.cohorts import Cohorts
from service.portfolio.monitoring.schemas import Book, Vintage, VintageCurve

MAX_CURVES = 6
# A curve pools as few months as leaves at most MAX_CURVES. A longer book shows its latest years.
MONTHS_IN_CURVE = (1, 3, 6, 12)
# The estimate of how many good loans are still open settles within so many rounds.
ROUNDS = 30
# It starts from so many open loans, or the last loan of a small vintage would be sure to default.
PRIOR_OPEN_LOANS = 2

# By version.
Timings = dict[int, Timing]


class Tally(NamedTuple):
    """An array for each field, with a place for each month that has loans, oldest first."""

    months: NDArray
    loans: NDArray
    defaults: NDArray
    expected: NDArray


def read_timings(connection: Connection, model: str, cohorts: Cohorts) -> Timings:
    """Of the versions that have loans."""
    timings = {}
    # Versions without a curve share one, which takes a while to find.
    untrained: dict[int | None, Timing] = {}
    for version in np.unique(cohorts.version).tolist():
        trained = stored_record(connection, model, version).get("loan_ages") or {}
        horizon = trained.get("horizon_months")
        if trained.get("default_curve"):
            timings[version] = Timing.of(trained, cohorts.loans)
            continue
        if horizon not in untrained:
            untrained[horizon] = Timing.of(trained, cohorts.loans)
        timings[version] = untrained[horizon]
    return timings


def tally(cohorts: Cohorts, timings: Timings) -> Tally:
    months, places = np.unique(cohorts.month, return_inverse=True)
    counts = cohorts.loans.counts
    defaults = counts * _defaulted(cohorts, timings)
    expected = cohorts.risk * _due(cohorts, timings, cohorts.loans.age)
    return Tally(months, *(np.bincount(places, column) for column in (counts, defaults, expected)))


def vintages(cohorts: Cohorts, timings: Timings) -> list[Vintage]:
    return [
        Vintage(month=str(month), loans=loans, defaults=defaults, expected_defaults=expected)
        for month, loans, defaults, expected in zip(*tally(cohorts, timings), strict=True)
    ]


def open_book(cohorts: Cohorts, timings: Timings) -> Book:
    """An open loan will still default with the chance q = p * Sb / (p * Sb + (1 - p) * Sg).

    Sb and Sg are the shares of bad and of good loans that are still open at its age.
    """
    loans = cohorts.loans
    # Without a curve, an open loan's age says nothing, and q is p.
    has_curve = np.isin(cohorts.version, [key for key in timings if timings[key].curve])
    bad_left = np.where(has_curve, 1 - _due(cohorts, timings, loans.age), 1)
    good_left = np.where(has_curve, _good_loans_left(cohorts, bad_left), 1)
    # A row's loans are taken to have their mean p, weighted by what each is expected to lose.
    risk = _ratio(cohorts.risk_times_expected_loss, cohorts.expected_loss)
    losses = cohorts.expected_loss * _share_of_risk_left(risk, bad_left, good_left)
    return Book(
        open_loans=loans.counts[loans.is_open].sum(), expected_loss=losses[loans.is_open].sum()
    )


def _good_loans_left(cohorts: Cohorts, bad_left: NDArray) -> NDArray:
    """Sg for each row, from its vintage's repayments, by expectation maximisation."""
    loans = cohorts.loans
    _, places = np.unique(cohorts.month, return_inverse=True)
    repaid = np.bincount(places, loans.counts * ~(loans.is_open | loans.is_bad))
    risk = cohorts.risk / loans.counts
    good_left = np.ones(len(places))
    for _ in range(ROUNDS):
        will_default = cohorts.risk * _share_of_risk_left(risk, bad_left, good_left)
        will_repay = np.bincount(places, (loans.counts - will_default) * loans.is_open)
        will_repay = will_repay + PRIOR_OPEN_LOANS
        good_left = (will_repay / (will_repay + repaid))[places]
    return good_left


def _share_of_risk_left(risk: NDArray, bad_left: NDArray, good_left: NDArray) -> NDArray:
    """q / p."""
    return _ratio(bad_left, risk * bad_left + (1 - risk) * good_left)


def vintage_curves(cohorts: Cohorts, timings: Timings) -> list[VintageCurve]:
    """One for each month, quarter, half year or year."""
    for months in MONTHS_IN_CURVE:
        periods = cohorts.month.astype(int) // months
        if len(np.unique(periods)) <= MAX_CURVES:
            break
    latest = np.unique(periods)[-MAX_CURVES:]
    return [_curve(cohorts.take(periods == period), timings) for period in latest]


def _curve(cohorts: Cohorts, timings: Timings) -> VintageCurve:
    """It ends at the age that half of the loans have reached. Each step is of those that have."""
    loans = cohorts.loans
    median_age = np.quantile(loans.age, 0.5, weights=loans.counts, method="inverted_cdf")
    defaults = loans.counts * _defaulted(cohorts, timings)
    default_steps = []
    expected_steps = []
    due_before = np.zeros(len(defaults))
    for age in range(min(int(median_age), MAX_HORIZON_MONTHS) + 1):
        has_reached = loans.age >= age
        count = loans.counts[has_reached].sum()
        due = _due(cohorts, timings, np.full(len(defaults), age))
        default_steps.append(defaults[has_reached & (loans.default_age == age)].sum() / count)
        expected_steps.append((cohorts.risk * (due - due_before))[has_reached].sum() / count)
        due_before = due
    return VintageCurve(
        first_month=str(cohorts.month.min()),
        last_month=str(cohorts.month.max()),
        loans=loans.counts.sum(),
        default_rates=np.cumsum(default_steps).tolist(),
        expected_rates=np.cumsum(expected_steps).tolist(),
    )


def _due(cohorts: Cohorts, timings: Timings, ages: NDArray) -> NDArray:
    due = np.zeros(len(ages))
    for version, timing in timings.items():
        own = cohorts.version == version
        due[own] = timing.due(ages[own])
    return due


def _defaulted(cohorts: Cohorts, timings: Timings) -> NDArray:
    defaulted = np.zeros(len(cohorts.version), bool)
    for version, timing in timings.items():
        defaulted |= (cohorts.version == version) & timing.defaulted(cohorts.loans)
    return defaulted


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    """0 where the whole is 0."""
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole != 0)
