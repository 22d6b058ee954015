"""Piecewise-linear functions, many of which are evaluated together in a few NumPy calls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Polyline(NamedTuple):
    """It is straight between knots, and level beyond them."""

    knots: Sequence[float]
    values: Sequence[float]
    # The heights of single points that lie off the line, such as special values.
    exceptions: Mapping[float, float] = {}
    # The height at NaN.
    if_missing: float = np.nan


class Polylines:
    """Cuts each line into straight pieces, and keeps the pieces of all in one sorted table.

    A piece's key is a complex number: its line's place, and the x at which it starts. NumPy orders
    those by the first part and then by the second, with NaN last. So one binary search serves all
    the lines, and x is never rounded.
    """

    def __init__(self, lines: Iterable[Polyline]) -> None:
        lines = list(lines)
        self._places = np.arange(float(len(lines)))[:, None]
        self._lowest = np.array([line.knots[0] for line in lines], float)[:, None]
        self._highest = np.array([line.knots[-1] for line in lines], float)[:, None]

        ordinary = [_pieces(place, line) for place, line in enumerate(lines)]
        missing = [[place, np.nan, 0, line.if_missing, 0] for place, line in enumerate(lines)]
        table = np.hstack([*ordinary, np.reshape(missing, (-1, 5)).T])
        # For each piece, the place of its line.
        self.line_of_piece = table[0].astype(int)
        # Without the first key, the number of keys up to an x is the index of its piece.
        self._keys = _as_keys(table[0], table[1])[1:]
        self._coefficients = np.ascontiguousarray(table[2:])

    def pieces(self, x: NDArray, lines: ArrayLike | None = None) -> NDArray:
        """The piece that holds each x. Unless their `lines` are given, x has a row for each."""
        keys = _as_keys(self._places if lines is None else lines, x)
        return self._keys.searchsorted(keys, "right")

    def heights(self, x: NDArray, pieces: NDArray | None = None) -> NDArray:
        """x has a row for each line. The arithmetic is that of `np.interp`."""
        coefficients = self._coefficients.take(self.pieces(x) if pieces is None else pieces, axis=1)
        # These also replace NaN, whose piece is level.
        heights = np.fmin(np.fmax(x, self._lowest), self._highest)
        heights -= coefficients[0]
        heights *= coefficients[2]
        heights += coefficients[1]
        return heights


def _pieces(place: int, line: Polyline) -> NDArray:
    """A column for each piece: the line's place, its start, and a knot, its height and a slope."""
    knots = np.array(line.knots, float)
    values = np.array(line.values, float)
    with np.errstate(over="ignore"):
        slopes = np.nan_to_num(np.append(np.diff(values) / np.diff(knots), 0))
    points = np.array(list(line.exceptions), float)
    starts = np.unique(np.concatenate([[-np.inf], knots, points, np.nextafter(points, np.inf)]))
    segments = np.maximum(knots.searchsorted(starts, "right") - 1, 0)

    heights = values[segments]
    slopes = slopes[segments]
    exceptions = starts.searchsorted(points)
    heights[exceptions] = list(line.exceptions.values())
    slopes[exceptions] = 0
    return np.array([np.full(len(starts), place), starts, knots[segments], heights, slopes])


def _as_keys(lines: ArrayLike, x: NDArray) -> NDArray:
    keys = np.empty(x.shape, complex)
    keys.real = lines
    keys.imag = x
    return keys


class Line(NamedTuple):
    """What one column adds to the score. It is straight between knots, and level beyond them."""

    column: int
    knots: list[float]
    values: list[float]


class Lines:
    """The lines of some columns of a table."""

    def __init__(self, lines: Iterable[Line]) -> None:
        lines = list(lines)
        self.columns = np.array([line.column for line in lines], int)
        self._polylines = Polylines(Polyline(line.knots, line.values) for line in lines)

    def heights(self, X: NDArray) -> NDArray:
        """A row for each row of X, and a column for each line."""
        by_line = self._polylines.heights(X.take(self.columns, axis=1).T.copy())
        # In this order, a row's sum is rounded alike in any batch.
        return np.ascontiguousarray(by_line.T)
