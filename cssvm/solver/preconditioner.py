"""An approximation of K + diag(ridge) whose equations are quick to solve: M = Z Z' + a diagonal.

Z holds the kernel at a few landmarks (the Nystrom method), and any explicit features. It takes out
K's few large eigenvalues, which are what slows an iterative solver.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from cssvm.parallel import Threads, slices
from cssvm.solver.kernels import ComputedMatrix
from cssvm.solver.nystrom import fill_nystrom

ROWS_AT_ONCE = 4096


class Preconditioner:
    """For a kernel with K(x, x) = 1, plus the dot products of the rows of `explicit`."""

    def __init__(
        self, K: ComputedMatrix, explicit: NDArray, ridge: NDArray, rank: int, threads: Threads
    ) -> None:
        self._threads = threads
        self._Z = np.empty((len(ridge), rank + explicit.shape[1] + 1), np.float32)
        missed = fill_nystrom(self._Z[:, :rank], K, 1 / ridge, threads)
        self._Z[:, rank:-1] = explicit
        # The last column is the intercept's. Having no penalty, it keeps the sum of beta at zero.
        self._Z[:, -1] = 1
        self._inverse = 1 / (ridge + missed)
        self._free = np.zeros(len(ridge), bool)
        self._hessian = np.diag(np.append(np.ones(self._Z.shape[1] - 1), 0))

    def restrict(self, free: NDArray) -> None:
        """Let only these rows move."""
        self._hessian += self._gram(free & ~self._free)
        self._hessian -= self._gram(self._free & ~free)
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
        parts = slices(len(amounts), ROWS_AT_ONCE)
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
        parts = [places[part] for part in slices(len(places), ROWS_AT_ONCE)]
        total = np.zeros_like(self._hessian)
        for gram in self._threads.map(of_part, parts):
            total += gram
        return total
