"""The few functions whose weighted sum is a low-rank model.

With Z their values at the rows, the decision values are Z w and the squared norm is w' penalty w.
The last function is the constant 1: its weight, the intercept, has no penalty.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from cssvm.parallel import Threads
from cssvm.solver.additive import ROWS_AT_ONCE, Ramps
from cssvm.solver.block import LANES
from cssvm.solver.kernels import Kernel, Products, centre_of
from cssvm.solver.packing import GROUP, aligned, padded

# Landmarks that are nearly alike would otherwise get vast weights of opposite sign.
JITTER = 1e-10
ENOUGH_RBF_ROWS = 60_000
MAX_HELD_VALUES = 30_000_000


class Basis(Protocol):
    penalty: NDArray
    # How many rows give a good enough estimate of Z' Z.
    enough_rows: float

    def at(self, rows: NDArray) -> NDArray:
        """Z[rows], which the caller may change. Several threads may call this at once."""

    def times(self, weights: NDArray) -> NDArray:
        """Z @ weights."""

    def project(self, rows: NDArray, amounts: NDArray) -> NDArray:
        """amounts @ Z[rows]."""


class LinearBasis:
    """The features themselves, less their `origin`: a linear kernel needs no approximation."""

    # A sample would miss the rare levels of a category.
    enough_rows = np.inf

    def __init__(self, X: NDArray) -> None:
        self.origin = centre_of(X)
        centred = Kernel("linear").checked_factors(X, self.origin)[0]
        self._Z = np.column_stack([centred, np.ones(len(X))])
        self.penalty = np.pad(np.eye(X.shape[1]), (0, 1))

    def at(self, rows: NDArray) -> NDArray:
        return self._Z[rows]

    def times(self, weights: NDArray) -> NDArray:
        return self._Z @ weights

    def project(self, rows: NDArray, amounts: NDArray) -> NDArray:
        return amounts @ self._Z[rows]


class LandmarkBasis:
    """The kernel at some of the rows (the Nystrom method). Z is computed afresh, never held."""

    def __init__(self, kernel: Kernel, X: NDArray, landmarks: NDArray, threads: Threads) -> None:
        left, right, _ = kernel.checked_factors(X, centre_of(X))
        self._products = Products(left, right, kernel.link, threads)
        self._landmarks = landmarks
        self._count = len(X)
        # A polynomial has no bound, so a few rows that a sample would miss can outweigh the rest.
        self.enough_rows = ENOUGH_RBF_ROWS if kernel.is_radial else np.inf
        self._all_rows = self._products.prepare(np.arange(len(X)), np.float64)
        # One spare column makes room for the constant.
        spare = padded(np.append(landmarks, 0), LANES, np.intp)
        self._prepared = self._products.prepare(spare, np.float64)
        among = self.at(landmarks)[:, :-1]
        self.penalty = np.pad(among + JITTER * np.diag(among.diagonal()), (0, 1))

    def at(self, rows: NDArray) -> NDArray:
        out = aligned((len(rows) + -len(rows) % GROUP, LANES * len(self._prepared)), np.float64)
        self._products.fill(out, rows, self._prepared, shared=False)
        out[:, len(self._landmarks)] = 1
        return out[: len(rows), : len(self._landmarks) + 1]

    def times(self, weights: NDArray) -> NDArray:
        sums = self._products.times(self._all_rows, self._landmarks, weights[:-1])
        return sums[: self._count] + weights[-1]

    def project(self, rows: NDArray, amounts: NDArray) -> NDArray:
        sums = self._products.times(self._prepared, rows, amounts)
        return np.append(sums[: len(self._landmarks)], amounts.sum())


class AdditiveBasis:
    """The additive kernel's features, and then the functions of another basis.

    A large set's features are computed afresh, as they are many times as wide as its columns.
    """

    enough_rows = np.inf

    def __init__(self, ramps: Ramps, X: NDArray, rest: Basis) -> None:
        self._ramps = ramps
        self._X = X
        self._rest = rest
        self._width = len(ramps.origin)
        self._held = ramps.features(X) if len(X) * self._width <= MAX_HELD_VALUES else None
        self.penalty = block_diag(np.eye(self._width), rest.penalty)

    def at(self, rows: NDArray) -> NDArray:
        return np.hstack([self._features(rows), self._rest.at(rows)])

    def times(self, weights: NDArray) -> NDArray:
        own, others = np.split(weights, [self._width])
        sums = self._ramps.effects(own).total(self._X) if self._held is None else self._held @ own
        return sums + self._rest.times(others)

    def project(self, rows: NDArray, amounts: NDArray) -> NDArray:
        own = np.zeros(self._width)
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            own += amounts[part] @ self._features(rows[part])
        return np.append(own, self._rest.project(rows, amounts))

    def _features(self, rows: NDArray) -> NDArray:
        return self._ramps.features(self._X[rows]) if self._held is None else self._held[rows]


class ConstantBasis:
    """The intercept alone."""

    enough_rows = np.inf
    penalty = np.zeros((1, 1))

    def at(self, rows: NDArray) -> NDArray:
        return np.ones((len(rows), 1))

    def times(self, weights: NDArray) -> NDArray:
        return weights

    def project(self, rows: NDArray, amounts: NDArray) -> NDArray:
        return amounts.sum(keepdims=True)
