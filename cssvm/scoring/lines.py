"""Piecewise-linear functions, one for each of some columns."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Up to this many rows, one table look-up for all lines is quicker than np.interp for each.
FEW_ROWS = 8


class Line(NamedTuple):
    """What one column adds to the score. It is straight between knots, and level beyond them."""

    column: int
    knots: list[float]
    values: list[float]


class Lines:
    """Evaluates many lines together."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = [(line.column, np.array(line.knots), np.array(line.values)) for line in lines]
        self.columns = np.array([column for column, _, _ in self._lines], int)
        # These tables have a row for each line, padded so that it stays level after its last knot.
        count = len(self._lines)
        width = max((len(knots) for _, knots, _ in self._lines), default=0) + 1
        self._knots = np.full((count, width), np.inf)
        self._values = np.zeros((count, width))
        self._slopes = np.zeros((count, width))
        for row, (_, knots, values) in enumerate(self._lines):
            self._knots[row, : len(knots)] = knots
            self._values[row, : len(knots)] = values
            self._slopes[row, : len(knots) - 1] = np.diff(values) / np.diff(knots)
        # The flat index just before each row.
        self._offsets = np.arange(count) * width - 1

    def heights(self, X: NDArray) -> NDArray:
        """A row for each row of X, and a column for each line."""
        if len(X) > FEW_ROWS:
            by_line = [
                np.interp(X[:, column], knots, values) for column, knots, values in self._lines
            ]
            return np.ascontiguousarray(np.reshape(by_line, (-1, len(X))).T)
        x = np.maximum(X[:, self.columns], self._knots[:, 0])
        segments = (self._knots <= x[:, :, None]).sum(axis=2) + self._offsets
        past_knot = x - self._knots.take(segments)
        return self._slopes.take(segments) * past_knot + self._values.take(segments)
