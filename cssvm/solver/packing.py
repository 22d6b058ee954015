"""Rows laid out for the loops in `tiles`."""

from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cssvm.solver.jit import compiled
from cssvm.solver.simd import VECTOR_BYTES

GROUP = 4
# A listed value needs its place looked up, so it takes about this much longer than a dense one.
LISTING_COST = 2.0
SAMPLED_ROWS = 2000


class SparseLayout(NamedTuple):
    """An order of the columns. After the first `dense`, only values other than zero are listed."""

    order: NDArray
    dense: int


def cheapest_layout(rows: NDArray) -> SparseLayout:
    """The split into dense and sparse columns that makes dot products quickest.

    One-hot categories make up most of a wide loan table, and are nearly all zeros.
    """
    filled = rows[:: max(1, len(rows) // SAMPLED_ROWS)] != 0
    rarest_first = np.argsort(filled.sum(axis=0), kind="stable")
    longest = filled[:, rarest_first].cumsum(axis=1).max(axis=0)
    saved = np.append(0, np.arange(1, len(longest) + 1) - LISTING_COST * longest)
    sparse, dense = map(np.sort, np.split(rarest_first, [saved.argmax()]))
    return SparseLayout(np.concatenate([dense, sparse]), len(dense))


class Packed:
    """Rows in a layout: each holds its dense values, then one value for each of its places."""

    def __init__(self, rows: NDArray, layout: SparseLayout) -> None:
        self._width = len(layout.order)
        self.values, self._places = _pack_sparse(np.ascontiguousarray(rows), *layout)

    def tiles(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        """Some rows in full, a row to each vector lane: shape (tiles, columns, lanes)."""
        lanes = _lanes(dtype)
        tiles = aligned((ceil(len(rows) / lanes), self._width, lanes), dtype)
        _fill_tiles(self.values, self._places, rows, tiles)
        return tiles

    def groups(self, rows: NDArray, dtype: DTypeLike) -> tuple[NDArray, NDArray]:
        """Some rows' values and their places in a tile, each of shape (groups, length, GROUP)."""
        count = ceil(len(rows) / GROUP)
        values = np.zeros((count, self.values.shape[1], GROUP), dtype)
        places = np.zeros((count, self._places.shape[1], GROUP), np.uint32)
        _interleave(self.values, self._places, rows, values, places, _lanes(dtype))
        return values, places


def padded(array: NDArray, multiple: int, dtype: DTypeLike = np.float64) -> NDArray:
    """A C-contiguous copy, with rows of zeros added up to a multiple of `multiple`."""
    result = np.zeros((len(array) + -len(array) % multiple, *array.shape[1:]), dtype)
    result[: len(array)] = array
    return result


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def _lanes(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


@compiled
def _pack_sparse(rows: NDArray, order: NDArray, dense: int) -> tuple[NDArray, NDArray]:
    """The `values` and places of `Packed`."""
    longest = 0
    for i in range(len(rows)):
        count = 0
        for k in range(dense, len(order)):
            count += rows[i, order[k]] != 0
        longest = max(longest, count)
    values = np.zeros((len(rows), dense + longest))
    places = np.zeros((len(rows), longest), np.uint32)
    for i in range(len(rows)):
        count = 0
        for k in range(len(order)):
            if k < dense or rows[i, order[k]] != 0:
                values[i, count] = rows[i, order[k]]
                if k >= dense:
                    places[i, count - dense] = k
                count += 1
    return values, places


@compiled
def _fill_tiles(values: NDArray, places: NDArray, rows: NDArray, tiles: NDArray) -> None:
    dense = values.shape[1] - places.shape[1]
    for index in range(len(rows)):
        tile, lane = divmod(index, tiles.shape[2])
        for k in range(dense):
            tiles[tile, k, lane] = values[rows[index], k]
        for k in range(places.shape[1]):
            # A short list is filled up with zeros at place 0, which must overwrite nothing.
            tiles[tile, places[rows[index], k], lane] += values[rows[index], dense + k]


@compiled
def _interleave(
    values: NDArray, places: NDArray, rows: NDArray, grouped: NDArray, offsets: NDArray, lanes: int
) -> None:
    for index in range(len(rows)):
        group, member = divmod(index, GROUP)
        for k in range(values.shape[1]):
            grouped[group, k, member] = values[rows[index], k]
        for k in range(places.shape[1]):
            offsets[group, k, member] = places[rows[index], k] * lanes
