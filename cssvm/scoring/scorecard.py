"""A table of points as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import Columns, FeatureType, Value

ROWS_AT_ONCE = 1000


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
        return self.base_points + self._stack.sums(columns, self._stack.points)[:, 0]

    def score(self, columns: Columns) -> NDArray:
        return (self.points(columns) - self.origin) / self.scale

    def contributions(self, columns: Columns) -> NDArray:
        """A column for each of `features`. With `base_points`, a row adds up to its points."""
        return self._stack.sums(columns, *self._stack.credited)

    def gains(self, feature: str, columns: Columns, rows: list[int]) -> tuple[NDArray, NDArray]:
        """The most points that each of the rows would gain if this number fell, and if it rose."""
        stack, knots = self._stacks_by_feature[feature]
        own = np.array([[columns[feature][row]] for row in rows], float)
        tried = np.hstack([own, np.tile(knots, (len(own), 1))])
        others = {
            name: np.array([columns[name][row] for row in rows], kind).repeat(tried.shape[1])
            for name, kind in stack.features.items()
        }
        points = stack.sums(others | {feature: tried.ravel()}, stack.points).reshape(tried.shape)
        gains = points - points[:, :1]
        return (gains * (tried <= own)).max(axis=1), (gains * (tried >= own)).max(axis=1)

    @cached_property
    def _stack(self) -> "_Stack":
        return _Stack(self.terms)

    @cached_property
    def _stacks_by_feature(self) -> dict[str, tuple["_Stack", list[float]]]:
        """The terms that have the feature, and all its knots in them."""
        found = {}
        for name in self.features:
            stack = _Stack([term for term in self.terms if name in term.features])
            knots = {knot for axis in stack.axes if axis.feature == name for knot in axis.knots}
            found[name] = stack, sorted(knots)
        return found


class _Stack:
    """Terms whose tables lie end to end, so that a few NumPy calls interpolate in them all.

    A term of one feature counts as a pair whose second axis leads nowhere.
    """

    def __init__(self, terms: list[Term]) -> None:
        self.axes: list[Axis] = []
        for axis in (axis for term in terms for axis in term.axes):
            self.axes += [axis] if axis not in self.axes else []
        # In the order of their names, each with the type of an array of its values.
        types = {axis.feature: float if axis.type == "number" else object for axis in self.axes}
        self.features = dict(sorted(types.items()))
        self._places = [[self.axes.index(term.axes[side]) for term in terms] for side in (0, -1)]
        self._sizes = np.array([[axis.size] for axis in self.axes])
        self._starts = np.cumsum([0, *(term.points.size for term in terms)])[:-1, None]
        # How far along the cells one step on the first axis leads, and one on the second.
        self._down = np.array([[term.points[0].size] for term in terms])
        self._right = np.array([[term.points.ndim - 1] for term in terms])

        cells = np.concatenate([[], *(term.points.ravel() for term in terms)])
        own = (term.points * 0 if term.credited is None else term.credited for term in terms)
        of_first = np.concatenate([[], *(each.ravel() for each in own)])
        first, last = (
            np.array([[term.features[side] == name for name in self.features] for term in terms])
            for side in (0, -1)
        )
        # Each is the cells, and a matrix that says which sums each term goes to.
        self.points = cells, np.ones((len(terms), 1))
        self.credited = (of_first, first * 1.0), (cells - of_first, last * 1.0)

    def sums(self, columns: Columns, *tables: tuple[NDArray, NDArray]) -> NDArray:
        """A row of sums for each example."""
        sums = np.zeros((_length(columns), tables[0][1].shape[-1]))
        for low in range(0, len(sums) if self.axes else 0, ROWS_AT_ONCE):
            rows = slice(low, low + ROWS_AT_ONCE)
            positions = np.array([axis.locate(columns[axis.feature][rows]) for axis in self.axes])
            places, shares = _split(positions, self._sizes)
            first, second = self._places
            corner = self._starts + places[first] * self._down + places[second] * self._right
            for cells, targets in tables:
                upper, lower = (
                    _between(cells[at], cells[at + self._right], shares[second])
                    for at in (corner, corner + self._down)
                )
                sums[rows] += _between(upper, lower, shares[first]).T @ targets
        return sums


def _between(start: NDArray, end: NDArray, share: NDArray) -> NDArray:
    return start + share * (end - start)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
