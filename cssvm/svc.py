"""The example-cost support vector classifier."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cssvm.solver.kernels import ComputedMatrix, Kernel, PrecomputedMatrix, expansion
from cssvm.solver.problem import dual_problem
from cssvm.solver.smo import Progress, Solution, solve
from cssvm.solver.threads import Threads
from cssvm.validation import checked_costs, two_classes

KERNELS = ("linear", "rbf", "poly", "precomputed")


class CostSensitiveSVC(ClassifierMixin, BaseEstimator):
    """A two-class SVM in which every example has its own cost of being misclassified.

    It minimises ``|w|^2 / 2 + (C / norm) * sum(cost * slack ** norm)`` exactly. Costs are passed to
    `fit` as ``sample_weight`` and are not rescaled: multiplying them all by 10 is ``C * 10``.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the costs against the margin.
    kernel : {"rbf", "linear", "poly", "precomputed"}, default="rbf"
    gamma : float, "scale" or "auto", default="scale"
        For "rbf" and "poly". "auto" is ``1 / n_features``. "scale" also divides by the variance of
        X, with each row weighted by its cost.
    norm : {1, 2}, default=1
        Whether slack is penalised as it is or squared.
    tol : float, default=1e-3
        The largest violation of the KKT conditions to leave, in units of the decision value.
    degree : int, default=3
    coef0 : float, default=0.0
        The polynomial kernel is ``(gamma * x @ z + coef0) ** degree``.
    max_iter : int, default=-1
        The most SMO steps to take. -1 allows ten million, or 500 a row if that is more.
    n_jobs : int, default=-1
        Threads; -1 uses all cores. The result does not depend on it.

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
    gamma_ : float
    n_iter_ : int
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

    # With metadata routing on, the costs reach `fit` without being asked for.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def __init__(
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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        callback: Callable[[Progress], object] | None = None,
    ) -> Self:
        """Solve for the given examples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The cost of misclassifying each example; 1 if not given. Rows at cost 0 have no effect.
        callback : callable, optional
            Called with a `Progress` before each round. Return True to stop and keep the unfinished
            model, or raise to abandon the fit.
        """
        self._check_parameters()
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        classes, positive = two_classes(labels)
        costs = checked_costs(1.0 if sample_weight is None else sample_weight, len(rows))
        for label, members in zip(classes.tolist(), (~positive, positive), strict=True):
            if not costs[members].any():
                raise ValueError(
                    f"Every sample_weight of class {label!r} is zero; "
                    "both classes need an example with a positive cost."
                )

        kept = np.flatnonzero(costs)
        solution = self._solve(rows, kept, np.where(positive, 1.0, -1.0), costs, callback)

        self.classes_ = classes
        self.support_ = kept[solution.beta != 0]
        precomputed = self.kernel == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if precomputed else rows[self.support_]
        self.n_support_ = np.bincount(positive[self.support_], minlength=2)
        self.dual_coef_ = solution.beta[None, solution.beta != 0]
        self.intercept_ = np.array([solution.intercept])
        self.n_iter_, self.kkt_gap_ = solution.n_iter, solution.kkt_gap
        self.converged_ = bool(solution.kkt_gap <= self.tol)
        if not self.converged_:
            warnings.warn(
                f"SMO stopped after {self.n_iter_} steps with a KKT gap of {self.kkt_gap_:.3g}, "
                f"above tol={self.tol}. Unless a callback stopped it, scale the features, lower C "
                "or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Each row's decision value, high for ``classes_[1]``, with the margins at -1 and 1."""
        check_is_fitted(self, "support_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        if self.kernel == "precomputed":
            return rows[:, self.support_] @ self.dual_coef_[0] + self.intercept_[0]
        with Threads(self.n_jobs) as threads:
            sums = expansion(
                self._kernel(), rows, self.support_vectors_, self.dual_coef_[0], threads
            )
        return sums + self.intercept_[0]

    def predict(self, X: ArrayLike) -> NDArray:
        """``classes_[1]`` where the decision value is zero or more, else ``classes_[0]``."""
        positive = self.decision_function(X) >= 0
        return self.classes_[positive.astype(int)]

    @property
    def coef_(self) -> NDArray:
        """The weights of a linear kernel, of shape (1, n_features)."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return self.dual_coef_ @ self.support_vectors_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _solve(
        self,
        X: NDArray,
        kept: NDArray,
        y: NDArray,
        costs: NDArray,
        callback: Callable[[Progress], object] | None,
    ) -> Solution:
        problem = dual_problem(y[kept], costs[kept], self.C, self.norm)
        max_iter = max(10_000_000, 500 * len(kept)) if self.max_iter == -1 else int(self.max_iter)
        if self.kernel == "precomputed":
            return solve(problem, PrecomputedMatrix(X, kept), self.tol, max_iter, callback)
        X = X[kept]
        self.gamma_ = self._resolve_gamma(X, costs[kept])
        with Threads(self.n_jobs) as threads:
            K = ComputedMatrix(self._kernel(), X, threads)
            solution = solve(problem, K, self.tol, max_iter, callback)
        shift = solution.beta @ (X - K.origin) @ K.origin
        return solution._replace(intercept=solution.intercept - shift)

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma_, int(self.degree), float(self.coef0))

    def _resolve_gamma(self, X: NDArray, costs: NDArray) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        weights = costs / costs.max()
        mean = np.average(X.mean(axis=1), weights=weights)
        variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _check_parameters(self) -> None:
        def positive(value: Any, kind: Any = Real) -> bool:
            return isinstance(value, kind) and 0 < value < np.inf

        rules = {
            "C": (positive(self.C), "a positive number"),
            "kernel": (self.kernel in KERNELS, f"one of {', '.join(KERNELS)}"),
            "gamma": (
                positive(self.gamma) or self.gamma in ("scale", "auto"),
                "a positive number, 'scale' or 'auto'",
            ),
            "norm": (self.norm in (1, 2), "1 or 2"),
            "tol": (positive(self.tol) and self.tol < 2, "a number above 0 and below 2"),
            "degree": (positive(self.degree, Integral), "a positive integer"),
            "coef0": (isinstance(self.coef0, Real) and np.isfinite(self.coef0), "a finite number"),
            "max_iter": (
                positive(self.max_iter, Integral) or self.max_iter == -1,
                "a positive integer or -1",
            ),
            "n_jobs": (
                self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0),
                "an integer other than 0",
            ),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
