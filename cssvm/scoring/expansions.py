"""Kernel expansions: the part of a score that comes from the support vectors.

    f(x) = sum_j weights[j] * K(x, vectors[j])

Each kernel K has a subclass, which gives its values for scoring and its gradient for explaining.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

KERNEL_VALUES_AT_ONCE = 500_000
MAX_NODES = 24
# Larger weights cancel so much that their sums need float64.
MAX_FLOAT32_NORM = 1000

# For each row d of the steps, the mean gradient of f on the line from some start to start + d.
# Each row has products of its own, so that the rest of a batch cannot change even its rounding.
MeanGradient = Callable[[NDArray], NDArray]


@dataclass(frozen=True)
class Expansion(ABC):
    # What the solver and stored models call this kernel.
    name: ClassVar[str]
    uses_gamma: ClassVar[bool] = True

    gamma: float
    degree: int
    coef0: float
    vectors: NDArray
    weights: NDArray

    def total(self, X: NDArray) -> NDArray:
        """f at each row of X."""
        rows = max(1, KERNEL_VALUES_AT_ONCE // max(1, len(self.vectors)))
        parts = (X[low : low + rows] for low in range(0, len(X), rows))
        return np.concatenate([self.kernel_values(part) @ self.weights for part in parts])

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

    def kernel_values(self, X: NDArray) -> NDArray:
        return X @ self.vectors.T

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        gradient = self.weights @ self.vectors
        return lambda steps: gradient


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

    @cached_property
    def _exponent_factors(self) -> NDArray:
        """One product with (x, x . x, 1) gives all exponents. Base 2 is quicker than base e."""
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors)
        rows = np.vstack([2 * self.vectors.T, -np.ones(len(squares)), -squares])
        return np.ascontiguousarray(self.gamma / np.log(2) * rows)

    def kernel_values(self, X: NDArray) -> NDArray:
        widened = np.column_stack([X, np.einsum("ij,ij->i", X, X), np.ones(len(X))])
        values = widened @ self._exponent_factors
        return np.exp2(np.minimum(values, 0, out=values), out=values)

    def mean_gradient_from(self, start: NDArray) -> MeanGradient:
        """With u = v - start and the step d, at the point start + t d:

            K = exp(-gamma * (u . u - 2 t u . d + t ** 2 d . d))
            gradient of K = 2 gamma K (u - t d)

        So the products with u are needed once for each line, and not once for each node.
        """
        gamma, offsets = self.gamma, self.vectors - start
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
            lengths, gradients = gamma * np.square(steps).sum(axis=1), np.empty_like(steps)
            counts = np.clip(1.3 + 1.5 * np.sqrt(lengths), 2, MAX_NODES).astype(int)
            for count in set(counts.tolist()):
                rows = np.flatnonzero(counts == count)
                most = max(1, KERNEL_VALUES_AT_ONCE // max(1, count * len(weights)))
                for part in (rows[low : low + most] for low in range(0, len(rows), most)):
                    gradients[part] = with_nodes(count, steps[part], lengths[part])
            return gradients

        return mean_gradient


@cache
def gauss_legendre(count: int, dtype: type) -> tuple[NDArray, NDArray]:
    """A column of nodes t from 0 to 1, and two rows of weights: for the means of g and of t * g."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    nodes, weights = (nodes + 1) / 2, weights / 2
    return nodes[:, None].astype(dtype), np.array([weights, weights * nodes], dtype)
