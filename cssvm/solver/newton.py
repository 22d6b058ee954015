"""Newton's method on the primal of `problem`, for decision values f = Z w on a `Basis`.

    minimise  w' penalty w / 2 + sum(loss(f))
    where     -loss'(f) = beta = clip((y - f) / ridge, lower, upper)

That is the 2-norm as it stands. The 1-norm has no ridge, and so a corner at the margin. It gets the
ridge width / (C c), which rounds the corner over that width, and the width narrows in stages. Only
free rows, those between their bounds, add curvature. (Chapelle, Neural Computation 2007.)
"""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import brentq

from cssvm.parallel import Threads, one_blas_thread
from cssvm.solver.bases import Basis
from cssvm.solver.problem import DualProblem, Progress, StoppingRule, penalties

# At this width every row starts free, so the first step is a least-squares fit.
FIRST_WIDTH = 2.0
NARROWING = 5
# A stage that takes longer is stuck on rounding errors.
MAX_STEPS_PER_STAGE = 300
ROWS_AT_ONCE = 1024
# As a share of the Hessian's diagonal: just above its rounding error.
MIN_DAMPING = 1e-13
# A running sum that shrinks by this factor has lost too many digits, and is computed afresh.
CANCELLATION = 1e4
# A sample that slows the method doubles after this many steps, until it is every row.
STEPS_PER_SAMPLE = 20


class Primal(NamedTuple):
    weights: NDArray
    beta: NDArray
    n_iter: int
    # The most by which the last step would have moved a decision value, if taken in full.
    gap: float


def minimise(
    problem: DualProblem, basis: Basis, threads: Threads, stopping: StoppingRule, last_width: float
) -> Primal:
    """Solve at each width down to `last_width`. A `max_iter` of -1 sets no limit."""
    stages = 1 + int(np.ceil(np.log(FIRST_WIDTH / last_width) / np.log(NARROWING)))
    widths = [1.0] if problem.ridge.any() else np.geomspace(FIRST_WIDTH, last_width, stages)
    state = _State(problem, basis, threads)
    steps = 0
    gap = FIRST_WIDTH
    # The rows are shared between our own threads, which BLAS's would only get in the way of.
    with one_blas_thread():
        for stage, width in enumerate(widths):
            target_gap = stopping.tol if stage == len(widths) - 1 else width
            for tries in count():
                fraction = (stage + tries / (tries + 2)) / len(widths)
                interrupted = stopping.is_interrupted(Progress(steps, gap, fraction))
                if interrupted or steps == stopping.max_iter or tries == MAX_STEPS_PER_STAGE:
                    return Primal(state.weights, state.beta(width), steps, max(gap, width))
                gap = state.step(width)
                steps += 1
                if gap <= target_gap:
                    break
    return Primal(state.weights, state.beta(widths[-1]), steps, gap)


class _State:
    """The weights and their decision values, with Z' beta as of the last step."""

    def __init__(self, problem: DualProblem, basis: Basis, threads: Threads) -> None:
        self._problem = problem
        self._basis = basis
        self._curvatures = penalties(problem)
        self.weights = np.zeros(len(basis.penalty))
        self._values = np.zeros(len(problem.y))
        self._beta = np.zeros(len(problem.y))
        self._projected_beta = np.zeros(len(basis.penalty))
        self._min_curvature = 1e-3 * np.median(self._curvatures)
        self._loss_hessian = _Hessian(basis, threads, len(problem.y))

    def beta(self, width: float, shift: NDArray | float = 0.0) -> NDArray:
        y, lower, upper, _ = self._problem
        return np.clip((y - self._values - shift) * self._curvatures / width, lower, upper)

    def step(self, width: float) -> float:
        """Take a Newton step with a line search, and return the `gap` of `Primal`."""
        self._update_beta(width)
        direction = self._newton_direction(width)
        shift = self._basis.times(direction)
        length = self._line_search(width, direction, shift)
        self.weights += length * direction
        self._values += length * shift
        return float(np.abs(shift).max())

    def _update_beta(self, width: float) -> None:
        beta = self.beta(width)
        if np.abs(self._beta).sum() > CANCELLATION * np.abs(beta).sum():
            self._beta = np.zeros_like(beta)
            self._projected_beta = np.zeros_like(self._projected_beta)
        moved = np.flatnonzero(beta != self._beta)
        self._projected_beta += self._basis.project(moved, beta[moved] - self._beta[moved])
        self._beta = beta

    def _newton_direction(self, width: float) -> NDArray:
        penalty = self._basis.penalty
        free = (self._problem.lower < self._beta) & (self._beta < self._problem.upper)
        hessian = penalty + self._loss_hessian.update(free * self._curvatures) / width
        # With no free row, the objective has no curvature along the intercept.
        hessian[-1, -1] = max(hessian[-1, -1], self._min_curvature / width)
        return _solve_damped(hessian, self._projected_beta - penalty @ self.weights)

    def _line_search(self, width: float, direction: NDArray, shift: NDArray) -> float:
        """The best step length up to 1. A full step adds `shift` to the decision values."""
        penalised = self._basis.penalty @ direction

        def slope(length: float) -> float:
            own = penalised @ (self.weights + length * direction)
            return float(own - self.beta(width, length * shift) @ shift)

        if slope(0) < 0 < slope(1):
            return brentq(slope, 0, 1, xtol=1e-30, rtol=1e-4, disp=False)
        return 1.0


class _Hessian:
    """Z' diag(curvatures) Z, updated by the rows that changed. It dominates a fit's time."""

    def __init__(self, basis: Basis, threads: Threads, rows: int) -> None:
        self._basis = basis
        self._threads = threads
        self._curvatures = np.zeros(rows)
        self._total = np.zeros_like(basis.penalty)
        self._draws = np.random.default_rng(0).random(rows)
        self._calls = 0

    def update(self, curvatures: NDArray) -> NDArray:
        self._calls += 1
        enough = self._basis.enough_rows * 2.0 ** min(self._calls // STEPS_PER_SAMPLE, 30)
        if np.count_nonzero(curvatures) > enough:
            # A sample, drawn in proportion to curvature, changes the path but not where it ends.
            # A power of two stays the same from step to step, and so does the sample.
            level = 2 ** np.round(np.log2(curvatures.sum() / enough))
            curvatures = np.maximum(curvatures, level) * (curvatures > level * self._draws)
        change = curvatures - self._curvatures
        cancels = self._curvatures.sum() > CANCELLATION * curvatures.sum()
        if np.count_nonzero(change) < np.count_nonzero(curvatures) and not cancels:
            self._total += self._gram(change) - self._gram(-change)
        else:
            self._total = self._gram(curvatures)
        self._curvatures = curvatures
        return self._total

    def _gram(self, amounts: NDArray) -> NDArray:
        """The sum over the rows whose amounts are positive."""

        def of_part(rows: NDArray) -> NDArray:
            Z = self._basis.at(rows)
            Z *= np.sqrt(amounts[rows, None])
            return Z.T @ Z

        rows = np.flatnonzero(amounts > 0)
        total = np.zeros_like(self._total)
        parts = [rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE)]
        for gram in self._threads.map(of_part, parts):
            total += gram
        return total


def _solve_damped(hessian: NDArray, descent: NDArray) -> NDArray:
    """Solve by Cholesky, with the least damping of the diagonal that lets it succeed."""
    scale = np.diag(np.abs(hessian.diagonal()) + np.finfo(float).tiny)
    for damping in np.geomspace(MIN_DAMPING, 1, 14):
        try:
            return cho_solve(cho_factor(hessian + damping * scale), descent)
        except LinAlgError:
            continue
    raise LinAlgError("Newton's method failed: the costs or the features span too vast a range.")
