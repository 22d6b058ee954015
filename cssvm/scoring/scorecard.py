"""A table of points as plain data."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product, repeat
from typing import ClassVar, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.attribution import typical_reference
from cssvm.scoring.encoder import Column, Columns, Encoder, FeatureType, Value
from cssvm.scoring.lines import Polyline, Polylines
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

    @cached_property
    def size(self) -> int:
        return len(self.knots) + len(self.groups) + 1

    @property
    def last_start(self) -> int:
        """The last cell from which a position is measured."""
        return max(self.size - 2, 0)

    @property
    def examples(self) -> list[Value]:
        """A value from each cell but the last."""
        return [*self.knots, *(group[0] for group in self.groups)]

    def locate(self, column: Column) -> NDArray:
        """Each value's position among the cells: 2.25 is a quarter of the way from cell 2 to 3."""
        return self._alone.heights(np.array([self.as_numbers(column)], float))[0]

    def as_numbers(self, column: Column) -> Column:
        """A number stands for itself, and a level for its cell."""
        if self.type == "number":
            return column
        return list(map(self._cells.get, column, repeat(self.size - 1)))

    @property
    def position_line(self) -> Polyline:
        """Takes the result of `as_numbers` to a position."""
        if self.type == "category":
            return Polyline([0, self.size], [0, self.size])
        special = cast("dict[float, float]", self._cells)
        return Polyline(self.knots, range(len(self.knots)), special, if_missing=self.size - 1)

    def masses(self, positions: NDArray, weights: NDArray) -> NDArray:
        """How much of the rows' weight falls to each cell."""
        cells, onward = _split(positions, self.last_start)
        own = np.bincount(cells, weights * (1 - onward), self.size + 1)
        return (own + np.bincount(cells + 1, weights * onward, self.size + 1))[: self.size]

    @cached_property
    def _cells(self) -> dict[Value, int]:
        numbered = enumerate(self.groups, len(self.knots))
        return {value: cell for cell, group in numbered for value in group}

    @cached_property
    def _alone(self) -> Polylines:
        return Polylines([self.position_line])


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
    row, down = _split(positions[0], table.shape[0] - 2)
    column, right = _split(positions[1], table.shape[1] - 2)
    upper = _between(table[row, column], table[row, column + 1], right)
    lower = _between(table[row + 1, column], table[row + 1, column + 1], right)
    return _between(upper, lower, down)


def _split(positions: NDArray, last_start: int | NDArray) -> tuple[NDArray, NDArray]:
    """The cell before each position, and the share of the way to the next cell."""
    cells = np.minimum(positions.astype(int), last_start)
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
        if not (self.terms and _length(columns)):
            return np.full(_length(columns), self.base_points, float)
        stack = self._stack
        parts = [stack.points.at(located).sum(axis=0) for located in stack.locate(columns)]
        return self.base_points + np.concatenate(parts)

    def score(self, columns: Columns) -> NDArray:
        return (self.points(columns) - self.origin) / self.scale

    def required_inputs(self, encoder: Encoder) -> list[str]:
        return self.features

    def score_rows(self, rows: FeatureRows) -> NDArray:
        return self.score(rows.columns)

    def compared_with(self, columns: Columns, counts: NDArray) -> "Scorecard":
        """The same table, with the mean points of these examples as its `reference`."""
        means = counts @ self.contributions(columns) / counts.sum()
        return replace(self, reference=dict(zip(self.features, means.tolist(), strict=True)))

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
        explained = self.card.explain(rows.columns)
        points = explained[0]
        harms = self._reference - points
        return Explanation(points, harms, _directions(explained[1:], harms))

    def causes(self, rows: FeatureRows, assessment: Assessment, shortlist: Shortlist) -> Causes:
        if not self.card.terms:
            shape = (len(assessment.score), 0)
            return Causes(np.zeros(shape), np.zeros(shape, int))
        batches = [self._causes(batch, shortlist) for batch in self.card.what_ifs(rows.columns)]
        return Causes(*map(np.concatenate, zip(*batches, strict=True)))

    def _causes(self, what_ifs: "WhatIfs", shortlist: Shortlist) -> Causes:
        most_gains = what_ifs.gains.max(axis=2).T
        can_gain = most_gains > MIN_POINTS
        harms = _in_steps(self._reference - what_ifs.contributions)
        # In a pair, a feature may share a loss that it cannot win back alone.
        strengths = shortlist(np.where(can_gain, harms, np.minimum(harms, 0.0)))

        unexplained = np.minimum(harms.sum(axis=1), strengths.sum(axis=1)) <= 0.0
        if np.count_nonzero(unexplained):
            harms[unexplained] = _in_steps(most_gains * can_gain)[unexplained]
            strengths[unexplained] = shortlist(harms[unexplained])

        named = strengths.nonzero()
        directions = np.zeros(harms.shape, int)
        directions[named] = _directions(what_ifs.steady_gains(*named), harms[named])
        return Causes(strengths, directions)

    @cached_property
    def _reference(self) -> NDArray:
        return np.array([[self.card.reference[name] for name in self.card.features]])

    def feature_effects(self, rows: FeatureRows) -> NDArray:
        return self.card.contributions(rows.columns) / POINTS_PER_LOG_ODDS


def _in_steps(harms: NDArray) -> NDArray:
    return np.rint(harms / HARM_STEP) * HARM_STEP


def _directions(gains: NDArray, harms: NDArray) -> NDArray:
    """A number has a direction only if moving it one way, and not the other, would help much.

    `gains` are those of lowering it, and then those of raising it.
    """
    helps = (gains > SHARE_WON_BACK * harms).astype(int)
    return helps[0] - helps[1]


class WhatIfs(NamedTuple):
    """The points that some examples would gain, were one feature in another of its cells."""

    # By example and feature.
    contributions: NDArray
    # By feature, example and cell.
    gains: NDArray
    # By feature and cell. NaN for a cell that is no knot.
    knots: NDArray
    # By feature and example.
    numbers: NDArray

    def steady_gains(self, examples: NDArray, features: NDArray) -> NDArray:
        """The most that lowering, and raising, these numbers gains. 0 if that way can also lose."""
        knots = self.knots.take(features, axis=0)
        numbers = self.numbers[features, examples][:, None]
        by_way = np.where([knots < numbers, knots > numbers], self.gains[features, examples], 0.0)
        return np.where(by_way.min(axis=2) > -MIN_POINTS, by_way.max(axis=2), 0.0)


class _Located(NamedTuple):
    """Where some examples lie. Each array has a column for each example."""

    # By axis: the value as a number, the cell before it, and the share of the way to the next.
    numbers: NDArray
    cells: NDArray
    shares: NDArray
    # By term: the index of those cells in a `_FlatTables`, and the shares along its two sides.
    corners: NDArray
    down: NDArray
    right: NDArray


class _FlatTables:
    """Tables of one or two dimensions, end to end, so that a few NumPy calls interpolate in all."""

    def __init__(self, tables: Iterable[NDArray]) -> None:
        # For each cell: its value and the rise to the right, and then the same for the cell below.
        self._squares = np.hstack([_squares(table.reshape(len(table), -1)) for table in tables])

    def at(self, located: _Located) -> NDArray:
        """Bilinear interpolation. The result has a row for each table."""
        squares = self._squares.take(located.corners, axis=1)
        upper = squares[0] + located.right * squares[1]
        lower = squares[2] + located.right * squares[3]
        return _between(upper, lower, located.down)


def _squares(table: NDArray) -> NDArray:
    padded = np.pad(table, (0, 1), "edge")
    values = padded[:, :-1]
    rises = np.diff(padded, axis=1)
    return np.reshape([values[:-1], rises[:-1], values[1:], rises[1:]], (4, -1))


class _AtCells(NamedTuple):
    """The points that each feature's terms would give, were the feature in each of its cells."""

    # As in `WhatIfs`.
    knots: NDArray
    # By feature, the points of its own term. The middle axis has length 1, for examples.
    alone: NDArray
    # For each side of each pair, its points: a row for each cell of the other side.
    in_pairs: NDArray
    # For each of those sides: where its rows begin, and the axis of the other side.
    starts: NDArray
    partners: NDArray
    # By feature and side, a 1 where the side has that feature.
    owners: NDArray


class _Stack:
    """All the terms as a few arrays, so that the number of NumPy calls does not grow with them.

    A term has two sides. With one feature, both are the same axis, and the second has stride 0.
    """

    def __init__(self, terms: list[Term], features: list[str]) -> None:
        self._terms = terms
        self._features = features
        self._axes = _distinct_axes(terms)
        self._positions = Polylines(axis.position_line for axis in self._axes)
        self._last_starts = np.array([[axis.last_start] for axis in self._axes])

        # By term, the place in `_axes` of each side.
        self._first_axes = np.array([self._axes.index(term.axes[0]) for term in terms])
        self._second_axes = np.array([self._axes.index(term.axes[-1]) for term in terms])
        axis_features = [axis.feature for axis in self._axes]
        self._axis_of_feature = np.array([axis_features.index(name) for name in features])
        # By feature and axis, and then by feature and term: a 1 where it has that feature.
        self._has_feature = np.equal.outer(features, axis_features).astype(float)
        self._on_first_side = self._has_feature[:, self._first_axes]
        self._on_second_side = self._has_feature[:, self._second_axes]
        self._on_either_side = np.maximum(self._on_first_side, self._on_second_side)

        self.points = _FlatTables(term.points for term in terms)
        self._credited = _FlatTables(
            term.points * 0 if term.first_feature_points is None else term.first_feature_points
            for term in terms
        )
        self._starts = np.cumsum([0, *(term.points.size for term in terms)])[:-1, None]
        self._first_strides = np.array([[term.points[0].size] for term in terms])
        self._second_strides = np.array([[term.points.ndim - 1] for term in terms])

    def locate(self, columns: Columns) -> Iterator[_Located]:
        """Locate the examples, a batch at a time."""
        by_axis = [axis.as_numbers(columns[axis.feature]) for axis in self._axes]
        for low in range(0, len(by_axis[0]), ROWS_AT_ONCE):
            rows = slice(low, low + ROWS_AT_ONCE)
            yield self._locate_batch(np.array([numbers[rows] for numbers in by_axis], float))

    def _locate_batch(self, numbers: NDArray) -> _Located:
        cells, shares = _split(self._positions.heights(numbers), self._last_starts)
        corners = self._starts + cells.take(self._first_axes, axis=0) * self._first_strides
        corners += cells.take(self._second_axes, axis=0) * self._second_strides
        down = shares.take(self._first_axes, axis=0)
        right = shares.take(self._second_axes, axis=0)
        return _Located(numbers, cells, shares, corners, down, right)

    def explain(self, located: _Located) -> NDArray:
        """See `Scorecard.explain`."""
        contributions, gains, knots, numbers = self.what_ifs(located)
        steps = knots[:, None] - numbers[:, :, None]
        gain_if_lower = (gains * (steps <= 0)).max(axis=2, initial=0).T
        gain_if_higher = (gains * (steps >= 0)).max(axis=2, initial=0).T
        return np.array([contributions, gain_if_lower, gain_if_higher])

    def what_ifs(self, located: _Located) -> WhatIfs:
        points = self.points.at(located)
        credited = self._credited.at(located)
        contributions = self._on_first_side.dot(credited)
        contributions += self._on_second_side.dot(points - credited)

        gains = self._points_at_cells(located)
        gains -= self._on_either_side.dot(points)[:, :, None]
        numbers = located.numbers.take(self._axis_of_feature, axis=0)
        return WhatIfs(contributions.T, gains, self._at_cells.knots, numbers)

    def _points_at_cells(self, located: _Located) -> NDArray:
        """By feature, example and cell: the points of the feature's terms, were it in that cell."""
        _, alone, in_pairs, starts, partners, owners = self._at_cells
        rows = starts + located.cells.take(partners, axis=0)
        shares = located.shares.take(partners, axis=0)[:, :, None]
        by_side = _between(in_pairs.take(rows, axis=0), in_pairs[1:].take(rows, axis=0), shares)
        sides, examples, cells = by_side.shape
        by_feature = owners.dot(by_side.reshape(sides, examples * cells))
        return alone + by_feature.reshape(-1, examples, cells)

    @cached_property
    def _at_cells(self) -> _AtCells:
        knots, examples = self._cells_by_feature()

        def at_cells(axis: Axis, table: NDArray) -> NDArray:
            return interpolate(table, [axis.locate(examples[axis.feature])])

        alone = np.zeros(knots.shape)
        pairs = []
        for term in self._terms:
            if len(term.axes) > 1:
                pairs.append(term)
                continue
            alone[self._features.index(term.features[0])] += at_cells(term.axes[0], term.points)

        rows: list[NDArray] = []
        starts = []
        own_axes = []
        partners = []
        for side, pair in product((0, 1), pairs):
            starts.append(len(rows))
            own_axes.append(self._axes.index(pair.axes[side]))
            partners.append(self._axes.index(pair.axes[1 - side]))
            by_other_cell = pair.points if side else pair.points.T
            rows += [at_cells(pair.axes[side], line) for line in by_other_cell]
        return _AtCells(
            knots=knots,
            alone=alone[:, None],
            in_pairs=np.reshape(rows, (-1, knots.shape[1])),
            starts=np.array(starts, int)[:, None],
            partners=np.array(partners, int),
            owners=self._has_feature[:, own_axes],
        )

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
        knots = np.full((len(examples), width), np.nan)
        for row, (name, values) in zip(knots, examples.items(), strict=True):
            values += values[-1:] * (width - len(values))
            row[:] = [value if value in own_knots[name] else np.nan for value in values]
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


def _between(start: NDArray, end: NDArray, share: NDArray) -> NDArray:
    return start + share * (end - start)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
