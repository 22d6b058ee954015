"""Block SMO for the problem stated in `problem`.

Each round takes the rows that violate the KKT conditions most, solves for them alone on their
small kernel block, and updates the other rows' residuals in one pass. Rows that look settled at a
bound leave the active set (shrinking), and all are checked again before stopping.
Memory is linear in the rows.

The pass runs in float32 where it can. It changes to float64 for good once the rounding error of a
sample of rows passes a fifth of `tol`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.block import LANES, solve_block
from cssvm.solver.kernels import KernelMatrix
from cssvm.solver.packing import padded
from cssvm.solver.problem import Callback, DualProblem, Progress, Start
from cssvm.solver.residuals import Residuals
from cssvm.solver.selection import BLOCK_ROWS, Selection

STEPS_PER_ROW = 20
# A block is solved only roughly: the rows outside it are about to change its optimum.
BLOCK_GAP_SHARE = 0.2
# A problem that fits in one block costs next to nothing to solve this closely.
SINGLE_BLOCK_GAP = 1e-11
# Shrinking repacks the other rows, so it waits until this share of them can go.
MIN_SHARE_TO_SHRINK = 0.15
FLOAT32_ERROR_SHARE = 0.2
FIRST_CHECKS, ROUNDS_PER_CHECK = (3, 6, 12, 25), 50
DIVERGED_GAP = 1e200


class Solution(NamedTuple):
    beta: NDArray
    intercept: float
    n_iter: int
    kkt_gap: float


def solve(
    problem: DualProblem,
    K: KernelMatrix,
    tol: float,
    max_iter: int,
    callback: Callback | None = None,
    start: Start | None = None,
) -> Solution:
    """Run until the KKT gap is at most `tol`, `max_iter` steps are spent or `callback` is true.

    Without a `start`, it begins at zero.
    """
    one_block = len(problem.y) <= BLOCK_ROWS
    fast = tol >= K.float32_tol and not one_block
    residuals = Residuals(problem, K, np.float32 if fast else np.float64)
    start = start or Start(np.zeros(len(problem.y)))
    residuals.begin_at(start)
    selection = Selection(problem, residuals)
    (steps, _, fraction), stopped = start.progress, start.stopped
    rounds, error = 0, 0.0
    while True:
        rising, falling = residuals.movable()
        top, bottom = rising.max(), falling.min()
        gap = float(top - bottom)
        if not gap < DIVERGED_GAP:
            raise ValueError(
                "SMO diverged: the kernel is not positive semi-definite, or C is vast."
            )
        finished = stopped or steps >= max_iter or gap <= max(tol, error)
        if finished and residuals.shrunk:
            residuals.unshrink()
            continue
        rounds += 1
        # Rounding can make float32's matrix indefinite, and its error then soars from the start.
        if finished or rounds in FIRST_CHECKS or rounds % ROUNDS_PER_CHECK == 0:
            error = residuals.rounding_error()
        if residuals.dtype == np.float32 and not error <= FLOAT32_ERROR_SHARE * tol:
            residuals.use_float64()
            error = 0.0
            continue
        if finished:
            # A gap smaller than the rounding error would prove nothing.
            gap = max(gap, error, K.uncertainty)
            return Solution(residuals.beta, _intercept(rising, falling), steps, gap)

        fraction = max(fraction, float(np.log(2 / gap) / np.log(2 / tol)))
        if callback is not None and callback(Progress(steps, gap, fraction)):
            stopped = True
            continue

        rows = selection.next_block(rising, falling)
        target = min(tol, SINGLE_BLOCK_GAP) if one_block else max(tol / 2, BLOCK_GAP_SHARE * gap)
        budget = min(STEPS_PER_ROW * max(BLOCK_ROWS, len(rows)), max_iter - steps)
        settled = (rising < bottom) & (falling > top)
        settled[np.searchsorted(residuals.active, rows)] = False
        if settled.mean() > MIN_SHARE_TO_SHRINK:
            residuals.shrink(settled)
        steps += max(1, _improve(problem, K, residuals, rows, target, budget))


def _improve(
    problem: DualProblem,
    K: KernelMatrix,
    residuals: Residuals,
    rows: NDArray,
    target_gap: float,
    max_steps: int,
) -> int:
    """Solve for `rows` with the others held still, and return the steps taken."""
    beta, values, lower, upper, ridge = (
        padded(array[rows], LANES)
        for array in (residuals.beta, residuals.values, problem.lower, problem.upper, problem.ridge)
    )
    block = K.block(rows)
    diagonal = block.diagonal() + ridge
    np.fill_diagonal(block, diagonal)
    steps = solve_block(block, diagonal, beta, values, lower, upper, target_gap, max_steps)
    residuals.move(rows, beta[: len(rows)])
    return steps


def _intercept(rising: NDArray, falling: NDArray) -> float:
    """Free rows share the intercept as their residual; without any, it is only bracketed."""
    free = rising == falling
    return float(rising[free].mean() if free.any() else (rising.max() + falling.min()) / 2)
