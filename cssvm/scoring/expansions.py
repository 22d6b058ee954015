"""Kernel expansions: the part of a score that comes from the support vectors.

    f(x) = sum_j weights[j] * K(x, vectors[j])

Each kernel K has a subclass, which gives its values for scoring and its gradient for explaining.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

KERNEL_VALUES_AT_ONCE = 500_000
MAX_NODES = 24
LAPLACE_NODES = 4
ZERO_SQUARE = 1e-13
# Larger weights cancel so much that their sums need float64.
MAX_FLOAT32_NORM = 1000
# Well above the error of `rough_total`, for each unit of the weights' norm.
ROUGH_ERROR_PER_NORM = 3e-6
# Its multiples are spread evenly between whole numbers.
GOLDEN_RATIO = (1 + 5**0.5) / 2
# Rows share their products if they come in runs of this length on average.
MIN_RUN = 3
# No more than this share of the columns may vary within the runs.
MAX_VARIED_SHARE = 0.4
# In fewer products than this, looking for runs would take longer than it could save.
MIN_SHARED_PRODUCTS = 10_000

# For each row d of the steps, the mean gradient of f on the line from some start to start + d.
# Each row has products of its own, so that the rest of a batch cannot change even its rounding.
MeanGradient = Callable[[NDArray], NDArray]


@dataclass(frozen=True)
class Expansion(ABC):
    # What the solver and stored models call this kernel.
    name: ClassVar[str]
    uses_gamma: ClassVar[bool] = True
    # The natural gamma is 1 / variance ** variance_power.
    variance_power: ClassVar[float] = 1
    # Whether K lies between 0 and 1, so that float32 is precise enough for `rough_total`.
    is_bounded: ClassVar[bool] = False

    gamma: float
    degree: int
    coef0: float
    vectors: NDArray
    weights: NDArray
    # Of the distances.
    dtype: type = float

    def total(self, X: NDArray) -> NDArray:
        """f at each row of X."""
        parts = _batches(X, len(self.vectors))
        return np.concatenate([self.kernel_values(part).dot(self.weights) for part in parts])

    def rough_total(self, X: NDArray) -> NDArray:
        """f to within `rough_error`, in a third of the time."""
        if self._in_float32 is None:
            return self.total(X)
        return self._in_float32.total(X.astype(np.float32)).astype(float)

    @cached_property
    def rough_error(self) -> float:
        if self._in_float32 is None:
            return 0.0
        return ROUGH_ERROR_PER_NORM * float(np.linalg.norm(self.weights))

    @cached_property
    def _in_float32(self) -> "Expansion | None":
        if not self.is_bounded or np.linalg.norm(self.weights) > MAX_FLOAT32_NORM:
            return None
        # Vectors often come class by class. Mixed, their weights cancel as they are added, so
        # the running sum stays small and keeps its digits.
        order = np.argsort(np.arange(len(self.weights)) * GOLDEN_RATIO % 1)
        vectors = self.vectors[order].astype(np.float32)
        weights = self.weights[order].astype(np.float32)
        return replace(self, vectors=vectors, weights=weights, dtype=np.float32)

    @abstractmethod
    def kernel_values(self, X: NDArray) -> NDArray:
        """K(X[i], vectors[j]) in row i and column j."""

    @abstractmethod
    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        """The work that depends only on `start` is done once, here."""


class Linear(Expansion):
    """K(x, v) = x . v"""

    name = "linear"
    uses_gamma = False

    @cached_property
    def _slopes(self) -> NDArray:
        return self.weights @ self.vectors

    def total(self, X: NDArray) -> NDArray:
        return X.dot(self._slopes)

    def kernel_values(self, X: NDArray) -> NDArray:
        return X @ self.vectors.T

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        return lambda steps: self._slopes


class Polynomial(Expansion):
    """K(x, v) = (gamma * x . v + coef0) ** degree"""

    name = "poly"

    def kernel_values(self, X: NDArray) -> NDArray:
        return (self.gamma * (X @ self.vectors.T) + self.coef0) ** self.degree

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        # The gradient is a polynomial along the line, for which this many nodes are exact.
        nodes, shares = gauss_legendre((self.degree + 1) // 2, float)

        def mean_gradient(step: NDArray) -> NDArray:
            inner = self.gamma * (start + nodes * step) @ self.vectors.T + self.coef0
            mean = shares[0] @ inner ** (self.degree - 1)
            return self.gamma * self.degree * (mean * self.weights) @ self.vectors

        return lambda steps: np.array([mean_gradient(step) for step in steps])


class Rbf(Expansion):
    """K(x, v) = exp(-gamma * |x - v| ** 2)"""

    name = "rbf"
    is_bounded = True

    @cached_property
    def _exponent_factors(self) -> NDArray:
        log_of_base = np.log(2) if self._power is np.exp2 else 1
        return _distance_factors(self.vectors, -self.gamma / log_of_base, self.dtype)

    @cached_property
    def _power(self) -> np.ufunc:
        """Base 2 is quicker in float64. In float32, NumPy has vector code for base e."""
        return np.exp if self.dtype is np.float32 else np.exp2

    def kernel_values(self, X: NDArray) -> NDArray:
        values = _product(_with_squares(X), self._exponent_factors)
        return self._power(np.minimum(values, self._zeros, out=values), out=values)

    @cached_property
    def _zeros(self) -> NDArray:
        """NumPy compares with a row of them several times as fast as with one number."""
        return np.zeros(len(self.vectors), self.dtype)

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        """With u = v - start and the step d, at the point start + t d:

            K = exp(-gamma * (u . u - 2 t u . d + t ** 2 d . d))
            gradient of K = 2 gamma K (u - t d)

        So the products with u are needed once for each line, and not once for each node.
        """
        gamma = self.gamma
        offsets = self.vectors - start
        dtype = np.float32 if np.linalg.norm(self.weights) <= MAX_FLOAT32_NORM else float
        weights = self.weights.astype(dtype)
        scaled_offsets = np.ascontiguousarray(2 * gamma * offsets.T, dtype)
        at_start = (-gamma * np.square(offsets).sum(axis=1)).astype(dtype)

        def with_nodes(count: int, steps: NDArray, lengths: NDArray) -> NDArray:
            nodes, shares = gauss_legendre(count, dtype)
            exponents = nodes * (steps.astype(dtype)[:, None] @ scaled_offsets)
            exponents += at_start
            exponents -= lengths.astype(dtype)[:, None, None] * nodes * nodes
            means = shares @ np.exp(exponents, out=exponents)
            along_steps = 2 * gamma * (means[:, 1:] @ weights)
            return ((means[:, :1] * weights) @ scaled_offsets.T)[:, 0] - along_steps * steps

        def mean_gradient(steps: NDArray) -> NDArray:
            lengths = gamma * np.square(steps).sum(axis=1)
            rows_by_count = defaultdict(list)
            for row, length in enumerate(lengths.tolist()):
                rows_by_count[_node_count(length)].append(row)

            gradients = np.empty(steps.shape)
            for count, rows in rows_by_count.items():
                for part in _batches(np.array(rows), count * len(weights)):
                    gradients[part] = with_nodes(count, steps.take(part, axis=0), lengths[part])
            return gradients

        return mean_gradient


class Laplace(Expansion):
    """K(x, v) = exp(-gamma * |x - v|)"""

    name = "laplace"
    is_bounded = True
    variance_power = 0.5  # its gamma multiplies a length, and not its square

    @cached_property
    def _square_factors(self) -> NDArray:
        return _distance_factors(self.vectors, self.gamma**2, self.dtype)

    def kernel_values(self, X: NDArray) -> NDArray:
        values = _root(_product(_with_squares(X), self._square_factors))
        return np.exp(np.negative(values, out=values), out=values)

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        """With u = gamma * (v - start) and d = gamma * step, at the point start + t * step:

            r = |u - t d|,  K = exp(-r),  gradient of K = gamma K (u - t d) / r

        K has a corner at r = 0, which a few nodes may miss. So the component along the step is
        taken from f at both ends instead, and the effects add up exactly.
        """
        offsets = np.ascontiguousarray(self.gamma * (self.vectors - start).T)
        squares = np.square(offsets).sum(axis=0)
        at_start = self.total(start[None])
        nodes, shares = gauss_legendre(LAPLACE_NODES, float)
        nodes = np.vstack([nodes, 1])

        def of_batch(steps: NDArray) -> NDArray:
            lengths = np.square(steps).sum(axis=1, keepdims=True)
            r = -2 * nodes * (steps[:, None] @ offsets)
            r += squares
            r += lengths[:, None] * nodes * nodes
            values = np.exp(-_root(r))
            rises = values[:, -1:] @ self.weights - at_start
            means = shares @ (values[:, :-1] / np.maximum(r[:, :-1], ZERO_SQUARE**0.5))
            gradients = ((means[:, :1] * self.weights) @ offsets.T)[:, 0]
            missing = rises - (gradients * steps).sum(axis=1, keepdims=True)
            return gradients + missing / np.maximum(lengths, ZERO_SQUARE) * steps

        def mean_gradient(steps: NDArray) -> NDArray:
            parts = _batches(steps, 8 * len(nodes) * len(squares))
            gradients = [of_batch(self.gamma * part) for part in parts]
            return self.gamma * np.concatenate([steps[:0], *gradients])

        return mean_gradient


def _node_count(length: float) -> int:
    """A longer line needs more quadrature nodes. `length` is gamma times its square."""
    return int(min(max(1.3 + 1.5 * math.sqrt(length), 2), MAX_NODES))


def _batches(rows: NDArray, values_per_row: int) -> list[NDArray]:
    """Slices of the rows, each small enough for its kernel values to fit in memory."""
    size = max(1, KERNEL_VALUES_AT_ONCE // max(1, values_per_row))
    return [rows[low : low + size] for low in range(0, len(rows), size)]


def _distance_factors(vectors: NDArray, factor: float, dtype: type) -> NDArray:
    """One product with `_with_squares(X)` gives all squared distances, times `factor`."""
    squares = np.einsum("ij,ij->i", vectors, vectors, dtype=float)
    rows = np.vstack([-2 * vectors.T, np.ones(len(squares)), squares])
    return np.ascontiguousarray(factor * rows, dtype)


def _with_squares(X: NDArray) -> NDArray:
    rows = np.empty((len(X), X.shape[1] + 2), X.dtype)
    rows[:, :-2] = X
    rows[:, -2] = np.vecdot(X, X)
    rows[:, -1] = 1
    return rows


def _product(rows: NDArray, factors: NDArray) -> NDArray:
    """rows @ factors. It is quicker where a run of rows differs in a few columns only.

    That is so when one example is scored with other values of some features. Each run then needs
    one whole product, and its rows add their steps from the first.
    """
    if len(rows) < MIN_RUN or len(rows) * factors.shape[1] < MIN_SHARED_PRODUCTS:
        return rows @ factors
    firsts, runs, varied = _runs(rows)
    if MIN_RUN * len(firsts) > len(rows) or len(varied) > MAX_VARIED_SHARE * len(factors):
        return rows @ factors
    steps = (rows - firsts[runs]).take(varied, axis=1)
    products = steps @ factors.take(varied, axis=0)
    products += (firsts @ factors)[runs]
    return products


def _runs(rows: NDArray) -> tuple[NDArray, NDArray | int, NDArray]:
    """The first row of each run, the run of each row, and the columns that vary within runs."""
    changes = rows[1:] != rows[:-1]
    counts = changes.sum(axis=0)
    [changing] = counts.nonzero()
    if len(changing) <= MAX_VARIED_SHARE * len(counts):
        return rows[:1], 0, changing
    is_varied = MIN_RUN * counts > len(rows)
    is_first = np.append(True, changes[:, ~is_varied].any(axis=1))
    return rows[is_first], is_first.cumsum() - 1, is_varied.nonzero()[0]


def _root(squares: NDArray) -> NDArray:
    """Square roots, in place.

    Tiny squares become 0, or the root would magnify the error in a row's distance from itself.
    """
    squares[squares < ZERO_SQUARE] = 0
    return np.sqrt(squares, out=squares)


@cache
def gauss_legendre(count: int, dtype: type) -> tuple[NDArray, NDArray]:
    """A column of nodes t from 0 to 1, and two rows of weights: for the means of g and of t * g."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    nodes = (nodes + 1) / 2
    weights = weights / 2
    return nodes[:, None].astype(dtype), np.array([weights, weights * nodes], dtype)
