"""A table of points as plain data."""

import math
from collections.abc import Iterator, Sequence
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
    EffectScale,
    Explanation,
    FeatureRows,
    ModelKind,
    Scorer,
)

ROWS_AT_ONCE = 1000
# 20 points double the odds, and 600 points are odds of 50 to 1.
POINTS_PER_LOG_ODDS = 20 / math.log(2)
POINTS_AT_EVEN_ODDS = 600 - POINTS_PER_LOG_ODDS * math.log(50)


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
    credited: NDArray | None = None

    @property
    def features(self) -> list[str]:
        return [axis.feature for axis in self.axes]

    def at(self, columns: Columns) -> NDArray:
        return interpolate(self.points, [axis.locate(columns[axis.feature]) for axis in self.axes])


def interpolate(table: NDArray, positions: Sequence[NDArray]) -> NDArray:
    """The table's values at positions along each of its one or two dimensions."""
    if table.ndim == 1:
        return np.interp(positions[0], np.arange(len(table)), table)
    (row, down), (column, right) = map(_split, positions, table.shape)
    upper, lower = (_between(table[r, column], table[r, column + 1], right) for r in (row, row + 1))
    return _between(upper, lower, down)


def _split(positions: NDArray, size: int | NDArray) -> tuple[NDArray, NDArray]:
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
        card = self.card
        points, gain_if_lower, gain_if_higher = card.explain(rows.columns)
        harms = np.array([card.reference[name] for name in card.features]) - points
        # A number has a direction only if moving it one way, and not the other, would help much.
        is_too_high = gain_if_lower > harms / 4
        is_too_low = gain_if_higher > harms / 4
        return Explanation(points, harms, 1 * is_too_high - is_too_low)

    def feature_effects(self, rows: FeatureRows) -> NDArray:
        return self.card.contributions(rows.columns) / POINTS_PER_LOG_ODDS


class _Located(NamedTuple):
    """Where some examples lie. Each array has a column for each example."""

    # By feature. A category's are NaN.
    numbers: NDArray
    # By side and term: the cell before the value, and the share of the way to the next.
    cells: NDArray
    shares: NDArray


class _Stack:
    """Terms whose tables lie end to end, so that a few NumPy calls interpolate in them all.

    A term has two sides. With one feature, both are the same axis, and the second leads nowhere.
    """

    def __init__(self, terms: list[Term], features: list[str]) -> None:
        self._features, self._axes = features, list[Axis]()
        for axis in (axis for term in terms for axis in term.axes):
            self._axes += [axis] if axis not in self._axes else []
        sides = [[term.axes[side] for term in terms] for side in (0, -1)]
        self._axis_of = np.array([[self._axes.index(axis) for axis in side] for side in sides], int)
        self._sizes = np.array([[axis.size] for axis in self._axes])
        self._is_number = {axis.feature: axis.type == "number" for axis in self._axes}
        # By side, a matrix with a 1 where a term has that feature.
        self._has = np.array(
            [[[a.feature == name for name in features] for a in s] for s in sides], float
        )
        self._starts = np.cumsum([0, *(term.points.size for term in terms)])[:-1, None]
        # How far along the cells one step on the first side leads, and one on the second.
        self._down = np.array([[term.points[0].size] for term in terms])
        self._right = np.array([[term.points.ndim - 1] for term in terms])
        self.points = np.concatenate([[], *(term.points.ravel() for term in terms)])
        credited = (term.points * 0 if term.credited is None else term.credited for term in terms)
        self._credited = np.concatenate([[], *(each.ravel() for each in credited)])
        self._terms = terms

    def locate(self, columns: Columns) -> Iterator[_Located]:
        for low in range(0, _length(columns), ROWS_AT_ONCE):
            part: dict[str, Any] = {
                name: columns[name][low : low + ROWS_AT_ONCE] for name in self._features
            }
            blank = [np.nan] * _length(part)
            numbers = np.array([part[n] if self._is_number[n] else blank for n in part], float)
            part |= {n: row for n, row in zip(part, numbers, strict=True) if self._is_number[n]}
            positions = np.array([axis.locate(part[axis.feature]) for axis in self._axes])
            cells, shares = _split(positions, self._sizes)
            yield _Located(numbers, cells[self._axis_of], shares[self._axis_of])

    def values(self, table: NDArray, at: _Located) -> NDArray:
        """A row for each term."""
        corner = self._starts + at.cells[0] * self._down + at.cells[1] * self._right
        upper, lower = (
            _between(table[each], table[each + self._right], at.shares[1])
            for each in (corner, corner + self._down)
        )
        return _between(upper, lower, at.shares[0])

    def explain(self, at: _Located) -> NDArray:
        points, credited = self.values(self.points, at).T, self.values(self._credited, at).T
        first, second = self._has
        contributions = credited @ first + (points - credited) @ second
        # By feature, example and knot: the points of the feature's terms, were it at that knot.
        knots, alone, beside, starts, is_pair = self._at_knots
        other = starts + at.cells[::-1, is_pair]
        in_pairs = _between(beside[other], beside[other + 1], at.shares[::-1, is_pair, :, None])
        moved = alone + np.tensordot(self._has[:, is_pair], in_pairs, ([0, 1], [0, 1]))
        gains = moved - (points @ np.maximum(first, second)).T[:, :, None]
        sides = knots <= at.numbers[:, :, None], knots >= at.numbers[:, :, None]
        return np.array(
            [contributions, *((gains * each).max(axis=2, initial=0).T for each in sides)]
        )

    @cached_property
    def _at_knots(self) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray]:
        """Each feature's knots, and its terms' points at them.

        `alone` has those of its own term. `beside` has a row for each cell of a pair's other
        feature, and `starts` says by side and pair where these rows begin.
        """
        own = [
            sorted({k for a in self._axes if a.feature == name for k in a.knots})
            for name in self._features
        ]
        knots = np.full((len(own), 1, max(1, *map(len, own))), np.nan)
        for row, each in zip(knots, own, strict=True):
            row[0, : len(each)] = each

        def at_knots(axis: Axis, table: NDArray) -> NDArray:
            positions = axis.locate(knots[self._features.index(axis.feature), 0])
            return interpolate(table, [positions])

        alone, is_pair = (
            np.zeros(knots.shape),
            np.array([len(term.axes) > 1 for term in self._terms]),
        )
        for term in compress(self._terms, ~is_pair):
            alone[self._features.index(term.features[0])] += at_knots(term.axes[0], term.points)
        tables = [
            [at_knots(term.axes[side], line) for line in (term.points if side else term.points.T)]
            for side in (0, 1)
            for term in compress(self._terms, is_pair)
        ]
        beside = np.reshape([row for table in tables for row in table], (-1, knots.shape[2]))
        starts = np.cumsum([0, *map(len, tables)])[:-1].reshape(2, is_pair.sum(), 1)
        return knots, alone, beside, starts, is_pair


def _between(start: NDArray, end: NDArray, share: NDArray) -> NDArray:
    return start + share * (end - start)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
