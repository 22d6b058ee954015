"""Products with a whole kernel matrix, from its lower triangle alone.

The triangle is cut into squares, each of which serves its rows and its columns. As many squares as
fit in the cache are kept, at 16 bits a value. So the kernel's values must lie from 0 to 1.
"""

import numpy as np
from numpy.typing import NDArray

from cssvm.parallel import Threads
from cssvm.solver.jit import compiled, inlined
from cssvm.solver.packing import GROUP, Packed, aligned, padded
from cssvm.solver.simd import fma, lanes_of, load, load_as_float32, splat, store, sum_of_lanes
from cssvm.solver.tiles import fill_strip

SIDE = 512
# Each part of the squares has sums of its own, so the result does not depend on the threads.
PARTS = 16
LEVELS = 65535
# The standard deviation of a cached value's error.
CACHE_ERROR = 1 / (LEVELS * 12**0.5)
NO_SQUARE = -1
COMPUTE, COMPUTE_AND_KEEP, RECALL = range(3)


class Triangle:
    def __init__(
        self, left: Packed, right: Packed, link: int, cache_megabytes: float, threads: Threads
    ) -> None:
        self._count = len(left.values)
        self._link = link
        self._threads = threads
        rows = padded(np.arange(self._count), SIDE, np.intp)
        sides = len(rows) // SIDE
        tiles = left.tiles(rows, np.float32)
        values, places = right.groups(rows, np.float32)
        self._rows = [
            array.reshape(sides, len(array) // sides, *array.shape[1:])
            for array in (tiles, values, places)
        ]
        squares = np.column_stack(np.tril_indices(sides))
        squares = np.pad(squares, ((0, -len(squares) % PARTS), (0, 0)), constant_values=NO_SQUARE)
        self._squares = np.ascontiguousarray(squares.reshape(-1, PARTS, 2).swapaxes(0, 1))
        kept = min(self._squares.shape[1], cache_megabytes * 2**20 / (2 * PARTS * SIDE**2))
        self._cache = aligned((PARTS, int(kept), SIDE // GROUP, GROUP * SIDE), np.uint16)
        self._next_mode = COMPUTE_AND_KEEP
        self.error = CACHE_ERROR if self._cache.size else 0.0
        self.values_computed = 0

    def times(self, weights: NDArray, exact: bool = False) -> NDArray:
        """K @ weights. `exact` leaves out the cache, so that only float32 rounds."""
        mode = COMPUTE if exact else self._next_mode
        by_side = padded(weights, SIDE, np.float32).reshape(-1, SIDE)
        sums = np.zeros((PARTS, *by_side.shape))
        divided = self._squares, self._cache, sums
        self._threads.share(
            _multiply, divided, *self._rows, by_side, self._link, mode, work=by_side.size**2
        )
        recalled = self._cache.shape[1] if mode == RECALL else 0
        computed = self._squares[:, recalled:, 0]
        self.values_computed += SIDE**2 * int(np.count_nonzero(computed != NO_SQUARE))
        if not exact:
            self._next_mode = RECALL
        return sums.sum(axis=0).ravel()[: self._count]


@inlined
def _add_strip(
    strip: NDArray, first: int, of_rows: NDArray, of_columns: NDArray, sums: NDArray
) -> None:
    """Multiply four rows by the columns' weights into sums[0], and the reverse into sums[1]."""
    lanes = lanes_of(sums)
    a = splat(np.float32(0))
    b = splat(np.float32(0))
    c = splat(np.float32(0))
    d = splat(np.float32(0))
    for column in range(0, SIDE, lanes):
        at = GROUP * column
        weights = load(of_columns, column)
        total = load(sums, SIDE + column)
        values = load_as_float32(strip, at)
        a = fma(values, weights, a)
        total = fma(values, splat(of_rows[first]), total)
        values = load_as_float32(strip, at + lanes)
        b = fma(values, weights, b)
        total = fma(values, splat(of_rows[first + 1]), total)
        values = load_as_float32(strip, at + 2 * lanes)
        c = fma(values, weights, c)
        total = fma(values, splat(of_rows[first + 2]), total)
        values = load_as_float32(strip, at + 3 * lanes)
        d = fma(values, weights, d)
        total = fma(values, splat(of_rows[first + 3]), total)
        store(sums, SIDE + column, total)
    sums[0, first] = sum_of_lanes(a)
    sums[0, first + 1] = sum_of_lanes(b)
    sums[0, first + 2] = sum_of_lanes(c)
    sums[0, first + 3] = sum_of_lanes(d)


@inlined
def _quantise(strip: NDArray, kept: NDArray) -> None:
    """Quantise the strip to 16 bits, into `kept`."""
    for at in range(len(strip)):
        kept[at] = np.int32(min(strip[at], np.float32(1)) * np.float32(LEVELS) + np.float32(0.5))


@compiled
def _multiply(  # noqa: PLR0913
    squares: NDArray,
    cache: NDArray,
    out: NDArray,
    tiles: NDArray,
    values: NDArray,
    places: NDArray,
    weights: NDArray,
    link: int,
    mode: int,
) -> None:
    """Add each part's squares times `weights` to `out`, in place. `mode` may fill the `cache`."""
    strip = np.empty(GROUP * SIDE, np.float32)
    sums = np.empty((2, SIDE), np.float32)
    for part, index in np.ndindex(squares.shape[:2]):
        i = squares[part, index, 0]
        j = squares[part, index, 1]
        if i == NO_SQUARE:
            continue
        square_mode = mode if index < cache.shape[1] else COMPUTE
        sums[:] = 0
        for group in range(SIDE // GROUP):
            if square_mode == RECALL:
                _add_strip(cache[part, index, group], GROUP * group, weights[i], weights[j], sums)
                continue
            fill_strip(strip, tiles[j], values[i], places[i], group, link)
            _add_strip(strip, GROUP * group, weights[i], weights[j], sums)
            if square_mode == COMPUTE_AND_KEEP:
                _quantise(strip, cache[part, index, group])
        unit = 1 / LEVELS if square_mode == RECALL else 1.0
        for at in range(SIDE):
            out[part, i, at] += unit * sums[0, at]
            out[part, j, at] += unit * sums[1, at] * (i != j)
