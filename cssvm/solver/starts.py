"""A start for SMO where the kernel is the dot product of a few features."""

from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError
from scipy.special import factorial
from sklearn.preprocessing import PolynomialFeatures

from cssvm.parallel import Threads
from cssvm.solver.bases import LinearBasis
from cssvm.solver.kernels import Kernel
from cssvm.solver.newton import minimise
from cssvm.solver.problem import DualProblem, Progress, Start, StoppingRule, feasible, penalties
from cssvm.solver.selection import BLOCK_ROWS

MAX_FEATURES = 1000
MAX_VALUES = 20_000_000
# Below this mean of C c K(x, x), SMO alone is quicker on a polynomial kernel.
STIFF_ONE_NORM = 200
STIFF_TWO_NORM = 5
NARROWEST_TOL = 1e-5


def few_features(problem: DualProblem, kernel: Kernel, X: NDArray) -> NDArray | None:
    """Rows whose dot products are the kernel, if the primal on them is the quicker way."""
    max_features = min(MAX_FEATURES, len(X) - 1) if len(X) > BLOCK_ROWS else 0
    if kernel.name == "linear":
        return X if X.shape[1] <= max_features else None
    if kernel.name != "poly" or kernel.coef0 < 0:
        return None
    count = comb(X.shape[1] + kernel.degree, kernel.degree)
    if count > min(max_features, MAX_VALUES // len(X)):
        return None
    rows = np.column_stack([np.sqrt(kernel.gamma) * X, np.full(len(X), np.sqrt(kernel.coef0))])
    stiffness = np.mean(penalties(problem) * (rows**2).sum(axis=1) ** kernel.degree)
    if stiffness < (STIFF_TWO_NORM if problem.ridge.any() else STIFF_ONE_NORM):
        return None
    monomials = PolynomialFeatures((kernel.degree, kernel.degree), include_bias=False).fit(rows)
    multinomials = factorial(kernel.degree) / factorial(monomials.powers_).prod(axis=1)
    return monomials.transform(rows) * np.sqrt(multinomials)


def primal_start(
    problem: DualProblem, X: NDArray, stopping: StoppingRule, threads: Threads
) -> Start:
    """The solution on `few_features`, as far as it was found.

    Their kernel matrix is of low rank, on which SMO needs steps in proportion to C. A hinge rounded
    over less than `tol` leaves SMO little to do but confirm the solution.
    """
    width = max(stopping.tol, NARROWEST_TOL) / 4
    stopped = False

    def watch(progress: Progress) -> bool:
        nonlocal stopped
        stopped = stopping.is_interrupted(Progress(0, progress.kkt_gap, 0.0))
        return stopped

    basis = LinearBasis(X)
    try:
        with np.errstate(over="raise", invalid="raise"):
            newton_stopping = StoppingRule(tol=width * 1e-4, max_iter=-1, callback=watch)
            primal = minimise(problem, basis, threads, newton_stopping, last_width=width)
            beta = feasible(problem, primal.beta)
            # Shrink an unfinished or spoilt solution to its best multiple, which beats zero.
            weights = basis.project(np.arange(len(X)), beta)[:-1]
            curvature = weights @ weights + problem.ridge @ beta**2
            gain = problem.y @ beta
    except (LinAlgError, FloatingPointError):
        # SMO alone copes with a wider range of costs.
        return Start(np.zeros(len(X)), stopped=stopped)
    return Start(beta * gain / curvature if gain < curvature else beta, stopped=stopped)
