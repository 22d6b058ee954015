"""Compiled kernel arithmetic.

Every kernel here is a function of one dot product t = left(x) . right(z). By `degree`, that link is

    EXPONENTIAL:       2 ** t
    ROOT_EXPONENTIAL:  2 ** -sqrt(-t)
    any other:         t ** degree

Left rows are packed in tiles, a row to each vector lane, and meet four right rows at a time so that
all sums stay in registers. Right rows come as `values` and `places`; `packing` makes both forms.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.jit import compiled, inlined
from cssvm.solver.packing import GROUP
from cssvm.solver.simd import exp2, fma, if_greater, lanes_of, load, splat, sqrt, store

EXPONENTIAL = -1
ROOT_EXPONENTIAL = -2
# Right rows per pass: few enough to stay in cache, and to keep float32 partial sums accurate.
CHUNK = 512
# Multiples of a float's precision. A squared distance below this is taken for rounding error.
ZERO_DISTANCE = 64


@inlined
def _dots(tile: NDArray, values: NDArray, places: NDArray, group: int) -> Any:
    """A tile's dot products with the four right rows of a group."""
    lanes = lanes_of(tile)
    listed = places.shape[1]
    dense = values.shape[1] - listed
    a = splat(tile.dtype.type(0))
    b = splat(tile.dtype.type(0))
    c = splat(tile.dtype.type(0))
    d = splat(tile.dtype.type(0))
    for k in range(dense):
        x = load(tile, k * lanes)
        a = fma(x, splat(values[group, k, 0]), a)
        b = fma(x, splat(values[group, k, 1]), b)
        c = fma(x, splat(values[group, k, 2]), c)
        d = fma(x, splat(values[group, k, 3]), d)
    for s in range(listed):
        at = np.uint64(dense + s)  # unsigned, so numba omits the check for a negative index
        a = fma(load(tile, places[group, s, 0]), splat(values[group, at, 0]), a)
        b = fma(load(tile, places[group, s, 1]), splat(values[group, at, 1]), b)
        c = fma(load(tile, places[group, s, 2]), splat(values[group, at, 2]), c)
        d = fma(load(tile, places[group, s, 3]), splat(values[group, at, 3]), d)
    return a, b, c, d


@inlined
def _store_group(out: NDArray, offset: int, stride: int, vectors: Any) -> None:
    a, b, c, d = vectors
    store(out, offset, a)
    store(out, offset + stride, b)
    store(out, offset + 2 * stride, c)
    store(out, offset + 3 * stride, d)


@inlined
def _power(dots: Any, degree: int) -> Any:
    power = dots
    for _ in range(degree - 1):
        power = power * dots
    return power


@inlined
def _root_exponential(dots: Any, like: NDArray) -> Any:
    """2 ** -sqrt(-dots). Dots near zero count as zero, since the root would magnify rounding."""
    zero = splat(like.dtype.type(0))
    least = splat(like.dtype.type(-ZERO_DISTANCE * np.finfo(like.dtype).eps))
    return exp2(zero - sqrt(if_greater(least, dots, zero - dots, zero)))


@inlined
def _link(out: NDArray, start: int, stop: int, degree: int) -> None:
    """Turn dot products into kernel values, in place."""
    offsets = range(start, stop, lanes_of(out))
    if degree == EXPONENTIAL:
        for offset in offsets:
            store(out, offset, exp2(load(out, offset)))
    elif degree == ROOT_EXPONENTIAL:
        for offset in offsets:
            store(out, offset, _root_exponential(load(out, offset), out))
    else:
        for offset in offsets:
            store(out, offset, _power(load(out, offset), degree))


@inlined
def fill_strip(
    out: NDArray, tiles: NDArray, values: NDArray, places: NDArray, group: int, degree: int
) -> None:
    """Write a group's kernel values to `out`, in the order (tile, GROUP, lane)."""
    lanes = lanes_of(tiles)
    for index in range(len(tiles)):
        _store_group(out, index * GROUP * lanes, lanes, _dots(tiles[index], values, places, group))
    _link(out, 0, len(out), degree)


@compiled
def add_sums(  # noqa: C901
    tiles: NDArray, out: NDArray, values: NDArray, places: NDArray, weights: NDArray, degree: int
) -> None:
    """Add sum_j weights[j] K(row, right[j]) to `out`, of shape (tiles, lanes), in place."""
    lanes = lanes_of(tiles)
    # Dot products and links in one loop would need more registers than there are.
    dots = np.empty(CHUNK * lanes, tiles.dtype)
    for start in range(0, len(weights), CHUNK):
        groups = slice(start // GROUP, (start + CHUNK) // GROUP)
        chunk_values = values[groups]
        chunk_places = places[groups]
        chunk_weights = weights[start:]
        for index in range(len(tiles)):
            tile = tiles[index]
            for group in range(len(chunk_values)):
                _store_group(
                    dots,
                    group * GROUP * lanes,
                    lanes,
                    _dots(tile, chunk_values, chunk_places, group),
                )
            total = splat(tiles.dtype.type(0))
            if degree == EXPONENTIAL:
                for j in range(GROUP * len(chunk_values)):
                    total = fma(exp2(load(dots, j * lanes)), splat(chunk_weights[j]), total)
            elif degree == ROOT_EXPONENTIAL:
                for j in range(GROUP * len(chunk_values)):
                    value = _root_exponential(load(dots, j * lanes), dots)
                    total = fma(value, splat(chunk_weights[j]), total)
            else:
                for j in range(GROUP * len(chunk_values)):
                    total = fma(
                        _power(load(dots, j * lanes), degree), splat(chunk_weights[j]), total
                    )
            store(dots, 0, total)
            for lane in range(lanes):
                out[index, lane] += dots[lane]


@compiled
def fill(values: NDArray, places: NDArray, out: NDArray, tiles: NDArray, degree: int) -> None:
    """Write K(right[j], row) to `out`, of shape (groups, GROUP, rows)."""
    lanes = lanes_of(tiles)
    size = out.shape[2]
    for group in range(len(values)):
        first = group * GROUP * size
        for index in range(len(tiles)):
            _store_group(
                out, first + index * lanes, size, _dots(tiles[index], values, places, group)
            )
        _link(out, first, first + GROUP * size, degree)
