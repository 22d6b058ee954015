"""Labelled examples with their costs, and ways to divide them."""

from dataclasses import dataclass, field, fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.costs import reduce_costs
from cssvm.scoring.encoder import Encoder, FeatureType

MIN_SAMPLED = 5
SMALL_TABLE = 2000
# A stake this many times the 99th percentile of its kind is most likely a mistake.
EXTREME_STAKE = 20


@dataclass(frozen=True)
class LabelledTable:
    types: dict[str, FeatureType]
    # Numbers as floats with NaN for missing, and categories as text with None.
    columns: dict[str, NDArray]
    positive: NDArray
    # What a wrong answer on each example costs.
    own_costs: NDArray
    # The four costs as known before the label; NaN where only the example's own is known.
    costs: NDArray
    # How many examples each row stands for. Left out, it is 1.
    counts: NDArray = field(default_factory=lambda: np.ones(0), kw_only=True)
    # Rows with the same id are copies of one example. Left out, each row has its own.
    example_ids: NDArray = field(default_factory=lambda: np.ones(0), kw_only=True)
    # The values of each number that are codes and not amounts.
    special: dict[str, list[float]] = field(default_factory=dict, kw_only=True)
    # The levels of each ordered category, from low to high.
    orders: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    # For a scorecard: the levels of a category that must share their points.
    groups_of_levels: dict[str, list[list[str | None]]] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.counts):
            object.__setattr__(self, "counts", np.ones(len(self)))
        if not len(self.example_ids):
            object.__setattr__(self, "example_ids", np.arange(len(self)))

    def __len__(self) -> int:
        return len(self.positive)

    @property
    def has_copies(self) -> NDArray:
        """A mask of the rows that are not their example's only one."""
        return np.bincount(self._first_copies)[self._first_copies] > 1

    @property
    def distinct(self) -> Self:
        """The first copy of each example."""
        is_first = self.is_first_copy
        return self if is_first.all() else self.take(is_first)

    @property
    def is_first_copy(self) -> NDArray:
        return self._first_copies == np.arange(len(self))

    @property
    def quoted(self) -> NDArray:
        """A mask of the rows that have a gain and a loss, and not just their own cost."""
        return ~np.isnan(self.costs[:, 0])

    def fit_encoder(self, anonymous: bool = False) -> Encoder:
        """An example counts once, or its copies would make a rare level seem common."""
        named = {name: chain(*groups) for name, groups in self.groups_of_levels.items()}
        columns = self.distinct.columns
        return Encoder.fit(
            self.types, columns, self.special, anonymous, orders=self.orders, named=named
        )

    def stakes(self) -> NDArray:
        """The cost of a false negative and of a false positive; NaN where only one is known."""
        stakes = np.full((len(self), 2), np.nan)
        stakes[self.quoted] = reduce_costs(self.costs[self.quoted])
        stakes[np.arange(len(self)), np.where(self.positive, 0, 1)] = self.own_costs
        return stakes

    def extreme_stakes(self) -> NDArray:
        """A mask of the `stakes` that are far above nearly all others of their kind."""
        stakes = self.stakes()
        usual = [_highest_usual(amounts) for amounts in stakes.T]
        return stakes > EXTREME_STAKE * np.array(usual)

    def with_usual_stakes(self, estimates: NDArray) -> Self:
        """Each extreme stake becomes its estimate, so that its size cannot sway a fit."""
        extreme = self.extreme_stakes()
        if not extreme.any():
            return self
        own = np.arange(len(self)), np.where(self.positive, 0, 1)
        costs = self.costs.copy()
        costs[:, 0] = np.where(extreme[:, 0], costs[:, 2] - estimates[:, 0], costs[:, 0])
        costs[:, 1] = np.where(extreme[:, 1], costs[:, 3] + estimates[:, 1], costs[:, 1])
        own_costs = np.where(extreme[own], estimates[own], self.own_costs)
        return replace(self, own_costs=own_costs, costs=costs)

    def costs_or(self, estimates: NDArray) -> NDArray:
        """The four costs to decide with: those known before the label, or else `estimates`."""
        return np.where(np.isnan(self.costs), estimates, self.costs)

    def take(self, rows: NDArray | slice) -> Self:
        """These rows of every array, those of a subclass included."""
        values = {member.name: getattr(self, member.name) for member in fields(self)}
        taken: dict[str, Any] = {
            name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)
        }
        taken["columns"] = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, **taken)

    def stratified_folds(self, count: int, seed: int) -> NDArray:
        """Each row's fold, from 0 to count - 1.

        Every fold has the same mix of classes. The copies of an example share a fold.
        """
        rows = np.unique(self._first_copies)
        order = rows[
            np.lexsort((np.random.default_rng(seed).random(len(rows)), self._strata[rows]))
        ]
        fold_of_row = np.empty(len(self), int)
        fold_of_row[order] = np.arange(len(rows)) % count
        return fold_of_row[self._first_copies]

    def folds(self, seed: int) -> list[NDArray]:
        """A mask of the held-out rows of each fold."""
        examples = len(np.unique(self.example_ids))
        count = min(examples, 5 if examples < SMALL_TABLE else 3)
        fold_of_row = self.stratified_folds(count, seed)
        return [fold_of_row == fold for fold in range(count)]

    def sample(self, most_rows: int, seed: int) -> Self:
        """About `most_rows` rows that keep the mix of classes, and enough of each."""
        return self if len(self) <= most_rows else self.take(self.sampled_rows(most_rows, seed))

    def sampled_rows(self, most_rows: int, seed: int) -> NDArray:
        """The mask of a `sample`."""
        order = np.random.default_rng(seed).permutation(np.unique(self._first_copies))
        strata = self._strata[order]
        chosen = np.zeros(len(self), bool)
        for stratum in np.unique(strata):
            rows = order[strata == stratum]
            chosen[rows[: max(MIN_SAMPLED, len(rows) * most_rows // len(self))]] = True
        return chosen[self._first_copies]

    @property
    def _first_copies(self) -> NDArray:
        """For each row, the place of its example's first row."""
        _, first, example = np.unique(self.example_ids, return_index=True, return_inverse=True)
        return first[example]

    @property
    def _strata(self) -> NDArray:
        # A fold needs rows of each class that cost something, however few there are.
        return np.where(self.has_copies, -1, 2 * self.positive + (self.own_costs > 0))


def _highest_usual(amounts: NDArray) -> float:
    """The 99th percentile of the amounts above zero."""
    above_zero = amounts[amounts > 0]
    return np.quantile(above_zero, 0.99, method="lower") if len(above_zero) else np.inf
