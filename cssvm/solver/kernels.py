"""Kernel matrices that are computed piece by piece and never held whole."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cssvm.solver import tiles
from cssvm.solver.block import LANES
from cssvm.solver.threads import Threads

# The exponential takes about as long as this many columns of the dot product.
LINK_WORK = 16
# Past this squared norm, float32 loses the distance between near rows to cancellation.
FLOAT32_RBF_REACH = 1e3
FLOAT32_LARGEST_VALUE = 1e6


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def link(self) -> int:
        return {"rbf": tiles.EXPONENTIAL, "linear": 1, "poly": self.degree}[self.name]

    def factors(self, X: NDArray, centre: NDArray) -> tuple[NDArray, NDArray]:
        """The left and right rows whose dot products `tiles` turns into kernel values."""
        ones = np.ones(len(X))
        if self.name == "linear":
            return X - centre, X - centre
        if self.name == "poly":
            return np.column_stack([self.gamma * X, self.coef0 * ones]), np.column_stack([X, ones])
        scaled = (X - centre) * np.sqrt(2 * self.gamma / np.log(2))
        norms = -0.5 * np.einsum("ij,ij->i", scaled, scaled)
        return np.column_stack([scaled, norms, ones]), np.column_stack([scaled, ones, norms])


class KernelMatrix(Protocol):
    """What SMO needs of K. Rows and columns are given as arrays of indices."""

    suits_float32: bool
    # What cancellation may cost a kernel value even in float64.
    uncertainty: float

    def block(self, rows: NDArray) -> NDArray:
        """K[rows, rows] in float64, padded to a multiple of LANES."""

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        """The rows in the form that `times` takes."""

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        """K[rows, columns] @ weights, perhaps with padding after the last row."""


class ComputedMatrix:
    """K for a named kernel.

    Centring changes no RBF value. It changes linear values only by terms that cancel when the
    weights sum to zero, apart from a constant: the intercept is then the value at `origin`.
    """

    def __init__(self, kernel: Kernel, X: NDArray, threads: Threads) -> None:
        self._link, self._threads = kernel.link, threads
        with np.errstate(over="ignore", invalid="ignore"):
            centre = _centre(X)
            self._left, self._right = kernel.factors(X, centre)
            reach = np.einsum("ij,ij->i", np.abs(self._left), np.abs(self._right)).max()
            largest = reach if self._link == tiles.EXPONENTIAL else reach**self._link
        if not largest < 1e150:
            raise ValueError("The kernel overflows on these features; scale them or lower gamma.")
        self.origin = centre if kernel.name == "linear" else np.zeros_like(centre)
        limit = {"rbf": FLOAT32_RBF_REACH, "poly": FLOAT32_LARGEST_VALUE, "linear": 0.0}
        self.suits_float32 = bool(largest < limit[kernel.name])
        self.uncertainty = float(reach * np.finfo(float).eps) if kernel.name == "rbf" else 0.0

    def block(self, rows: NDArray) -> NDArray:
        right = tiles.padded(self._right[rows], LANES)
        size, width = right.shape
        out = np.empty((size, size))
        self._threads.share(
            tiles.fill_block,
            right.reshape(-1, tiles.GROUP, width),
            out.reshape(-1, tiles.GROUP, size),
            self.prepare(rows, np.float64),
            self._link,
            work=2 * size * size * (width + LINK_WORK),
        )
        return out

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        return tiles.pack(self._left[rows], dtype)

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        right = self._right[columns]
        if self._link == 1:
            # A linear kernel's columns add up to a single one.
            right, weights = np.einsum("i,ij->j", weights, right)[None], np.ones(1)
        return _sums(prepared, right, weights, self._link, self._threads)


class PrecomputedMatrix:
    """The rows and columns `kept` of a kernel matrix that the user computed."""

    suits_float32 = False
    uncertainty = 0.0

    def __init__(self, K: NDArray, kept: NDArray) -> None:
        if K.shape[0] != K.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {K.shape}.")
        stride = max(1, len(K) // 500)
        sample = K[::stride, ::stride]
        if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
            raise ValueError("A precomputed kernel must be symmetric; pass K(X, X), not X.")
        self._K, self._kept = K, kept

    def block(self, rows: NDArray) -> NDArray:
        values = self._K[np.ix_(self._kept[rows], self._kept[rows])]
        return np.ascontiguousarray(np.pad(values, (0, -len(rows) % LANES)))

    def prepare(self, rows: NDArray, dtype: DTypeLike) -> NDArray:
        return self._kept[rows]

    def times(self, prepared: NDArray, columns: NDArray, weights: NDArray) -> NDArray:
        total = np.zeros(len(self._K))
        for start in range(0, len(columns), tiles.CHUNK):
            part = slice(start, start + tiles.CHUNK)
            total += weights[part] @ self._K[self._kept[columns[part]]]
        return total[prepared]


def expansion(
    kernel: Kernel, X: NDArray, vectors: NDArray, weights: NDArray, threads: Threads
) -> NDArray:
    """sum_j weights[j] K(x, vectors[j]) for each row x of X, in float64."""
    if kernel.name == "linear":
        return X @ (weights @ vectors)
    centre = _centre(vectors if len(vectors) else X)
    prepared = tiles.pack(kernel.factors(X, centre)[0], np.float64)
    return _sums(prepared, kernel.factors(vectors, centre)[1], weights, kernel.link, threads)[
        : len(X)
    ]


def _centre(X: NDArray) -> NDArray:
    # One extreme value would drag a mean, and with it every ordinary row, far from the origin.
    return np.median(X[:: max(1, len(X) // 500)], axis=0)


def _sums(
    prepared: NDArray, right: NDArray, weights: NDArray, link: int, threads: Threads
) -> NDArray:
    count, width, lanes = prepared.shape
    out = np.zeros((count, lanes))
    threads.share(
        tiles.add_sums,
        prepared,
        out,
        tiles.padded(right, tiles.GROUP, prepared.dtype),
        tiles.padded(weights, tiles.GROUP, prepared.dtype),
        link,
        work=out.size * len(right) * (width + LINK_WORK),
    )
    return out.ravel()
