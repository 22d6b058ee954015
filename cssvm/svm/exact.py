"""The example-cost support vector classifier."""

import numpy as np
from numpy.typing import NDArray

from cssvm.parallel import Threads
from cssvm.scoring import KERNELS
from cssvm.solver.conjugate import conjugate_start, suits_conjugate_gradients
from cssvm.solver.kernels import (
    ComputedMatrix,
    KernelMatrix,
    PrecomputedMatrix,
    SumMatrix,
    centre_of,
)
from cssvm.solver.problem import Callback, DualProblem, Start, StoppingRule, feasible
from cssvm.solver.smo import Solution, solve
from cssvm.solver.starts import few_features, primal_start
from cssvm.svm.base import FitData, KernelClassifier
from cssvm.validation import positive

# Enough for 30,000 rows.
CACHE_MEGABYTES = 900.0


class CostSensitiveSVC(KernelClassifier):
    """A two-class SVM in which every example has its own cost of being misclassified.

    It minimises ``|w|^2 / 2 + (C / norm) * sum(cost * slack ** norm)`` exactly. Costs are passed to
    `fit` as ``sample_weight`` and are not rescaled: multiplying them all by 10 is ``C * 10``.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the costs against the margin.
    kernel : str, default="rbf"
        "rbf", "linear", "poly" and "precomputed" are those of ``SVC``.
        "laplace" is ``exp(-gamma * d)``, where d is the Euclidean distance.
        "additive" gives each column a line that bends at up to 13 of its quantiles.
        "rbf+additive" is the RBF plus 0.03 times that, and expects columns of variance near 1.
    gamma : float, "scale" or "auto", default="scale"
        "auto" is ``1 / n_features``. "scale" also divides by the variance of X, with each row
        weighted by its cost. For "laplace", both take the square root of that.
    norm : {1, 2}, default=1
        Whether slack is penalised as it is or squared.
    tol : float, default=1e-3
        The largest violation of the KKT conditions to leave, in units of the decision value.
    degree : int, default=3
    coef0 : float, default=0.0
        The polynomial kernel is ``(gamma * x @ z + coef0) ** degree``.
    max_iter : int, default=-1
        The most steps to take. -1 allows ten million, or 500 a row if that is more.
        The Newton steps that start a kernel of low rank are not counted.
    n_jobs : int, default=-1
        Threads; -1 uses all cores, or a joblib worker's share. The result does not depend on it.
    warm_start : bool, default=False
        Start from the last fit's solution, scaled to the new `C`. With a rising `C` on the same
        noisy rows, that saves up to half of the work; on separable ones it may cost a little. The
        result is the same within `tol`. A kernel of low rank has a better start, and uses that.
        So does the 2-norm with "rbf" or "laplace", from 2,000 rows.
    cache_size : float, default=900
        The most megabytes of kernel values to keep for that 2-norm start. n rows fill n ** 2 bytes.
        What does not fit is computed again, and some of the memory then goes to the
        preconditioner. The result is the same within `tol`. SMO itself keeps no cache: on noisy
        data most rows are support vectors, so a cache would gain little.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    support_ : ndarray of shape (n_SV,)
        Ascending indices of the support vectors among the rows given to `fit`.
    support_vectors_ : ndarray of shape (n_SV, n_features)
        Empty for a precomputed kernel.
    n_support_ : ndarray of shape (2,)
    dual_coef_ : ndarray of shape (1, n_SV)
        Each support vector's alpha, negated for ``classes_[0]``.
    intercept_ : ndarray of shape (1,)
    effects_ : Effects
        The additive part of the decision value, for the kernels that have one.
    gamma_ : float
    n_iter_ : int
    n_kernel_values_ : int
        How many kernel values the fit computed.
    kkt_gap_ : float
    converged_ : bool
        Whether ``kkt_gap_ <= tol``. If not, `fit` gave a ``ConvergenceWarning``.

    Examples
    --------
    Two examples at 1 disagree, and the dearer one wins:

    >>> X, y = [[-1], [1], [1], [3]], ["no", "no", "yes", "yes"]
    >>> CostSensitiveSVC().fit(X, y, sample_weight=[5, 5, 1, 5]).predict([[1]]).tolist()
    ['no']
    >>> CostSensitiveSVC().fit(X, y, sample_weight=[5, 1, 5, 5]).predict([[1]]).tolist()
    ['yes']
    """

    _kernels = (*KERNELS, "precomputed")
    _method = "SMO"
    _gap_name = "a KKT gap"

    def __init__(  # noqa: PLR0913
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        norm: int = 1,
        tol: float = 1e-3,
        *,
        degree: int = 3,
        coef0: float = 0.0,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        warm_start: bool = False,
        cache_size: float = CACHE_MEGABYTES,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.norm = norm
        self.tol = tol
        self.degree = degree
        self.coef0 = coef0
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.cache_size = cache_size

    def _solve(self, examples: FitData, threads: Threads, callback: Callback | None) -> None:
        problem = examples.problem
        kept = examples.kept
        start = self._last_solution(examples)
        stopping = StoppingRule(self.tol, self._max_steps(problem), callback)
        if self.kernel == "precomputed":
            X = np.empty((len(kept), 0))
            solution = solve(problem, PrecomputedMatrix(examples.X, kept), stopping, start)
            self.n_kernel_values_ = 0
        else:
            X = self._costly_rows(examples)
            solution = self._solve_named(problem, X, start, threads, stopping)

        used = solution.beta != 0
        self.support_ = kept[used]
        self.dual_coef_ = solution.beta[None, used]
        self.n_support_ = np.bincount(problem.y[used] > 0, minlength=2)
        self.support_vectors_ = X[used] if X.size else np.empty((0, 0))
        self.intercept_ = np.array([solution.intercept])
        if self.kernel == "linear":
            self.intercept_ -= self.coef_ @ centre_of(X)
        self.n_iter_ = solution.n_iter
        self.kkt_gap_ = solution.kkt_gap
        self._fitted_to = (len(examples.X), self.C)

    def _solve_named(
        self,
        problem: DualProblem,
        X: NDArray,
        start: Start | None,
        threads: Threads,
        stopping: StoppingRule,
    ) -> Solution:
        """Solve for a kernel that is given by name, and set `n_kernel_values_` and `effects_`."""
        kernel = self._kernel()
        ramps = self._ramps(X)
        Z = ramps.features(X) if ramps else X
        if self.kernel == "additive":
            X = Z
        computed = ComputedMatrix(kernel, X, threads)
        K: KernelMatrix = computed
        if ramps and self.kernel != "additive":
            K = SumMatrix(computed, Z)
        else:
            features = few_features(problem, kernel, X)
            if features is not None:
                start = primal_start(problem, features, stopping, threads)
                K.float32_tol = np.inf  # its rounding would undo the start
        if kernel.is_radial and suits_conjugate_gradients(problem, computed):
            explicit = Z if ramps else X[:, :0]
            found = conjugate_start(problem, computed, explicit, stopping, self.cache_size, threads)
            start = found or start
        solution = solve(problem, K, stopping, start)
        self.n_kernel_values_ = computed.values_computed
        if ramps:
            weights = solution.beta @ Z
            self.effects_ = ramps.effects(weights)
            if self.kernel == "additive":
                return solution._replace(intercept=solution.intercept - weights @ centre_of(Z))
        return solution

    def _max_steps(self, problem: DualProblem) -> int:
        return max(10_000_000, 500 * len(problem.y)) if self.max_iter == -1 else int(self.max_iter)

    def _last_solution(self, examples: FitData) -> Start | None:
        """The warm start: the last fit's beta, scaled to the new C."""
        rows, C = getattr(self, "_fitted_to", (0, 1.0))
        if not self.warm_start or rows != len(examples.X):
            return None
        beta = np.zeros(rows)
        beta[self.support_] = self.dual_coef_[0] * (self.C / C)
        return Start(feasible(examples.problem, beta[examples.kept]))

    def _linear_weights(self) -> NDArray:
        # The weights sum to zero only up to rounding, which a column's offset would magnify.
        vectors = self.support_vectors_
        return self.dual_coef_ @ (vectors - centre_of(vectors) if len(vectors) else vectors)

    def _sums(self, X: NDArray, dtype: type = np.float64) -> NDArray:
        if self.kernel == "precomputed":
            return X[:, self.support_] @ self.dual_coef_[0]
        return super()._sums(X, dtype)

    def _rules(self) -> dict[str, tuple[bool, str]]:
        return super()._rules() | {
            "warm_start": (self.warm_start in (True, False), "True or False"),
            "cache_size": (
                self.cache_size == 0 or positive(self.cache_size),
                "a number of megabytes, zero or more",
            ),
        }
