"""Compiled kernel arithmetic.

Every kernel here is a function of one dot product, K(x, z) = link(left(x) . right(z)). The link is
2 ** t when `degree` is EXPONENTIAL and t ** degree otherwise. Left rows are packed in tiles, a row
to each vector lane, and meet four right rows at a time so that all sums stay in registers.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cssvm.solver.jit import compiled, inlined
from cssvm.solver.simd import VECTOR_BYTES, exp2, fma, lane, load, splat, store

EXPONENTIAL = -1
GROUP = 4
# Right rows per pass: few enough to stay in cache, and to keep float32 partial sums accurate.
CHUNK = 256


def padded(array: NDArray, multiple: int, dtype: DTypeLike = np.float64) -> NDArray:
    """A C-contiguous copy, with rows of zeros added up to a multiple of `multiple`."""
    result = np.zeros((len(array) + -len(array) % multiple, *array.shape[1:]), dtype)
    result[: len(array)] = array
    return result


def pack(rows: NDArray, dtype: DTypeLike) -> NDArray:
    """Rows of shape (n, width) as tiles of shape (n / lanes, width, lanes)."""
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    tiles = padded(rows, lanes, dtype).reshape(-1, lanes, rows.shape[1])
    return np.ascontiguousarray(tiles.transpose(0, 2, 1))


@inlined
def _kernel_group(tiles: NDArray, tile: int, right: NDArray, j: int, degree: int) -> Any:
    """Kernel values of one tile against right rows j to j + 3."""
    _, width, lanes = tiles.shape
    a = b = c = d = splat(tiles.dtype.type(0))
    for k in range(width):
        x = load(tiles, (tile * width + k) * lanes)
        a = fma(x, splat(right[j, k]), a)
        b = fma(x, splat(right[j + 1, k]), b)
        c = fma(x, splat(right[j + 2, k]), c)
        d = fma(x, splat(right[j + 3, k]), d)
    if degree == EXPONENTIAL:
        return exp2(a), exp2(b), exp2(c), exp2(d)
    p = q = r = s = splat(tiles.dtype.type(1))
    for _ in range(degree):
        p, q, r, s = p * a, q * b, r * c, s * d
    return p, q, r, s


@compiled
def add_sums(tiles: NDArray, out: NDArray, right: NDArray, weights: NDArray, degree: int) -> None:
    """Add sum_j weights[j] K(row, right[j]) to `out`, of shape (tiles, lanes), in place."""
    for start in range(0, len(right), CHUNK):
        for tile in range(len(tiles)):
            total = splat(tiles.dtype.type(0))
            for group in range(min(CHUNK, len(right) - start) // GROUP):
                j = start + GROUP * group
                a, b, c, d = _kernel_group(tiles, tile, right, j, degree)
                first = fma(a, splat(weights[j]), b * splat(weights[j + 1]))
                second = fma(c, splat(weights[j + 2]), d * splat(weights[j + 3]))
                total = total + (first + second)
            for index in range(tiles.shape[2]):
                out[tile, index] += lane(total, index)


@compiled
def fill_block(right: NDArray, out: NDArray, tiles: NDArray, degree: int) -> None:
    """Write K(right[j], row) to out[j, row]; both come in groups, of shape (groups, GROUP, ...)."""
    size, lanes = out.shape[2], tiles.shape[2]
    for group in range(len(right)):
        rows = right[group]
        for tile in range(len(tiles)):
            a, b, c, d = _kernel_group(tiles, tile, rows, 0, degree)
            offset = group * GROUP * size + tile * lanes
            store(out, offset, a)
            store(out, offset + size, b)
            store(out, offset + 2 * size, c)
            store(out, offset + 3 * size, d)
