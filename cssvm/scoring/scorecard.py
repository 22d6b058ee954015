"""A table of points as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import Columns, FeatureType, Value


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
    upper, lower = (
        table[r, column] + right * (table[r, column + 1] - table[r, column]) for r in (row, row + 1)
    )
    return upper + down * (lower - upper)


def _split(positions: NDArray, size: int) -> tuple[NDArray, NDArray]:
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
        base = np.full(_length(columns), self.base_points)
        return sum((term.at(columns) for term in self.terms), base)

    def score(self, columns: Columns) -> NDArray:
        return (self.points(columns) - self.origin) / self.scale

    def contributions(self, columns: Columns) -> NDArray:
        """A column for each of `features`. With `base_points`, a row adds up to its points."""
        by_feature = {name: np.zeros(_length(columns)) for name in self.features}
        for term in self.terms:
            positions = [axis.locate(columns[axis.feature]) for axis in term.axes]
            by_feature[term.features[-1]] += interpolate(term.points, positions)
            if term.credited is not None:
                credited = interpolate(term.credited, positions)
                by_feature[term.features[0]] += credited
                by_feature[term.features[1]] -= credited
        return np.reshape([*by_feature.values()], (len(by_feature), _length(columns))).T

    def gains(self, feature: str, example: Mapping[str, Value]) -> tuple[float, float]:
        """The most points that an example would gain if this number fell, and if it rose."""
        terms = [term for term in self.terms if feature in term.features]
        knots = [
            k for term in terms for axis in term.axes if axis.feature == feature for k in axis.knots
        ]
        values = np.array([example[feature], *knots], float)
        others = {name: [example[name]] * len(values) for term in terms for name in term.features}
        points = np.sum([term.at(others | {feature: values}) for term in terms], axis=0)
        gains = points - points[0]
        return gains[values <= values[0]].max(), gains[values >= values[0]].max()


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
