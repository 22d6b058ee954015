"""Bent lines, one for each of some columns."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Up to here, the calls take longer than the arithmetic.
FEW_ROWS = 8


class Line(NamedTuple):
    """What one column adds to the score. It is straight between knots, and level beyond them."""

    column: int
    knots: list[float]
    values: list[float]


class Lines:
    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = [(at, np.array(knots), np.array(values)) for at, knots, values in lines]
        self.columns = np.array([at for at, _, _ in self._lines], int)
        # A row for each line. It goes on level after its last knot.
        shape = len(self._lines), max((len(knots) for _, knots, _ in self._lines), default=0) + 1
        self._knots, self._values, self._slopes = np.full(shape, np.inf), *np.zeros((2, *shape))
        for row, (_, knots, values) in enumerate(self._lines):
            self._knots[row, : len(knots)], self._values[row, : len(knots)] = knots, values
            self._slopes[row, : len(knots) - 1] = np.diff(values) / np.diff(knots)
        self._before = np.arange(shape[0]) * shape[1] - 1

    def heights(self, X: NDArray) -> NDArray:
        """A row for each row of X, and a column for each line."""
        if len(X) > FEW_ROWS:
            by_line = [np.interp(X[:, at], knots, values) for at, knots, values in self._lines]
            return np.ascontiguousarray(np.reshape(by_line, (-1, len(X))).T)
        x = np.maximum(X[:, self.columns], self._knots[:, 0])
        at = (self._knots <= x[:, :, None]).sum(axis=2) + self._before
        return self._slopes.take(at) * (x - self._knots.take(at)) + self._values.take(at)
