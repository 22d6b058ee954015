"""Which rows SMO works on next."""

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.problem import DualProblem
from cssvm.solver.residuals import Residuals

BLOCK_ROWS = 512
SAMPLED_ROWS = 2500
# A problem this small can be solved as one block, of 128 MB at most.
SMALL_PROBLEM = 4096
PATIENT_PASSES = 6
# Violators are plentiful if even the mildest of those in a sampled block are this far apart.
PLENTIFUL_GAP = 0.5


class Selection:
    """Blocks of the worst violators on each side, and the newest free rows of the last block.

    Without those free rows, successive blocks undo each other's work. While violators are
    plentiful, they come from a random sample: the very worst are neighbours, and moving a few of
    them would satisfy the rest.
    """

    def __init__(self, problem: DualProblem, residuals: Residuals) -> None:
        self._problem = problem
        self._residuals = residuals
        self._last = np.empty(0, np.intp)
        self._rounds = 0
        self._random = np.random.default_rng(0)

    def next_block(self, rising: NDArray, falling: NDArray) -> NDArray:
        """Choose among the active rows, whose `Residuals.movable` are given."""
        active = self._residuals.active
        self._rounds += 1
        if len(active) <= BLOCK_ROWS or self._blocks_are_too_small(rising, falling):
            return active
        last = self._last
        beta = self._residuals.beta[self._last]
        free = last[(self._problem.lower[last] < beta) & (beta < self._problem.upper[last])]
        kept = free[: BLOCK_ROWS // 2]
        per_side = (BLOCK_ROWS - len(kept)) // 2

        sample = self._random.integers(len(active), size=SAMPLED_ROWS)
        up = sample[_lowest(-rising[sample], per_side)]
        down = sample[_lowest(falling[sample], per_side)]
        if len(active) < 2 * SAMPLED_ROWS or rising[up[-1]] - falling[down[-1]] < PLENTIFUL_GAP:
            up = _lowest(-rising, per_side)
            down = _lowest(falling, per_side)
        chosen = np.zeros(len(self._problem.y), bool)
        chosen[active[up]] = True
        chosen[active[down]] = True
        chosen[kept] = False
        self._last = np.concatenate([np.flatnonzero(chosen), kept])
        return self._last

    def _blocks_are_too_small(self, rising: NDArray, falling: NDArray) -> bool:
        """Free rows that do not fit in one block settle slowly, a few of them at a time."""
        rows = len(self._problem.y)
        slow = rows <= SMALL_PROBLEM and self._rounds * BLOCK_ROWS > PATIENT_PASSES * rows
        return bool(slow and np.count_nonzero(rising == falling) > BLOCK_ROWS)


def _lowest(values: NDArray, count: int) -> NDArray:
    """The places of the lowest values, with the highest of them last."""
    return np.argpartition(values, count - 1)[:count]
