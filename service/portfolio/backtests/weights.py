"""How many loans each ending stands for, so that the open loans bias no figure of a back-test."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.censoring import Observations
from cssvm.limits import Rate
from cssvm.tuned import LabelledTable, ending_weights
from service.training.open_loans import (
    MAX_LEFT_OUT,
    MIN_WATCHED,
    WATCHED_SHARE,
    LoanStates,
    realised_factors,
)

# With this confidence, some loans are younger than the rest by more than chance.
YOUNGER_CONFIDENCE = 0.999
# An open loan passes its weight on to loans that are like it in these, if they tell its age.
LIKENESS = ("probability_bad", "gain", "loss")

# `good` is the reported outcome. `seen_good` is the one at the horizon, of a row that is measured.
IS_SEEN = pl.col("seen_good").is_not_null()
IS_AS_REPORTED = (pl.col("seen_good") == pl.col("good")).fill_null(False)
HAS_REALISED_PROFIT = (
    IS_SEEN & pl.col("good").is_not_null() & pl.col("realised_profit").is_not_null()
)


@dataclass(frozen=True)
class Weighting:
    """The methods take masks of the `rows`."""

    rows: pl.DataFrame
    states: LoanStates
    horizon: int | None
    # A loan that was watched for so many months shows how loans end.
    old_age: float

    def by_actions(self, loans: NDArray, action_pairs: NDArray) -> NDArray:
        """A weight for each of the `loans`, and NaN for other rows. All NaN if they are too young.

        Those who swap may be older or younger than the rest, as after a change of policy. So each
        pair of actions gets its own weights. One that is too small keeps those of all.
        """
        no_weights = np.full(len(self.rows), np.nan)
        if not (loans.any() and self._can_stand_alone(loans)):
            return no_weights
        weights = no_weights.copy()
        weights[loans] = self._weights_among(loans)
        for pair in np.unique(action_pairs[loans]):
            of_pair = loans & (action_pairs == pair)
            if self._can_stand_alone(of_pair):
                weights[of_pair] = self._weights_among(of_pair)
            elif self._are_younger(of_pair, loans):
                return no_weights
        return weights

    def _can_stand_alone(self, loans: NDArray) -> bool:
        """Whether these loans can be weighted by themselves. A few old ones would be noise."""
        if self._seen(loans).is_open.mean() <= MAX_LEFT_OUT:
            return True
        # The oldest tenth always passes for old, as when a training chooses its horizon.
        old_loans = max(self._is_old(loans).sum(), WATCHED_SHARE * loans.sum())
        if old_loans < MIN_WATCHED:
            return False
        return replace(self.states, is_loan=loans).was_watched_for(self.old_age)

    def _are_younger(self, some: NDArray, loans: NDArray) -> bool:
        share_old = Rate(self._is_old(some).sum(), some.sum())
        _, highest = share_old.interval(YOUNGER_CONFIDENCE)
        return bool(highest < self._is_old(loans).mean())

    def _weights_among(self, loans: NDArray) -> NDArray:
        seen = self._seen(loans)
        # The weights use no costs, but the table must have some.
        table = LabelledTable(
            types=dict.fromkeys(LIKENESS, "number"),
            columns={name: self.rows[name].to_numpy()[loans] for name in LIKENESS},
            positive=seen.positive,
            own_costs=np.ones(loans.sum()),
            costs=np.full((loans.sum(), 4), np.nan),
        )
        return ending_weights(table, seen)

    def _is_old(self, loans: NDArray) -> NDArray:
        return self._seen(loans).watched >= self.old_age

    def _seen(self, loans: NDArray) -> Observations:
        return self.states.observed(loans, self.horizon)


def realised_weight(rows: pl.DataFrame) -> pl.Expr:
    """The weights for realised profits, from the rows' `weight`."""
    factors = realised_factors(
        weights=rows["weight"].fill_null(0).to_numpy(),
        is_repaid=rows["good"].fill_null(False).to_numpy(),
        is_unended=rows["good"].is_null().to_numpy(),
    )
    return pl.when(HAS_REALISED_PROFIT).then(pl.Series(factors).fill_nan(None) * pl.col("weight"))
