"""A table of points as plain data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.attribution import typical_reference
from cssvm.scoring.encoder import Columns, Encoder, FeatureType, Value
from cssvm.scoring.model import (
    SCORECARD,
    Assessment,
    Causes,
    EffectScale,
    Explanation,
    FeatureRows,
    ModelKind,
    Scorer,
    Shortlist,
)

ROWS_AT_ONCE = 1000
# Fewer points than this are rounding.
MIN_POINTS = 1e-6
# Harms are ranked as multiples of this, so that rounding errors break no tie. Being a power of two,
# it also makes their sums exact in any order.
HARM_STEP = 2.0**-30
# A number has a direction only if moving it that way wins back this share of its harm.
SHARE_WON_BACK = 0.25
# 20 points double the odds, and 600 points are odds of 50 to 1.
POINTS_PER_LOG_ODDS = 20 / math.log(2)
POINTS_AT_EVEN_ODDS = 600 - POINTS_PER_LOG_ODDS * math.log(50)
POINT_DECIMALS = 1


@dataclass(frozen=True)
class Axis:
    """The cells of one feature: one for each knot, one for each group, and one for all else.

    A number between two knots is shared between their cells, and beyond the last it stays in that.
    A number's groups hold special values, and a category's hold levels.
    """

    feature: str
    type: FeatureType
    knots: list[float]
    groups: list[list[Value]]

    @property
    def size(self) -> int:
        return len(self.knots) + len(self.groups) + 1

    @property
    def examples(self) -> list[Value]:
        """A value from each cell but the last."""
        return [*self.knots, *(group[0] for group in self.groups)]

    def locate(self, column: Sequence[Value] | NDArray) -> NDArray:
        """Each value's position among the cells: 2.25 is a quarter of the way from cell 2 to 3."""
        last = self.size - 1
        if self.type == "category":
            return np.array([self._cells.get(value, last) for value in column], float)
        values = np.asarray(column, float)
        positions = np.interp(values, *self._scale)
        positions[np.isnan(values)] = last
        for special, cell in self._cells.items():
            positions[values == special] = cell
        return positions

    def masses(self, positions: NDArray, weights: NDArray) -> NDArray:
        """How much of the rows' weight falls to each cell."""
        cells, onward = _split(positions, max(self.size, 2))
        own = np.bincount(cells, weights * (1 - onward), self.size + 1)
        return (own + np.bincount(cells + 1, weights * onward, self.size + 1))[: self.size]

    @cached_property
    def _cells(self) -> dict[Value, int]:
        numbered = enumerate(self.groups, len(self.knots))
        return {value: cell for cell, group in numbered for value in group}

    @cached_property
    def _scale(self) -> tuple[NDArray, NDArray]:
        return np.array(self.knots), np.arange(float(len(self.knots)))


@dataclass(frozen=True)
class Term:
    """The points for one feature or for a pair: `points` has a dimension for each of the `axes`."""

    axes: list[Axis]
    points: NDArray
    # For a pair, the part of `points` that is credited to its first feature.
    first_feature_points: NDArray | None = None

    @property
    def features(self) -> list[str]:
        return [axis.feature for axis in self.axes]

    def at(self, columns: Columns) -> NDArray:
        return interpolate(self.points, [axis.locate(columns[axis.feature]) for axis in self.axes])


def interpolate(table: NDArray, positions: Sequence[NDArray]) -> NDArray:
    """The table's values at positions along each of its one or two dimensions."""
    if table.ndim == 1:
        return np.interp(positions[0], np.arange(len(table)), table)
    row, down = _split(positions[0], table.shape[0])
    column, right = _split(positions[1], table.shape[1])
    upper = _between(table[row, column], table[row, column + 1], right)
    lower = _between(table[row + 1, column], table[row + 1, column + 1], right)
    return _between(upper, lower, down)


def _split(positions: NDArray, size: int | NDArray) -> tuple[NDArray, NDArray]:
    """The cell before each position, and the share of the way to the next cell."""
    cells = np.minimum(positions.astype(int), size - 2)
    return cells, positions - cells


@dataclass(frozen=True)
class Scorecard:
    """points = base_points + the sum of the terms, and score = (points - origin) / scale."""

    kind: ClassVar[ModelKind] = SCORECARD
    kernel: ClassVar[str] = SCORECARD.name
    base_points: float
    terms: list[Term]
    origin: float
    scale: float
    # Each feature's mean contribution among the examples that were only just answered positive.
    reference: dict[str, float] = field(default_factory=dict)

    @cached_property
    def features(self) -> list[str]:
        return sorted({name for term in self.terms for name in term.features})

    def points(self, columns: Columns) -> NDArray:
        if not self.terms:
            return np.full(_length(columns), self.base_points)
        stack = self._stack
        parts = (stack.values(stack.points, at).sum(axis=0) for at in stack.locate(columns))
        return self.base_points + np.concatenate([[], *parts])

    def score(self, columns: Columns) -> NDArray:
        return (self.points(columns) - self.origin) / self.scale

    def required_inputs(self, encoder: Encoder) -> list[str]:
        return self.features

    def score_rows(self, rows: FeatureRows) -> NDArray:
        return self.score(rows.columns)

    def explainer(
        self, scorer: Scorer, reference: NDArray | None, by_sign: bool
    ) -> "PointsExplainer":
        return PointsExplainer(self, scorer)

    def contributions(self, columns: Columns) -> NDArray:
        """A column for each of `features`. With `base_points`, a row adds up to its points."""
        return self.explain(columns)[0]

    def explain(self, columns: Columns) -> NDArray:
        """Three arrays, each with a row for each example and a column for each of `features`.

        The first is of the contributions. The others are of the most points that an example would
        gain if that number fell, and if it rose.
        """
        if not (self.terms and _length(columns)):
            return np.zeros((3, _length(columns), len(self.features)))
        return np.hstack([self._stack.explain(at) for at in self._stack.locate(columns)])

    def what_ifs(self, columns: Columns) -> Iterator["WhatIfs"]:
        """What changing one feature would gain, for a batch of the examples at a time."""
        return map(self._stack.what_ifs, self._stack.locate(columns))

    def alternatives(self, feature: str) -> list[Value]:
        """The values that `what_ifs` tries for the feature: one from each of its cells."""
        axes = (axis for term in self.terms for axis in term.axes if axis.feature == feature)
        return list(dict.fromkeys(value for axis in axes for value in _alternatives(axis)))

    @cached_property
    def _stack(self) -> "_Stack":
        return _Stack(self.terms, self.features)


@dataclass(frozen=True)
class PointsExplainer:
    """The `Explainer` of a scorecard. It compares with the scorecard's own `reference`."""

    scale: ClassVar[EffectScale] = "log_odds"
    card: Scorecard
    scorer: Scorer

    @cached_property
    def safe_example(self) -> Assessment:
        """An example with typical costs, and the most points in every term."""
        card = self.card
        top_points = card.base_points + sum(term.points.max() for term in card.terms)
        top_score = (top_points - card.origin) / card.scale
        typical = typical_reference(self.scorer.encoder)
        return self.scorer.assess(typical[None], np.array([top_score]))

    def explain(self, rows: FeatureRows, scores: NDArray) -> Explanation:
        points, gain_if_lower, gain_if_higher = self.card.explain(rows.columns)
        harms = self._reference - points
        return Explanation(points, harms, _directions(gain_if_lower, gain_if_higher, harms))

    def causes(self, rows: FeatureRows, scores: NDArray, shortlist: Shortlist) -> Causes:
        if not self.card.terms:
            return Causes(np.zeros((len(scores), 0)), np.zeros((len(scores), 0), int))
        batches = [self._causes(batch, shortlist) for batch in self.card.what_ifs(rows.columns)]
        return Causes(*map(np.concatenate, zip(*batches, strict=True)))

    def _causes(self, what_ifs: "WhatIfs", shortlist: Shortlist) -> Causes:
        most_gains = what_ifs.gains.max(axis=2).T
        can_gain = most_gains > MIN_POINTS
        harms = _in_steps(self._reference - what_ifs.contributions)
        # In a pair, a feature may share a loss that it cannot win back alone.
        strengths = shortlist(np.where(can_gain, harms, np.minimum(harms, 0)))

        unexplained = (harms.sum(axis=1) <= 0) | ~strengths.any(axis=1)
        if unexplained.any():
            harms[unexplained] = _in_steps(most_gains * can_gain)[unexplained]
            strengths[unexplained] = shortlist(harms[unexplained])

        named = strengths.nonzero()
        directions = np.zeros(harms.shape, int)
        directions[named] = _directions(*what_ifs.steady_gains(*named), harms[named])
        return Causes(strengths, directions)

    @cached_property
    def _reference(self) -> NDArray:
        return np.array([self.card.reference[name] for name in self.card.features])

    def feature_effects(self, rows: FeatureRows) -> NDArray:
        return self.card.contributions(rows.columns) / POINTS_PER_LOG_ODDS


def _in_steps(harms: NDArray) -> NDArray:
    return np.rint(harms / HARM_STEP) * HARM_STEP


def _directions(gain_if_lower: NDArray, gain_if_higher: NDArray, harms: NDArray) -> NDArray:
    """A number has a direction only if moving it one way, and not the other, would help much."""
    is_too_high = gain_if_lower > SHARE_WON_BACK * harms
    is_too_low = gain_if_higher > SHARE_WON_BACK * harms
    return 1 * is_too_high - is_too_low


class WhatIfs(NamedTuple):
    """The points that some examples would gain, were one feature in another of its cells."""

    # By example and feature.
    contributions: NDArray
    # By feature, example and cell.
    gains: NDArray
    # By feature, as in `_AtCells` and `_Located`.
    knots: NDArray
    numbers: NDArray

    def steady_gains(self, examples: NDArray, features: NDArray) -> tuple[NDArray, NDArray]:
        """The most that lowering, and raising, these numbers gains. 0 if that way can also lose."""
        gains = self.gains[features, examples]
        steps = self.knots[features, 0] - self.numbers[features, examples, None]
        by_way = gains * [steps < 0, steps > 0]
        if_lower, if_higher = by_way.max(axis=2) * (by_way.min(axis=2) > -MIN_POINTS)
        return if_lower, if_higher


class _Located(NamedTuple):
    """Where some examples lie. Each array has a column for each example."""

    # By feature. A category's are NaN.
    numbers: NDArray
    # By side and term: the cell before the value, and the share of the way to the next.
    cells: NDArray
    shares: NDArray


class _AtCells(NamedTuple):
    """The points that each feature's terms would give, were the feature in each of its cells."""

    # By feature, and NaN for a cell that is no knot. The middle axis has length 1, for examples.
    knots: NDArray
    # In the same shape, the points of the feature's own term.
    alone: NDArray
    # The points of the pairs: a row for each cell of the pair's other feature.
    in_pairs: NDArray
    # By side and pair, where its rows begin in `in_pairs`.
    starts: NDArray


class _Stack:
    """All the terms' tables in one flat array, so that a few NumPy calls interpolate in them all.

    A term has two sides. With one feature, both are the same axis, and the second has stride 0.
    """

    def __init__(self, terms: list[Term], features: list[str]) -> None:
        self._terms = terms
        self._features = features
        self._axes = _distinct_axes(terms)
        self._sizes = np.array([[axis.size] for axis in self._axes])
        self._is_number = {axis.feature: axis.type == "number" for axis in self._axes}
        self._is_pair = np.array([len(term.axes) > 1 for term in terms])

        sides = [term.axes[0] for term in terms], [term.axes[-1] for term in terms]
        # By side and term, the place in `_axes`.
        self._axis_of = np.array([list(map(self._axes.index, side)) for side in sides], int)
        # By side, term and feature, a 1 where the term has that feature.
        feature_of_axis = np.array([features.index(axis.feature) for axis in self._axes], int)
        self._has = np.eye(len(features))[feature_of_axis[self._axis_of]]

        self.points = _flattened(term.points for term in terms)
        self._credited = _flattened(
            term.points * 0 if term.first_feature_points is None else term.first_feature_points
            for term in terms
        )
        self._starts = np.cumsum([0, *(term.points.size for term in terms)])[:-1, None]
        # The strides of the first side and of the second.
        self._down = np.array([[term.points[0].size] for term in terms])
        self._right = np.array([[term.points.ndim - 1] for term in terms])

    def locate(self, columns: Columns) -> Iterator[_Located]:
        """Locate the examples, a batch at a time."""
        for low in range(0, _length(columns), ROWS_AT_ONCE):
            yield self._locate_batch(
                {name: columns[name][low : low + ROWS_AT_ONCE] for name in self._features}
            )

    def _locate_batch(self, batch: dict[str, Any]) -> _Located:
        blank = [np.nan] * _length(batch)
        numbers = np.array(
            [batch[name] if self._is_number[name] else blank for name in batch], float
        )
        # So that no axis converts a number's column again.
        for name, converted in zip(self._features, numbers, strict=True):
            if self._is_number[name]:
                batch[name] = converted
        positions = np.array([axis.locate(batch[axis.feature]) for axis in self._axes])
        cells, shares = _split(positions, self._sizes)
        return _Located(numbers, cells[self._axis_of], shares[self._axis_of])

    def values(self, table: NDArray, at: _Located) -> NDArray:
        """Bilinear interpolation in the flat table. The result has a row for each term."""
        upper_left = self._starts + at.cells[0] * self._down + at.cells[1] * self._right
        lower_left = upper_left + self._down
        upper = _between(table[upper_left], table[upper_left + self._right], at.shares[1])
        lower = _between(table[lower_left], table[lower_left + self._right], at.shares[1])
        return _between(upper, lower, at.shares[0])

    def explain(self, at: _Located) -> NDArray:
        """See `Scorecard.explain`."""
        contributions, gains, knots, numbers = self.what_ifs(at)
        gain_if_lower = (gains * (knots <= numbers[:, :, None])).max(axis=2, initial=0).T
        gain_if_higher = (gains * (knots >= numbers[:, :, None])).max(axis=2, initial=0).T
        return np.array([contributions, gain_if_lower, gain_if_higher])

    def what_ifs(self, at: _Located) -> WhatIfs:
        points = self.values(self.points, at).T
        credited = self.values(self._credited, at).T
        on_first_side, on_second_side = self._has
        contributions = credited @ on_first_side + (points - credited) @ on_second_side

        in_own_terms = points @ np.maximum(on_first_side, on_second_side)
        gains = self._points_at_cells(at) - in_own_terms.T[:, :, None]
        return WhatIfs(contributions, gains, self._at_cells.knots, at.numbers)

    def _points_at_cells(self, at: _Located) -> NDArray:
        """By feature, example and cell: the points of the feature's terms, were it in that cell."""
        tables = self._at_cells
        # Reversing the sides gives where the pair's other feature lies.
        rows = tables.starts + at.cells[::-1, self._is_pair]
        shares = at.shares[::-1, self._is_pair, :, None]
        by_pair = _between(tables.in_pairs[rows], tables.in_pairs[rows + 1], shares)
        return tables.alone + np.tensordot(self._has[:, self._is_pair], by_pair, ([0, 1], [0, 1]))

    @cached_property
    def _at_cells(self) -> _AtCells:
        knots, examples = self._cells_by_feature()

        def at_cells(axis: Axis, table: NDArray) -> NDArray:
            return interpolate(table, [axis.locate(examples[axis.feature])])

        alone = np.zeros(knots.shape)
        for term in compress(self._terms, ~self._is_pair):
            alone[self._features.index(term.features[0])] += at_cells(term.axes[0], term.points)

        pairs = list(compress(self._terms, self._is_pair))
        rows: list[NDArray] = []
        starts = np.zeros((2, len(pairs), 1), int)
        for side in (0, 1):
            for place, pair in enumerate(pairs):
                starts[side, place] = len(rows)
                by_other_cell = pair.points if side else pair.points.T
                rows += [at_cells(pair.axes[side], line) for line in by_other_cell]
        return _AtCells(knots, alone, np.reshape(rows, (-1, knots.shape[2])), starts)

    def _cells_by_feature(self) -> tuple[NDArray, dict[str, list[Value]]]:
        """`_AtCells.knots`, and a value from each of those cells. The last fills up the width."""
        own_knots: dict[str, set[float]] = {name: set() for name in self._features}
        examples: dict[str, list[Value]] = {name: [] for name in self._features}
        for axis in self._axes:
            own_knots[axis.feature].update(axis.knots)
            examples[axis.feature] += _alternatives(axis)
        for name, values in examples.items():
            examples[name] = list(dict.fromkeys(values))

        width = max(map(len, examples.values()))
        knots = np.full((len(examples), 1, width), np.nan)
        for row, (name, values) in zip(knots, examples.items(), strict=True):
            values += values[-1:] * (width - len(values))
            row[0] = [value if value in own_knots[name] else np.nan for value in values]
        return knots, examples


def _alternatives(axis: Axis) -> list[Value]:
    """A value from each cell. That leaving a category empty would pay is no fault of its level."""
    if axis.type == "number":
        return axis.examples
    named = ([level for level in group if level is not None] for group in axis.groups)
    return [levels[0] for levels in named if levels] or [None]


def _distinct_axes(terms: list[Term]) -> list[Axis]:
    axes: list[Axis] = []
    for term in terms:
        axes += [axis for axis in term.axes if axis not in axes]
    return axes


def _flattened(tables: Iterable[NDArray]) -> NDArray:
    return np.concatenate([[], *(table.ravel() for table in tables)])


def _between(start: NDArray, end: NDArray, share: NDArray) -> NDArray:
    return start + share * (end - start)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
