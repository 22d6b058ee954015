"""A book of loans, and its two uses: rows to fit a model to, and rows to measure it on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.censoring import Observations
from cssvm.limits import set_aside
from cssvm.tuned import chance_negative, ending_weights, estimated_stakes, split_open
from service.core.loan_ages import DefaultCurve
from service.core.training_data import TrainingData
from service.training.schemas import TrainingOptions


class OpenLoans(NamedTuple):
    """What a book with open loans knows of each loan, whether it is open or not."""

    seen: Observations
    # How many loans its ending stands for. An open loan has 0.
    weights: NDArray


@dataclass(frozen=True)
class Book:
    # A row for each loan. An open one passes for good, so read outcomes from `endings` only.
    loans: TrainingData
    # None unless open loans are used.
    open_loans: OpenLoans | None = None

    @classmethod
    def of(cls, loans: TrainingData, seen: Observations | None) -> Self:
        """Give `seen` if open loans are used."""
        loans, _ = _with_every_cost(replace(loans, is_cost_estimated=np.isnan(loans.own_costs)))
        return cls(loans, OpenLoans(seen, ending_weights(loans, seen)) if seen else None)

    def take(self, rows: NDArray) -> Self:
        if not self.open_loans:
            return type(self)(self.loans.take(rows))
        seen, weights = self.open_loans
        return type(self)(self.loans.take(rows), OpenLoans(seen.take(rows), weights[rows]))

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
        chance_bad = np.where(self.loans.good, 0.0, 1.0)
        if self.open_loans and self.is_open.any():
            # A guarantee's loans must not reach the fit, even through the split of the others.
            seen = self.open_loans.seen.take(~is_aside)
            chance_bad[~is_aside] = chance_negative(self.loans.take(~is_aside), seen, options.seed)
        return marked._as_rows(chance_bad, ~is_aside)

    def default_curve(self, fitted_to: TrainingData) -> DefaultCurve | None:
        """Of a book with open loans. It allows for the risk that its `rows_to_fit` gave to each."""
        assert self.open_loans
        return DefaultCurve.fit(self.open_loans.seen, fitted_to.distinct.chance_bad)

    def rows_as_fitted(self, places: NDArray, chance_bad: NDArray | None) -> TrainingData:
        """The rows of an earlier fit, from each one's place and an open loan's `chance_bad`."""
        book = self.take(np.isin(self.loans.places, places))
        chances = np.where(book.loans.good, 0.0, 1.0)
        if chance_bad is not None:
            _, first_copies = np.unique(places, return_index=True)
            stored = chance_bad[first_copies]
            chances = np.where(np.isnan(stored), chances, stored)
        return book._as_rows(chances, np.ones(len(chances), bool))

    def _drawn_for_guarantee(self, options: TrainingOptions) -> NDArray:
        is_aside = np.zeros(len(self.loans), bool)
        if options.policy.limits and options.policy.guaranteed:
            limits = options.policy.limits.for_library()
            rng = np.random.default_rng(options.seed)
            eligible = self.may_guarantee
            is_aside[eligible] = set_aside(self.loans.good[eligible], limits, rng)
        return is_aside

    def _as_rows(self, chance_bad: NDArray, is_fitted: NDArray) -> TrainingData:
        loans, stakes = self._with_costs_estimated_on(is_fitted)
        if not self.open_loans:
            return loans
        return split_open(replace(loans, chance_bad=chance_bad), chance_bad, stakes)

    def _with_costs_estimated_on(self, rows: NDArray) -> tuple[TrainingData, NDArray]:
        """The loans and their stakes. Estimating anew keeps the test loans' costs out of a fit."""
        stakes = self.loans.stakes()
        is_estimated = self.loans.is_cost_estimated
        if is_estimated is None or not is_estimated.any():
            return self.loans, stakes
        estimated, their_stakes = _with_every_cost(self.loans.take(rows))
        stakes[rows] = their_stakes
        own_costs = self.loans.own_costs.copy()
        own_costs[rows] = estimated.own_costs
        return replace(self.loans, own_costs=own_costs), stakes


def _with_every_cost(loans: TrainingData) -> tuple[TrainingData, NDArray]:
    """The loans, and each one's gain and loss. An open loan that states none gets estimates.

    Leaving it out would bring the bias back.
    """
    is_estimated = loans.is_cost_estimated
    if is_estimated is None or not is_estimated.any():
        return loans, loans.stakes()
    stated = replace(loans, own_costs=np.where(is_estimated, np.nan, loans.own_costs))
    # The checks at submission read no features, and refuse a book without costs.
    if not (loans.types and (stated.stakes() > 0).any(axis=0).all()):
        return loans, loans.stakes()
    stakes = estimated_stakes(stated)
    return replace(loans, own_costs=np.where(is_estimated, stakes[:, 0], loans.own_costs)), stakes
