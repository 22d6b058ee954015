"""The dual problem, and how example costs enter it.

With labels y in {-1, +1} and beta = y * alpha, both soft-margin machines are

    minimise    beta' (K + diag(ridge)) beta / 2 - y' beta
    subject to  sum(beta) = 0,  lower <= beta <= upper.

For costs c, the 1-norm bounds alpha by C c and has no ridge. The 2-norm leaves alpha unbounded
above and has the ridge 1 / (C c). (Brefeld, Geibel and Wysotzki, ECML 2003, section 3.)

The residual, y - (K + diag(ridge)) beta, is minus the gradient. beta is optimal when no row that
can rise has a larger residual than a row that can fall; the largest such excess is the KKT gap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class DualProblem(NamedTuple):
    y: NDArray
    lower: NDArray
    upper: NDArray
    ridge: NDArray


def dual_problem(y: NDArray, costs: NDArray, C: float, norm: int) -> DualProblem:
    """The problem for positive costs."""
    with np.errstate(over="ignore"):
        penalty = np.clip(C * costs, 1e-150, 1e150)
    bound = penalty if norm == 1 else np.full(len(y), np.inf)
    ridge = np.zeros(len(y)) if norm == 1 else 1 / penalty
    return DualProblem(y, np.where(y > 0, 0.0, -bound), np.where(y > 0, bound, 0.0), ridge)
