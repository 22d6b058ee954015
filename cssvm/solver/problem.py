"""The dual problem, and how example costs enter it.

With labels y in {-1, +1} and beta = y * alpha, both soft-margin machines are

    minimise    beta' (K + diag(ridge)) beta / 2 - y' beta
    subject to  sum(beta) = 0,  lower <= beta <= upper.

For costs c, the 1-norm bounds alpha by C c and has no ridge. The 2-norm leaves alpha unbounded
above and has the ridge 1 / (C c). (Brefeld, Geibel and Wysotzki, ECML 2003, section 3.)

The residual, y - (K + diag(ridge)) beta, is minus the gradient. beta is optimal when no row that
can rise has a larger residual than a row that can fall; the largest such excess is the KKT gap.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class DualProblem(NamedTuple):
    y: NDArray
    lower: NDArray
    upper: NDArray
    ridge: NDArray


class Progress(NamedTuple):
    """What a fit's callback receives before each round.

    Attributes
    ----------
    n_iter : int
        The solver's steps so far.
    kkt_gap : float
        The largest violation among the rows being worked on; for `LowRankSVC`, the size of the last
        step. The fit ends when it is below `tol`.
    fraction : float
        A rough share of the work done, from 0 to 1. It never falls.
    """

    n_iter: int
    kkt_gap: float
    fraction: float


Callback = Callable[[Progress], object]


class StoppingRule(NamedTuple):
    """A solver stops at a gap of `tol`, after `max_iter` steps, or when `callback` returns true."""

    tol: float
    max_iter: int
    callback: Callback | None

    def is_interrupted(self, progress: Progress) -> bool:
        """Report to the callback, and return whether it asked to stop."""
        return bool(self.callback and self.callback(progress))


class Start(NamedTuple):
    """Where SMO begins."""

    beta: NDArray
    # If they are known, beta may lie slightly outside its bounds.
    residuals: NDArray | None = None
    progress: Progress = Progress(0, np.inf, 0.0)
    # Whether the callback said to stop.
    stopped: bool = False


def dual_problem(y: NDArray, costs: NDArray, C: float, norm: int) -> DualProblem:
    """The problem for positive costs."""
    with np.errstate(over="ignore"):
        penalty = np.clip(C * costs, 1e-150, 1e150)
    bound = penalty if norm == 1 else np.full(len(y), np.inf)
    ridge = np.zeros(len(y)) if norm == 1 else 1 / penalty
    return DualProblem(y, np.where(y > 0, 0.0, -bound), np.where(y > 0, bound, 0.0), ridge)


def penalties(problem: DualProblem) -> NDArray:
    """C c, in either norm."""
    return 1 / problem.ridge if problem.ridge.any() else problem.upper - problem.lower


def feasible(problem: DualProblem, beta: NDArray) -> NDArray:
    """`beta` within its bounds, and summing to zero by shrinking the heavier class."""
    beta = np.clip(beta, problem.lower, problem.upper)
    excess = beta.sum()
    heavier = beta * excess > 0
    # Rows at a bound are probably right, so the free ones give way if they can.
    free = heavier & (problem.lower < beta) & (beta < problem.upper)
    rows = free if abs(beta[free].sum()) >= abs(excess) else heavier
    if rows.any():
        beta[rows] *= max(0.0, 1 - excess / beta[rows].sum())
    return beta
