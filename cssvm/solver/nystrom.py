"""Columns Z for which Z Z' is close to a radial kernel's matrix (the Nystrom method).

The landmarks come in batches. Each is drawn where the earlier ones miss most of the diagonal, as in
randomly pivoted Cholesky. It then moves to the mean of the rows nearest to it, as in k-means.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.sparse import csc_array

from cssvm.parallel import Threads, slices
from cssvm.solver.kernels import ComputedMatrix
from cssvm.solver.packing import GROUP, aligned

# The landmarks come in multiples of this, which fills whole vectors on any processor.
LANDMARK_STEP = 32
BATCHES = 4
# Well above float32's rounding.
JITTER = 1e-4
# A row whose kernel value with a landmark is smaller is not near it.
MIN_CLOSENESS = 1e-6
ROWS_AT_ONCE = 1024


def fill_nystrom(Z: NDArray, K: ComputedMatrix, costs: NDArray, threads: Threads) -> NDArray:
    """Write the columns to Z, and return what Z Z' misses of each row's K(x, x) = 1."""
    rank = Z.shape[1]
    steps = np.linspace(0, rank // LANDMARK_STEP, BATCHES + 1).astype(int)
    nystrom = _Nystrom(K, JITTER * rank**0.5, threads)
    for start, end in pairwise(LANDMARK_STEP * np.unique(steps)):
        nystrom.add_batch(Z[:, start:end], costs)
    return nystrom.missed


class _Nystrom:
    def __init__(self, K: ComputedMatrix, jitter: float, threads: Threads) -> None:
        self._K = K
        self._jitter = jitter
        self._threads = threads
        self._random = np.random.default_rng(0)
        self._rows = np.arange(len(K.X))
        self._parts = slices(len(K.X), ROWS_AT_ONCE)
        self._landmarks = K.X[:0]
        # Each row's largest kernel value with a row that was drawn.
        self._closeness = np.full(len(K.X), MIN_CLOSENESS)
        self.missed = np.ones(len(K.X))

    def add_batch(self, out: NDArray, costs: NDArray) -> None:
        """Add a landmark for each column of `out`, and write their columns of Z to it."""
        count = out.shape[1]
        # K matters most where the costs are large. The jitter's share keeps every chance above 0.
        needs = costs * (self.missed + JITTER * self._jitter)
        drawn = np.argsort(self._random.exponential(1 / needs))[:count]
        self._landmarks = np.vstack([self._landmarks, self._means_around(drawn, needs)])
        prepared = self._K.prepare_points(self._landmarks, np.float32)
        whitening = self._whitening(count)

        def fill_rows(part: slice) -> NDArray:
            Z = self._kernel_values(part, prepared) @ whitening
            out[part] = Z
            return np.einsum("ij,ij->i", Z, Z)

        explained = np.concatenate(list(self._threads.map(fill_rows, self._parts)))
        self.missed = np.maximum(self.missed - explained, 0)
        self._K.values_computed += len(self._rows) * (count + len(self._landmarks))

    def _means_around(self, drawn: NDArray, needs: NDArray) -> NDArray:
        """For each drawn row, the weighted mean of the rows that have no nearer one."""
        prepared = self._K.prepare(drawn, np.float32)

        def nearest_in(part: slice) -> NDArray:
            values = self._kernel_values(part, prepared)
            places = values.argmax(axis=1)
            return np.array([places, values[np.arange(len(values)), places]])

        nearest, closeness = np.hstack(list(self._threads.map(nearest_in, self._parts)))
        weights = needs * (closeness > self._closeness)
        self._closeness = np.maximum(self._closeness, closeness)
        # A drawn row counts for itself, even if it has a twin.
        nearest[drawn] = np.arange(len(drawn))
        weights[drawn] = needs[drawn]
        members = csc_array((weights, (nearest.astype(np.intp), self._rows)))
        return members @ self._K.X / members.sum(axis=1)[:, None]

    def _whitening(self, count: int) -> NDArray:
        """The matrix that turns kernel values at all landmarks into the last `count` columns."""
        size = len(self._landmarks)
        among = ComputedMatrix(self._K.kernel, self._landmarks, self._threads)
        factor = np.linalg.cholesky(among.block(np.arange(size)) + self._jitter * np.eye(size))
        last_columns = np.eye(size, count, count - size)
        return solve_triangular(factor.T, last_columns, check_finite=False).astype(np.float32)

    def _kernel_values(self, part: slice, prepared: NDArray) -> NDArray:
        rows = self._rows[part]
        width = len(prepared) * prepared.shape[2]
        out = aligned((len(rows) + -len(rows) % GROUP, width), np.float32)
        self._K.products.fill(out, rows, prepared, shared=False)
        return out[: len(rows)]
