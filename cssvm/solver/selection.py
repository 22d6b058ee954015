"""Which rows SMO works on next."""

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.problem import DualProblem
from cssvm.solver.residuals import Residuals

BLOCK_ROWS = 512
# Above this gap the worst violators are neighbours, and moving a few of them satisfies the rest.
CROWDED_GAP = 2.0
HANDICAP_POWER = 20


class Selection:
    """Blocks of the worst violators on each side, and the newest free rows of the last block.

    Without those free rows, successive blocks undo each other's work. While the gap is wide,
    random handicaps spread the choice over the data.
    """

    def __init__(self, problem: DualProblem, residuals: Residuals) -> None:
        self._problem, self._residuals = problem, residuals
        self._last = np.empty(0, np.intp)
        self._random = np.random.default_rng(0)
        self._handicaps = self._random.uniform(0.01, 1, 2 * len(problem.y)) ** HANDICAP_POWER

    def next_block(self, rising: NDArray, falling: NDArray) -> NDArray:
        """Choose among the active rows, whose `Residuals.movable` are given."""
        active = self._residuals.active
        if len(active) <= BLOCK_ROWS:
            return active
        last, beta = self._last, self._residuals.beta[self._last]
        free = last[(self._problem.lower[last] < beta) & (beta < self._problem.upper[last])]
        kept = free[: BLOCK_ROWS // 2]
        top, bottom = rising.argmax(), falling.argmin()
        up, down = -rising, falling
        if rising[top] - falling[bottom] >= CROWDED_GAP:
            level = self._residuals.values[kept].mean() if len(kept) else 0.0
            handicaps = self._handicaps[self._random.integers(len(active)) :][: len(active)]
            up, down = (level + up) * handicaps, (down - level) * handicaps

        each = (BLOCK_ROWS - len(kept)) // 2 - 1
        chosen = np.zeros(len(active), bool)
        for order in (up, down):
            chosen[np.argpartition(order, each)[:each]] = True
        chosen[[top, bottom]] = True
        chosen[np.searchsorted(active, kept)] = False
        self._last = np.concatenate([active[chosen], kept])
        return self._last
