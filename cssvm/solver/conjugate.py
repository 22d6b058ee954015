"""Conjugate gradients for the 2-norm with a radial kernel. They leave SMO little but to confirm.

Given its support vectors, the free rows, the 2-norm's dual is a system of linear equations. Each
round takes a few steps on that system, and then guesses the free rows anew.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError

from cssvm.parallel import Threads
from cssvm.solver.kernels import FLOAT32_SMALLEST_TOL, ComputedMatrix
from cssvm.solver.preconditioner import Preconditioner
from cssvm.solver.problem import Callback, DualProblem, Progress, Start, feasible, penalties
from cssvm.solver.triangle import CACHE_ERROR

MIN_ROWS = 2000
# With fewer support vectors, SMO is quicker, since it needs only their columns of K.
MIN_SUPPORT_SHARE = 0.25
GUESSES = 3
MAX_RANK = 1024
MAX_STEPS = 150
# The cache's rounding must stay well below the ridge, or the equations would have no minimum.
MAX_NOISE = 0.3
# A round shrinks the spread of the free rows' residuals to this share.
ROUND_SHARE = 0.06
# Shares of `tol`: the spread at which SMO takes over, and the error that the cache may leave.
LAST_SPREAD, MAX_ERROR = 0.3, 0.1
# Below this multiple of `tol`, what remains to be done is too little to gather much error.
CHECKED_SPREAD = 50
# The largest of many rounding errors, in their standard deviations.
WORST_DEVIATIONS = 4


def suits_conjugate_gradients(problem: DualProblem, K: ComputedMatrix) -> bool:
    if len(problem.y) < MIN_ROWS or not problem.ridge.any() or K.float32_tol == np.inf:
        return False
    return bool(2 * CACHE_ERROR * np.linalg.norm(penalties(problem)) < MAX_NOISE)


def conjugate_start(
    problem: DualProblem,
    K: ComputedMatrix,
    explicit: NDArray,
    tol: float,
    max_iter: int,
    cache_megabytes: float,
    threads: Threads,
    callback: Callback | None,
) -> Start | None:
    """For K plus the dot products of the rows of `explicit`. None if SMO is better off alone."""
    triangle = K.products.triangle(cache_megabytes)

    def times(beta: NDArray, exact: bool) -> NDArray:
        return triangle.times(beta, exact) + explicit @ (beta @ explicit) + problem.ridge * beta

    # The root keeps its cost in step with a product's. It pays off over the digits to be gained.
    rank = min(MAX_RANK, int(np.clip(-np.log10(tol), 1, 3) * len(problem.y) ** 0.5))
    progress, finished = Progress(0, np.inf, 0.0), False
    try:
        preconditioner = Preconditioner(K.products, explicit, problem.ridge, rank, threads)
        K.values_computed += preconditioner.values_computed
        if (free := _guess_free_rows(problem.y, preconditioner)) is None:
            return None
        descent = _Descent(problem.y, times, preconditioner, free, max(tol, FLOAT32_SMALLEST_TOL))
        for steps, gap in enumerate(islice(descent.gaps(), MAX_STEPS)):
            fraction = float(np.clip(np.log(2 / gap) / np.log(2 / tol), progress.fraction, 1))
            progress = Progress(steps, gap, fraction)
            if steps >= max_iter or (callback and callback(progress)):
                return Start(feasible(problem, descent.beta), None, progress, stopped=True)
        finished = descent.finished
    except LinAlgError:
        pass  # SMO alone copes with a wider range of costs
    finally:
        K.values_computed += triangle.values_computed
    if not finished:
        return Start(np.zeros(len(problem.y)), None, progress)
    if tol < K.float32_tol:
        return Start(feasible(problem, descent.beta), None, progress)
    return Start(descent.beta, descent.residuals, progress)


def _guess_free_rows(y: NDArray, preconditioner: Preconditioner) -> NDArray | None:
    """Those inside the margin of a low-rank fit, or None if they are few."""
    free = np.ones(len(y), bool)
    for _ in range(GUESSES):
        preconditioner.restrict(free)
        free = y * preconditioner.unexplained(y) > 0
        if free.mean() < MIN_SUPPORT_SHARE:
            return None
    return free


class _Descent:
    """`times` multiplies by K + diag(ridge), and is told whether to leave out the cache."""

    def __init__(
        self,
        y: NDArray,
        times: Callable[[NDArray, bool], NDArray],
        preconditioner: Preconditioner,
        free: NDArray,
        tol: float,
    ) -> None:
        self._y, self._times, self._preconditioner = y, times, preconditioner
        self._free, self._tol = free, tol
        self.beta, self.residuals, self.finished = np.zeros(len(y)), y.copy(), False
        # The beta for which the residuals were last computed without the cache.
        self._checked = np.zeros(len(y))
        self._first_length = 0.5

    def gaps(self) -> Iterator[float]:
        """Take a step after each, until `finished`."""
        y, tol = self._y, self._tol
        while not self.finished:
            yield from self._round()
            # The cache's error follows the size of the change, so one check near the end will do.
            drift = WORST_DEVIATIONS * CACHE_ERROR * np.linalg.norm(self.beta - self._checked)
            if drift > MAX_ERROR * tol and self._spread() < CHECKED_SPREAD * tol:
                self.residuals = y - self._times(self.beta, True)
                self._checked, drift = self.beta.copy(), 0
            outside = np.maximum(-y * self.beta, 0)
            # SMO takes what lies outside the bounds from one row, which must be able to spare it.
            is_near = outside.sum() < min(self.beta.max(), -self.beta.min()) / 2
            is_level = self._spread() <= LAST_SPREAD * tol
            self.finished = bool(is_near and is_level and drift <= MAX_ERROR * tol)
            self._free = np.where(self._free, outside == 0, y * self._centred() > 0)

    def _round(self) -> Iterator[float]:
        free, preconditioner = self._free, self._preconditioner
        preconditioner.restrict(free)
        target = max(LAST_SPREAD * self._tol, ROUND_SHARE * self._spread())
        yield self._gap()
        # The rows that leave must land on zero, so this step's length is a guess.
        change = preconditioner.step(self._first_length * self._centred(), -self.beta * ~free)
        self.beta += change
        self.residuals -= self._times(change, False)
        direction, last_size = np.zeros(len(free)), np.inf
        while self._spread() > target:
            yield self._gap()
            centred = self._centred()
            step = preconditioner.step(centred)
            size = step @ centred
            direction = step + size / last_size * direction
            effect = self._times(direction, False)
            if not (length := size / (direction @ effect)) > 0:
                raise LinAlgError("Rounding has made the matrix indefinite.")
            self._first_length = length if last_size == np.inf else self._first_length
            self.beta += length * direction
            self.residuals -= length * effect
            last_size = size

    def _centred(self) -> NDArray:
        return self.residuals - self.residuals[self._free].mean()

    def _spread(self) -> float:
        return float(self.residuals[self._free].std())

    def _gap(self) -> float:
        return max(float(np.ptp(self.residuals[self._free])), self._tol)
