"""A book of loans, and its two uses: rows to fit a model to, and rows to measure it on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.censoring import Observations
from cssvm.limits import set_aside
from cssvm.tuned import chance_negative, ending_weights, estimated_stakes, split_open
from service.core.errors import InvalidInput
from service.core.loan_ages import DefaultCurve
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.data.reading.summary import Summary
from service.models.record import LoanAges
from service.training.data import IS_ASSUMED, CostSources, read_training_data
from service.training.incomplete_months import rows_to_train_on
from service.training.open_loans import LoanStates, Treatment
from service.training.schemas import TrainingOptions


class OpenLoans(NamedTuple):
    """What a book with open loans knows of each loan, whether it is open or not."""

    seen: Observations
    # How many loans its ending stands for. An open loan has 0.
    weights: NDArray
    # Its gain and its loss.
    stakes: NDArray


@dataclass(frozen=True)
class Book:
    # A row for each loan. An open one passes for good, so read outcomes from `endings` only.
    loans: TrainingData
    # None unless open loans are used.
    open_loans: OpenLoans | None = None

    def take(self, rows: NDArray) -> Self:
        if not self.open_loans:
            return type(self)(self.loans.take(rows))
        seen, weights, stakes = self.open_loans
        taken = OpenLoans(seen.take(rows), weights[rows], stakes[rows])
        return type(self)(self.loans.take(rows), taken)

    def with_selected(self, places: NDArray | None) -> Self:
        """Mark the model's own approvals. The other loans' endings then stand for those alone."""
        if places is None:
            return self
        loans = replace(self.loans, is_selected=np.isin(self.loans.places, places))
        if not self.open_loans:
            return type(self)(loans)
        others = loans.is_unselected
        weights = self.open_loans.weights.copy()
        weights[others] = ending_weights(loans.unselected, self.open_loans.seen.take(others))
        return type(self)(loans, self.open_loans._replace(weights=weights))

    @property
    def is_open(self) -> NDArray:
        """A loan that has reached the horizon is not."""
        return self.open_loans.seen.is_open if self.open_loans else np.zeros(len(self.loans), bool)

    @property
    def may_guarantee(self) -> NDArray:
        """A mask of the loans that a guarantee may count. Each must have reached the horizon."""
        if not self.open_loans:
            return self.loans.is_unselected
        seen = self.open_loans.seen
        return self.loans.is_unselected & (seen.watched >= seen.horizon)

    @cached_property
    def endings(self) -> TrainingData:
        """The rows to measure on: the loans whose outcome was seen, weighted to stand for all."""
        if not self.open_loans:
            return self.loans
        weighted = replace(self.loans, counts=self.loans.counts * self.open_loans.weights)
        return weighted.take(~self.is_open)

    def rows_to_fit(self, options: TrainingOptions) -> TrainingData:
        """Each open loan enters twice: as bad, and as good."""
        is_aside = self._drawn_for_guarantee(options)
        marked = replace(self, loans=replace(self.loans, for_guarantee=is_aside))
        if not self.open_loans:
            return marked.loans
        chance_bad = np.where(self.loans.good, 0.0, 1.0)
        if self.is_open.any():
            # A guarantee's loans must not reach the fit, even through the split of the others.
            seen = self.open_loans.seen.take(~is_aside)
            chance_bad[~is_aside] = chance_negative(self.loans.take(~is_aside), seen, options.seed)
        return marked._split(chance_bad)

    def default_curve(self, fitted_to: TrainingData) -> DefaultCurve | None:
        """Of a book with open loans. It allows for the risk that its `rows_to_fit` gave to each."""
        assert self.open_loans
        return DefaultCurve.fit(self.open_loans.seen, fitted_to.distinct.chance_bad)

    def rows_as_fitted(self, places: NDArray, chance_bad: NDArray | None) -> TrainingData:
        """The rows of an earlier fit, from each one's place and `chance_bad`."""
        book = self.take(np.isin(self.loans.places, places))
        if chance_bad is None:
            return book.loans
        return book._split(chance_bad[np.unique(places, return_index=True)[1]])

    def _drawn_for_guarantee(self, options: TrainingOptions) -> NDArray:
        is_aside = np.zeros(len(self.loans), bool)
        if options.policy.limits and options.policy.guaranteed:
            limits = options.policy.limits.for_library()
            rng = np.random.default_rng(options.seed)
            eligible = self.may_guarantee
            is_aside[eligible] = set_aside(self.loans.good[eligible], limits, rng)
        return is_aside

    def _split(self, chance_bad: NDArray) -> TrainingData:
        assert self.open_loans
        loans = replace(self.loans, chance_bad=chance_bad)
        return split_open(loans, chance_bad, self.open_loans.stakes)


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
    states = replace(states, as_of=np.datetime64(recorded["as_of"] or "NaT", "D"))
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
    loans, stakes = _with_every_cost(loans)

    book = Book(loans)
    if treatment.name == "split":
        book = Book(loans, OpenLoans(seen, ending_weights(loans, seen), stakes))
    if not (treatment.name or states.has_ages or options.as_of):
        return Reading(book, sources, None, [])

    curve = None if book.open_loans else DefaultCurve.fit(seen)
    ended_good = (states.has_ended & states.dates.is_good)[used]
    ages: LoanAges = {
        "open_loans": states.open_loans,
        "treatment": treatment.name,
        "as_of": None if np.isnat(states.as_of) else str(states.as_of),
        "horizon_months": treatment.horizon,
        "reached_horizon": int((seen.positive & ~seen.is_open & ~ended_good).sum()),
        "left_out": states.loans - len(loans),
        "default_curve": curve.shares if curve else None,
    }
    return Reading(book, sources, ages, [])


def _with_outcomes(frame: pl.DataFrame, used: NDArray, seen: Observations) -> pl.DataFrame:
    """Give the `used` rows the outcomes that were `seen`, and all others none.

    What a loan cost or earned belongs to its reported outcome. So it goes where that is not used.
    """
    outcomes = np.full(len(frame), "", "U4")
    outcomes[used] = np.where(seen.positive, "good", "bad")
    is_open = np.zeros(len(frame), bool)
    is_open[used] = seen.is_open
    is_as_reported = (frame["outcome"].fill_null("").to_numpy() == outcomes) & ~is_open
    as_reported = pl.when(pl.Series(is_as_reported))
    return frame.with_columns(
        outcome=pl.Series(outcomes).replace("", None),
        misclassification=as_reported.then("misclassification"),
        realised_profit=as_reported.then("realised_profit"),
        **{IS_ASSUMED: pl.Series(~is_as_reported)},
    )


def _with_every_cost(loans: TrainingData) -> tuple[TrainingData, NDArray]:
    """The loans, and each one's gain and loss. An open loan that states none gets estimates.

    Leaving it out would bring the bias back.
    """
    stakes = loans.stakes()
    lacks_own_cost = np.isnan(loans.own_costs)
    # The checks at submission read no features, and refuse a book without costs.
    can_estimate = loans.types and (stakes > 0).any(axis=0).all()
    if not (lacks_own_cost.any() and can_estimate):
        return loans, stakes
    stakes = estimated_stakes(loans)
    own_costs = np.where(lacks_own_cost, stakes[:, 0], loans.own_costs)
    return replace(loans, own_costs=own_costs), stakes
