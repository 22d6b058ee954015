"""Reading a data set as a book of loans: which rows count, and with which outcomes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.censoring import Observations
from service.core.errors import InvalidInput
from service.core.loan_ages import DefaultCurve
from service.core.notices import Notice, notice
from service.data.reading.summary import Summary
from service.models.record import LoanAges
from service.training.book import Book
from service.training.data import IS_ASSUMED, CostSources, read_training_data
from service.training.incomplete_months import rows_to_train_on
from service.training.open_loans import LoanStates, Treatment, realised_factors
from service.training.schemas import TrainingOptions


class Reading(NamedTuple):
    book: Book
    cost_sources: CostSources
    # None if no loan is open, and none has an age. A split's curve is left to the fit.
    ages: LoanAges | None
    warnings: list[Notice]


def read_book(frame: pl.DataFrame, summary: Summary, options: TrainingOptions) -> Reading:
    """The book of a new training. The frame must hold the erased rows too."""
    frame, warnings = rows_to_train_on(frame, summary)
    states = LoanStates.of(frame, options.as_of, summary.erased)
    if options.as_of and not states.has_start.any():
        raise InvalidInput(notice("needs_dates.as_of"))
    treatment = states.treatment(options.horizon_months)
    reading = _read(frame, summary, options, states, treatment)
    return reading._replace(warnings=warnings + states.warnings(treatment, options.horizon_months))


def read_book_again(
    frame: pl.DataFrame, summary: Summary, options: TrainingOptions, recorded: LoanAges | None
) -> Reading:
    """The book as a version's training read it, although loans may have been erased since."""
    frame, _ = rows_to_train_on(frame, summary)
    if not recorded:
        loans, sources = read_training_data(frame, summary.types, options)
        return Reading(Book(loans), sources, None, [])
    states = LoanStates.of(frame, recorded["as_of"] if options.as_of else None, summary.erased)
    as_of = np.datetime64(recorded["as_of"] or "NaT", "D")
    states = replace(states, as_of=as_of, stops=recorded.get("outcome_stops", []))
    treatment = Treatment(recorded["treatment"], recorded["horizon_months"])
    return _read(frame, summary, options, states, treatment)


def watched_to_horizon(frame: pl.DataFrame, horizon: int | None) -> pl.DataFrame:
    """The frame with an outcome only for the loans that a guarantee may count.

    They are chosen by their age, and never by having ended. `horizon` is the version's.
    """
    states = LoanStates.of(frame)
    has_open_loans = (states.is_loan & ~states.has_ended & states.has_start).any()
    if not (horizon and states.has_ages):
        used = states.used("mature_months" if has_open_loans else None)
        return _with_outcomes(frame, used, states.observed(used, None))
    used = states.used("split")
    if has_open_loans:
        used[used] = states.observed(used, horizon).watched >= horizon
    return _with_outcomes(frame, used, states.observed(used, horizon))


def _read(
    frame: pl.DataFrame,
    summary: Summary,
    options: TrainingOptions,
    states: LoanStates,
    treatment: Treatment,
) -> Reading:
    used = states.used(treatment.name)
    seen = states.observed(used, treatment.horizon)
    loans, sources = read_training_data(_with_outcomes(frame, used, seen), summary.types, options)
    seen = replace(seen, counts=loans.counts)
    book = Book.of(loans, seen if treatment.name == "split" else None)
    ended_good = (states.has_ended & states.dates.is_good)[used]
    book = _with_realised_profits(book, states.has_ended[used], ended_good)
    if not (treatment.name or states.has_ages or options.as_of):
        return Reading(book, sources, None, [])

    curve = None if book.open_loans else DefaultCurve.fit(seen)
    ages: LoanAges = {
        "open_loans": states.open_loans,
        "treatment": treatment.name,
        "as_of": None if np.isnat(states.as_of) else str(states.as_of),
        "horizon_months": treatment.horizon,
        "reached_horizon": int((seen.positive & ~seen.is_open & ~ended_good).sum()),
        "left_out": states.loans - len(loans),
        "default_curve": curve.shares if curve else None,
    }
    if states.stops:
        ages["outcome_stops"] = list(states.stops)
    return Reading(book, sources, ages, [])


def _with_realised_profits(book: Book, has_ended: NDArray, is_repaid: NDArray) -> Book:
    """Those of the ended loans, made to stand for the loans that are open past the horizon."""
    if not book.open_loans:
        return book
    weights = book.loans.counts * book.open_loans.weights
    factors = realised_factors(weights, is_repaid, ~has_ended)
    profits = np.where(has_ended, factors * book.loans.profits, np.nan)
    return replace(book, loans=replace(book.loans, profits=profits))


def _with_outcomes(frame: pl.DataFrame, used: NDArray, seen: Observations) -> pl.DataFrame:
    """Give the `used` rows the outcomes that were `seen`, and all others none.

    A misclassification cost belongs to the reported outcome. So it goes where that is not used.
    """
    outcomes = np.full(len(frame), "", "U4")
    outcomes[used] = np.where(seen.positive, "good", "bad")
    is_open = np.zeros(len(frame), bool)
    is_open[used] = seen.is_open
    is_as_reported = (frame["outcome"].fill_null("").to_numpy() == outcomes) & ~is_open
    return frame.with_columns(
        outcome=pl.Series(outcomes).replace("", None),
        misclassification=pl.when(pl.Series(is_as_reported)).then("misclassification"),
        **{IS_ASSUMED: pl.Series(~is_as_reported)},
    )
