"""The mean gradient of a kernel's part of the score, along straight lines from one start.

Rows are already scaled. Means are by Gauss-Legendre quadrature, with nodes that depend on nothing
but the line, so that the rest of a batch changes nothing.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from service.models.scoring import KERNEL_VALUES_AT_ONCE, Svm

MOST_NODES = 24
# Larger weights cancel so much that the exponentials need double precision.
LARGEST_SINGLE_NORM = 1000


def mean_gradient(svm: Svm, start: NDArray) -> Callable[[NDArray], NDArray]:
    """Gives a function of the steps from `start`, one a row."""
    if svm.kernel == "linear":
        return lambda _: svm.weights @ svm.vectors
    along = _Rbf(svm, start) if svm.kernel == "rbf" else partial(_polynomial, svm, start)
    size = max(1, KERNEL_VALUES_AT_ONCE // max(1, len(svm.vectors)))
    return lambda steps: np.concatenate(
        [along(steps[low : low + size]) for low in range(0, len(steps), size)]
    )


class _Rbf:
    """With u a vector less the start, and d the step, at t along the line

        K = exp(-gamma * (u.u - 2 t u.d + t^2 d.d))   and its gradient is   2 gamma K (u - t d)

    so the products with u are needed once a line, and not once a node.
    """

    def __init__(self, svm: Svm, start: NDArray) -> None:
        self._gamma, self._weights, self._offsets = svm.gamma, svm.weights, svm.vectors - start
        self._type = np.float32 if np.linalg.norm(svm.weights) <= LARGEST_SINGLE_NORM else float
        self._at_start = (-svm.gamma * np.square(self._offsets).sum(axis=1)).astype(self._type)

    def __call__(self, steps: NDArray) -> NDArray:
        rises = ((2 * self._gamma * steps) @ self._offsets.T).astype(self._type)
        lengths = self._gamma * np.square(steps).sum(axis=1)
        means = np.empty((2, *rises.shape))  # of K, and of t K
        for row, length in enumerate(lengths.tolist()):
            places, shares = _nodes(min(int(2 + 1.5 * length**0.5), MOST_NODES), self._type)
            exponents = places * rises[row]
            exponents += self._at_start
            exponents -= length * places * places
            means[:, row] = shares @ np.exp(exponents, out=exponents)
        pulls = (means[0] * self._weights) @ self._offsets
        return 2 * self._gamma * (pulls - (means[1] @ self._weights)[:, None] * steps)


def _polynomial(svm: Svm, start: NDArray, steps: NDArray) -> NDArray:
    """Exact, since the gradient is a polynomial in t."""
    at_start, rises = svm.gamma * svm.vectors @ start + svm.coef0, svm.gamma * steps @ svm.vectors.T
    places, shares = _nodes((svm.degree + 1) // 2, float)
    mean = sum(
        share * (at_start + place * rises) ** (svm.degree - 1)
        for place, share in zip(places, shares[0], strict=True)
    )
    return svm.gamma * svm.degree * (mean * svm.weights) @ svm.vectors


@cache
def _nodes(count: int, kind: type) -> tuple[NDArray, NDArray]:
    """A column of places t from 0 to 1, and the two rows that give means of f and of t f."""
    places, weights = np.polynomial.legendre.leggauss(count)
    places, weights = (places + 1) / 2, weights / 2
    return places[:, None].astype(kind), np.array([weights, weights * places], kind)
