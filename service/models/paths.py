"""The mean gradient of a kernel's part of the score, along straight lines from one start.

Rows are already scaled. Means are by Gauss-Legendre quadrature. Each line is taken by itself, so
that the rest of a batch cannot change even its rounding.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from service.models.scoring import Svm

MOST_NODES = 24
# Larger weights cancel so much that the sums need double precision.
LARGEST_SINGLE_NORM = 1000


def mean_gradient(svm: Svm, start: NDArray) -> Callable[[NDArray], NDArray]:
    """Gives a function of the steps from `start`, one a row."""
    if svm.kernel == "linear":
        return lambda _: svm.weights @ svm.vectors
    along = _Rbf(svm, start) if svm.kernel == "rbf" else partial(_polynomial, svm, start)
    return lambda steps: np.array([along(step) for step in steps])


class _Rbf:
    """With u a vector less the start, and d the step, at t along the line

        K = exp(-gamma * (u.u - 2 t u.d + t^2 d.d))   and its gradient is   2 gamma K (u - t d)

    so the products with u are needed once a line, and not once a node.
    """

    def __init__(self, svm: Svm, start: NDArray) -> None:
        self._gamma, offsets = svm.gamma, svm.vectors - start
        self._type = np.float32 if np.linalg.norm(svm.weights) <= LARGEST_SINGLE_NORM else float
        self._weights = svm.weights.astype(self._type)
        self._offsets = np.ascontiguousarray(2 * svm.gamma * offsets.T, self._type)
        self._at_start = (-svm.gamma * np.square(offsets).sum(axis=1)).astype(self._type)

    def __call__(self, step: NDArray) -> NDArray:
        length = self._gamma * float(step @ step)
        places, shares = _nodes(min(max(2, int(1.3 + 1.5 * length**0.5)), MOST_NODES), self._type)
        exponents = places * (step.astype(self._type) @ self._offsets)
        exponents += self._at_start
        exponents -= length * places * places
        mean, mean_times_t = shares @ np.exp(exponents, out=exponents)
        along_step = 2 * self._gamma * float(mean_times_t @ self._weights)
        return self._offsets @ (mean * self._weights) - along_step * step


def _polynomial(svm: Svm, start: NDArray, step: NDArray) -> NDArray:
    """Exact, since the gradient is a polynomial in t."""
    places, shares = _nodes((svm.degree + 1) // 2, float)
    inner = svm.gamma * (start + places * step) @ svm.vectors.T + svm.coef0
    mean = shares[0] @ inner ** (svm.degree - 1)
    return svm.gamma * svm.degree * (mean * svm.weights) @ svm.vectors


@cache
def _nodes(count: int, kind: type) -> tuple[NDArray, NDArray]:
    """A column of places t from 0 to 1, and the two rows that give means of f and of t f."""
    places, weights = np.polynomial.legendre.leggauss(count)
    places, weights = (places + 1) / 2, weights / 2
    return places[:, None].astype(kind), np.array([weights, weights * places], kind)
