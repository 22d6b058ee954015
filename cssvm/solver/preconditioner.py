"""An approximation of K + diag(ridge) whose equations are quick to solve: M = Z Z' + a diagonal.

Z holds the kernel at a few landmarks (the Nystrom method), and any explicit features. It takes out
K's few large eigenvalues, which are what slows an iterative solver.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from cssvm.parallel import Threads
from cssvm.solver.kernels import Products
from cssvm.solver.packing import GROUP, aligned

LANES = 16
# Well above float32's rounding.
JITTER = 1e-4
ROWS_AT_ONCE = 1024
ROWS_PER_PRODUCT = 4096


class Preconditioner:
    """For a kernel with K(x, x) = 1, plus the dot products of the rows of `explicit`."""

    def __init__(
        self, products: Products, explicit: NDArray, ridge: NDArray, rank: int, threads: Threads
    ) -> None:
        self._threads = threads
        rows = np.arange(len(ridge))
        # They are drawn in proportion to cost, since K matters most where the ridge is small.
        landmarks = np.argsort(np.random.default_rng(0).exponential(ridge))[: rank // LANES * LANES]
        prepared = products.prepare(landmarks, np.float32)
        self.values_computed = len(rows) * len(landmarks)

        def kernel_at_landmarks(part: NDArray) -> NDArray:
            out = aligned((len(part) + -len(part) % GROUP, len(landmarks)), np.float32)
            products.fill(out, part, prepared, shared=False)
            return out[: len(part)]

        identity = np.eye(len(landmarks))
        factor = np.linalg.cholesky(
            kernel_at_landmarks(landmarks) + JITTER * len(landmarks) ** 0.5 * identity
        )
        whitening = solve_triangular(factor, identity, lower=True).T.astype(np.float32)
        # The last column is the intercept's. Having no penalty, it keeps the sum of beta at zero.
        self._Z = np.ones((len(rows), len(landmarks) + explicit.shape[1] + 1), np.float32)
        self._Z[:, len(landmarks) : -1] = explicit

        def fill_rows(part: slice) -> NDArray:
            """Fill these rows of Z, and return what Z Z' misses of their diagonal of K."""
            Z = kernel_at_landmarks(rows[part]) @ whitening
            self._Z[part, : len(landmarks)] = Z
            return np.maximum(1 - np.einsum("ij,ij->i", Z, Z), 0)

        diagonal = ridge + np.concatenate(list(threads.map(fill_rows, _parts(len(rows)))))
        self._inverse = 1 / diagonal
        self._free = np.zeros(len(rows), bool)
        self._hessian = np.diag(np.append(np.ones(self._Z.shape[1] - 1), 0))

    def restrict(self, free: NDArray) -> None:
        """Let only these rows move."""
        self._hessian += self._gram(free & ~self._free) - self._gram(self._free & ~free)
        self._free = free
        self._factor = cho_factor(self._hessian, check_finite=False)

    def step(self, residuals: NDArray, forced: NDArray | float = 0.0) -> NDArray:
        """The change in beta that would equalise the free rows' residuals, if M were the matrix.

        The other rows change by `forced`, and all changes sum to zero.
        """
        inverse = self._inverse * self._free
        change = inverse * self.unexplained(residuals, forced) + forced
        return change - inverse * (change.sum() / inverse.sum())

    def unexplained(self, residuals: NDArray, forced: NDArray | float = 0.0) -> NDArray:
        """What is left of every row's residual after a ridge regression of the free ones on Z."""
        amounts = (self._inverse * self._free * residuals + forced).astype(np.float32)
        parts = _parts(len(amounts), ROWS_PER_PRODUCT)
        projected = sum(self._threads.map(lambda part: amounts[part] @ self._Z[part], parts))
        weights = cho_solve(self._factor, projected, check_finite=False).astype(np.float32)
        fitted = self._threads.map(lambda part: self._Z[part] @ weights, parts)
        return residuals - np.concatenate(list(fitted))

    def _gram(self, rows: NDArray) -> NDArray:
        def of_part(part: NDArray) -> NDArray:
            Z = self._Z[part]
            Z *= np.sqrt(self._inverse[part, None], dtype=np.float32)
            return Z.T @ Z

        places = np.flatnonzero(rows)
        grams = self._threads.map(of_part, [places[part] for part in _parts(len(places))])
        return sum(grams, np.zeros_like(self._hessian))


def _parts(count: int, size: int = ROWS_AT_ONCE) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
