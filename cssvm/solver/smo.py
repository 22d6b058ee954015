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
from cssvm.solver.problem import DualProblem, Progress, Start, StoppingRule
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
FIRST_CHECKS = (3, 6, 12, 25)
ROUNDS_PER_CHECK = 50
DIVERGED_GAP = 1e200


class Solution(NamedTuple):
    beta: NDArray
    intercept: float
    n_iter: int
    kkt_gap: float


def solve(
    problem: DualProblem, K: KernelMatrix, stopping: StoppingRule, start: Start | None = None
) -> Solution:
    """Run from `start`, or else from zero, until the stopping rule is met."""
    tol, max_iter, _ = stopping
    use_float32 = tol >= K.float32_tol and len(problem.y) > BLOCK_ROWS
    residuals = Residuals(problem, K, np.float32 if use_float32 else np.float64)
    start = start or Start(np.zeros(len(problem.y)))
    residuals.begin_at(start)
    selection = Selection(problem, residuals)
    steps, _, fraction = start.progress
    stopped = start.stopped
    rounds = 0
    error = 0.0
    while True:
        rising, falling = residuals.movable()
        top = rising.max()
        bottom = falling.min()
        gap = _checked_gap(top, bottom)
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
        stopped = stopping.is_interrupted(Progress(steps, gap, fraction))
        if stopped:
            continue

        rows = selection.next_block(rising, falling)
        _shrink(residuals, settled=(rising < bottom) & (falling > top), block=rows)
        budget = min(STEPS_PER_ROW * max(BLOCK_ROWS, len(rows)), max_iter - steps)
        target_gap = _block_gap(problem, tol, gap)
        steps += max(1, _improve(problem, K, residuals, rows, target_gap, budget))


def _checked_gap(top: float, bottom: float) -> float:
    gap = float(top - bottom)
    if not gap < DIVERGED_GAP:
        raise ValueError("SMO diverged: the kernel is not positive semi-definite, or C is vast.")
    return gap


def _shrink(residuals: Residuals, settled: NDArray, block: NDArray) -> None:
    """Deactivate the `settled` rows outside the block, if they are many. The mask is changed."""
    settled[np.searchsorted(residuals.active, block)] = False
    if settled.mean() > MIN_SHARE_TO_SHRINK:
        residuals.shrink(settled)


def _block_gap(problem: DualProblem, tol: float, gap: float) -> float:
    """The KKT gap to which a block is solved, while the whole problem's is `gap`."""
    if len(problem.y) <= BLOCK_ROWS:
        return min(tol, SINGLE_BLOCK_GAP)
    return max(tol / 2, BLOCK_GAP_SHARE * gap)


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
