"""The design matrix of a table of points, which is never written out.

It has a column for the intercept and one for each cell of each term. A row touches at most two
cells of a feature's term and four of a pair's, so sums over rows cost far less than dense ones.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.jit import compiled, inlined

NO_AXIS = -1


class Design:
    """`positions` has a column for each axis, with `sizes` cells. A term is one or two axes."""

    def __init__(self, positions: NDArray, sizes: list[int], terms: list[tuple[int, ...]]) -> None:
        self._positions = positions
        self.shapes = [tuple(sizes[axis] for axis in term) for term in terms]
        ends = np.cumsum([1, *(math.prod(shape) for shape in self.shapes)])
        self.cells = [slice(start, end) for start, end in pairwise(ends)]
        self.width = int(ends[-1])
        # For each term: its two axes, its first cell, and the stride of its first axis.
        layout = [
            (*term, start, sizes[term[1]]) if len(term) == 2 else (*term, NO_AXIS, start, 1)
            for term, start in zip(terms, ends, strict=False)
        ]
        self._layout = np.array(layout, np.int64).reshape(-1, 4)

    def times(self, values: NDArray) -> NDArray:
        """Each row's score, given each cell's value."""
        return _times(self._positions, self._layout, values)

    def sums(self, by_row: NDArray) -> NDArray:
        """Each cell's sum of the rows' values."""
        return _sums(self._positions, self._layout, by_row, np.zeros(self.width))

    def gram(self, weights: NDArray) -> NDArray:
        """The sum of each row's outer product with itself, times its weight."""
        upper = _gram(self._positions, self._layout, weights, np.zeros((self.width, self.width)))
        return upper + upper.T


@inlined
def _touched(position: NDArray, layout: NDArray, cells: NDArray, shares: NDArray) -> int:
    """Write one row's cells in rising order, with its share in each, and return their number."""
    cells[0] = 0
    shares[0] = 1.0
    count = 1
    for term in range(len(layout)):
        first = position[layout[term, 0]]
        second = position[layout[term, 1]] if layout[term, 1] != NO_AXIS else 0.0
        row = int(first)
        column = int(second)
        down = np.float64(first) - row
        right = np.float64(second) - column
        for i in range(1 + (down > 0)):
            for j in range(1 + (right > 0)):
                cells[count] = layout[term, 2] + (row + i) * layout[term, 3] + column + j
                shares[count] = (down if i else 1 - down) * (right if j else 1 - right)
                count += 1
    return count


@inlined
def _buffers(layout: NDArray) -> tuple[NDArray, NDArray]:
    return np.empty(1 + 4 * len(layout), np.uint64), np.empty(1 + 4 * len(layout))


@compiled
def _times(positions: NDArray, layout: NDArray, values: NDArray) -> NDArray:
    cells, shares = _buffers(layout)
    scores = np.zeros(len(positions))
    for row in range(len(positions)):
        for i in range(_touched(positions[row], layout, cells, shares)):
            scores[row] += shares[i] * values[cells[i]]
    return scores


@compiled
def _sums(positions: NDArray, layout: NDArray, by_row: NDArray, sums: NDArray) -> NDArray:
    cells, shares = _buffers(layout)
    for row in np.flatnonzero(by_row):
        for i in range(_touched(positions[row], layout, cells, shares)):
            sums[cells[i]] += shares[i] * by_row[row]
    return sums


@compiled
def _gram(positions: NDArray, layout: NDArray, weights: NDArray, upper: NDArray) -> NDArray:
    cells, shares = _buffers(layout)
    for row in np.flatnonzero(weights):
        count = _touched(positions[row], layout, cells, shares)
        for i in range(count):
            line = upper[cells[i]]
            weight = weights[row] * shares[i]
            line[cells[i]] += weight * shares[i] / 2  # the transpose adds the other half
            for j in range(i + 1, count):
                line[cells[j]] += weight * shares[j]
    return upper
