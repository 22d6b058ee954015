"""Conjugate gradients for the 2-norm with a radial kernel. SMO then checks the result.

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
from cssvm.solver.nystrom import LANDMARK_STEP
from cssvm.solver.preconditioner import Preconditioner
from cssvm.solver.problem import DualProblem, Progress, Start, StoppingRule, feasible, penalties
from cssvm.solver.triangle import CACHE_ERROR

MIN_ROWS = 2000
# With fewer support vectors, SMO is quicker, since it needs only their columns of K.
MIN_SUPPORT_SHARE = 0.25
GUESSES = 3
MAX_USUAL_RANK = 1024
MAX_STEPS = 150
# A cache that holds less of K saves less than the product that removes its rounding.
MIN_CACHED_SHARE = 0.1
# The cache's rounding must stay well below the ridge, or the equations would have no minimum.
MAX_NOISE = 0.3
# A round shrinks the spread of the free rows' residuals to this share.
ROUND_SHARE = 0.06
# Shares of `tol`: the spread at which SMO takes over, and the error that the cache may leave.
LAST_SPREAD = 0.3
MAX_ERROR = 0.1
# Below this multiple of `tol`, what remains to be done is too little to gather much error.
CHECKED_SPREAD = 20
# The largest of many rounding errors, in their standard deviations.
WORST_DEVIATIONS = 4


def suits_conjugate_gradients(problem: DualProblem, K: ComputedMatrix) -> bool:
    """Whether it is a large 2-norm problem that the cache is accurate enough for."""
    is_two_norm = problem.ridge.any()
    can_use_float32 = np.isfinite(K.float32_tol)
    if len(problem.y) < MIN_ROWS or not is_two_norm or not can_use_float32:
        return False
    # The spectral norm of the cache's random rounding errors, relative to the ridge.
    noise = 2 * CACHE_ERROR * np.linalg.norm(penalties(problem))
    return bool(noise < MAX_NOISE)


def conjugate_start(
    problem: DualProblem,
    K: ComputedMatrix,
    explicit: NDArray,
    stopping: StoppingRule,
    cache_megabytes: float,
    threads: Threads,
) -> Start | None:
    """A start for SMO on K plus the dot products of the rows of `explicit`.

    It is None if there are so few support vectors that SMO alone is quicker.
    """
    tol = stopping.tol
    rank, cache_megabytes = _divide_memory(len(problem.y), tol, cache_megabytes)
    triangle = K.products.triangle(cache_megabytes)

    def times(beta: NDArray, exact: bool) -> NDArray:
        return triangle.times(beta, exact) + explicit @ (beta @ explicit) + problem.ridge * beta

    progress = Progress(0, np.inf, 0.0)
    finished = False
    try:
        preconditioner = Preconditioner(K, explicit, problem.ridge, rank, threads)
        free = _guess_free_rows(problem.y, preconditioner)
        if free is None:
            return None
        reachable_tol = max(tol, FLOAT32_SMALLEST_TOL)
        descent = _Descent(problem.y, times, triangle.error, preconditioner, free, reachable_tol)
        for steps, gap in enumerate(islice(descent.gaps(), MAX_STEPS)):
            fraction = float(np.clip(np.log(2 / gap) / np.log(2 / tol), progress.fraction, 1))
            progress = Progress(steps, gap, fraction)
            if steps >= stopping.max_iter or stopping.is_interrupted(progress):
                return Start(feasible(problem, descent.beta), None, progress, stopped=True)
        finished = descent.finished
    except LinAlgError:
        pass  # SMO alone copes with a wider range of costs
    finally:
        K.values_computed += triangle.values_computed
    if not finished:
        return Start(np.zeros(len(problem.y)), None, progress)
    if tol < K.float32_tol:
        # The residuals are too rough for this tolerance, so SMO computes them again.
        return Start(feasible(problem, descent.beta), None, progress)
    return Start(descent.beta, descent.residuals, progress)


def _divide_memory(rows: int, tol: float, megabytes: float) -> tuple[int, float]:
    """The number of Nystrom landmarks, and the megabytes that remain for the cache.

    Building the preconditioner takes rows * rank ** 2 operations. At rank sqrt(rows), that is as
    many as one product with K. A tighter tolerance needs more steps, so each of its digits, up to
    three, pays for that many landmarks. Steps are dearer where the cache holds little of K, so
    some of its memory then goes to as many landmarks again.
    """
    digits = np.clip(-np.log10(tol), 1, 3)
    usual = min(MAX_USUAL_RANK, digits * rows**0.5)
    uncached_share = max(0, 1 - megabytes * 2**20 / rows**2)
    megabytes_each = rows * np.dtype(np.float32).itemsize / 2**20
    extra = min(uncached_share * usual, megabytes / megabytes_each)
    rank = LANDMARK_STEP * round((usual + extra) / LANDMARK_STEP)
    remaining = megabytes - extra * megabytes_each
    return rank, remaining if remaining * 2**20 >= MIN_CACHED_SHARE * rows**2 else 0


def _guess_free_rows(y: NDArray, preconditioner: Preconditioner) -> NDArray | None:
    """A mask of the rows inside the margin of a low-rank fit, or None if they are few."""
    free = np.ones(len(y), bool)
    for _ in range(GUESSES):
        preconditioner.restrict(free)
        free = y * preconditioner.unexplained(y) > 0
        if free.mean() < MIN_SUPPORT_SHARE:
            return None
    return free


class _Descent:
    """Preconditioned conjugate gradients with an active set.

    `times` multiplies by K + diag(ridge), and is told whether to leave out the cache.
    `cache_error` is the standard deviation of a cached value's error.
    """

    def __init__(
        self,
        y: NDArray,
        times: Callable[[NDArray, bool], NDArray],
        cache_error: float,
        preconditioner: Preconditioner,
        free: NDArray,
        tol: float,
    ) -> None:
        self._y = y
        self._times = times
        self._worst_error = WORST_DEVIATIONS * cache_error
        self._preconditioner = preconditioner
        self._free = free
        self._tol = tol
        self.beta = np.zeros(len(y))
        self.residuals = y.copy()
        self.finished = False
        # The beta for which the residuals were last computed without the cache.
        self._checked = np.zeros(len(y))
        self._first_length = 0.5

    def gaps(self) -> Iterator[float]:
        """Run until `finished`, and yield the gap before each step."""
        y = self._y
        tol = self._tol
        while not self.finished:
            yield from self._round()
            # The cache's error follows the size of the change, so one check near the end will do.
            drift = self._worst_error * np.linalg.norm(self.beta - self._checked)
            if drift > MAX_ERROR * tol and self._spread() < CHECKED_SPREAD * tol:
                self.residuals = y - self._times(self.beta, True)
                self._checked = self.beta.copy()
                drift = 0
            outside = np.maximum(-y * self.beta, 0)
            # SMO clips beta to its bounds, and subtracts the excess from one large entry.
            is_nearly_feasible = outside.sum() < min(self.beta.max(), -self.beta.min()) / 2
            has_converged = self._spread() <= LAST_SPREAD * tol
            self.finished = bool(is_nearly_feasible and has_converged and drift <= MAX_ERROR * tol)
            self._free = np.where(self._free, outside == 0, y * self._centred() > 0)

    def _round(self) -> Iterator[float]:
        """Take steps on the present free rows, and yield the gap before each."""
        free = self._free
        preconditioner = self._preconditioner
        preconditioner.restrict(free)
        target = max(LAST_SPREAD * self._tol, ROUND_SHARE * self._spread())
        yield self._gap()
        # The rows that leave must land on zero, so this step's length is a guess.
        change = preconditioner.step(self._first_length * self._centred(), -self.beta * ~free)
        self.beta += change
        self.residuals -= self._times(change, False)
        direction = np.zeros(len(free))
        last_size = np.inf
        while self._spread() > target:
            yield self._gap()
            centred = self._centred()
            step = preconditioner.step(centred)
            size = step @ centred
            direction = step + size / last_size * direction
            effect = self._times(direction, False)
            length = size / (direction @ effect)
            if not length > 0:
                raise LinAlgError("Rounding has made the matrix indefinite.")
            if last_size == np.inf:
                self._first_length = length
            self.beta += length * direction
            self.residuals -= length * effect
            last_size = size

    def _centred(self) -> NDArray:
        return self.residuals - self.residuals[self._free].mean()

    def _spread(self) -> float:
        """The standard deviation of the free rows' residuals, which is 0 at the optimum."""
        return float(self.residuals[self._free].std())

    def _gap(self) -> float:
        return max(float(np.ptp(self.residuals[self._free])), self._tol)
