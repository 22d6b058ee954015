"""What the exact and the low-rank classifier share."""

import math
import warnings
from numbers import Integral, Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cssvm.parallel import Threads, one_blas_thread
from cssvm.scoring import Effects, Line, Svm
from cssvm.scoring.kernels import expansion_of, kernel_spec
from cssvm.solver.additive import Ramps
from cssvm.solver.kernels import Kernel, expansion
from cssvm.solver.problem import Callback, DualProblem, dual_problem
from cssvm.svm.binary import SignClassifier, two_classes
from cssvm.validation import (
    check_both_classes_cost,
    check_parameters,
    checked_costs,
    jobs_rule,
    positive,
)


class FitData(NamedTuple):
    X: NDArray
    # The indices of the rows that cost something. Only these are in `costs` and `problem`.
    kept: NDArray
    costs: NDArray
    problem: DualProblem


class KernelClassifier(SignClassifier, BaseEstimator):
    """A decision value that is a weighted sum of kernel values. Subclasses find the weights."""

    _kernels: ClassVar[tuple[str, ...]]
    _method: ClassVar[str]
    _gap_name: ClassVar[str]
    effects_: Effects

    # With metadata routing on, the costs reach `fit` without being asked for.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        callback: Callback | None = None,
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
        check_parameters(self, self._rules())
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        classes, is_positive = two_classes(labels)
        costs = checked_costs(1.0 if sample_weight is None else sample_weight, len(rows))
        check_both_classes_cost(classes, is_positive, costs)

        kept = np.flatnonzero(costs)
        signs = np.where(is_positive[kept], 1.0, -1.0)
        problem = dual_problem(signs, costs[kept], self.C, self.norm)
        with Threads(self.n_jobs) as threads, one_blas_thread():
            self._solve(FitData(rows, kept, costs[kept], problem), threads, callback)
        self.classes_ = classes
        self.converged_ = bool(self.kkt_gap_ <= self.tol)
        if not self.converged_:
            warnings.warn(
                f"{self._method} stopped after {self.n_iter_} steps with {self._gap_name} of "
                f"{self.kkt_gap_:.3g}, above tol={self.tol}. Unless a callback stopped it, scale "
                "the features, lower C or raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Each row's decision value, high for ``classes_[1]``, with the margins at -1 and 1."""
        check_is_fitted(self, "dual_coef_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self._sums(rows) + self.intercept_[0]

    @property
    def coef_(self) -> NDArray:
        """The weights of a linear kernel, of shape (1, n_features)."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        return self._linear_weights()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _solve(self, examples: FitData, threads: Threads, callback: Callback | None) -> None:
        """Set `support_vectors_`, `dual_coef_`, `intercept_`, `n_iter_` and `kkt_gap_`."""
        raise NotImplementedError

    def _linear_weights(self) -> NDArray:
        return self.dual_coef_ @ self.support_vectors_

    def _sums(self, X: NDArray, dtype: type = np.float64) -> NDArray:
        """The decision values without the intercept, from the solver's compiled loops."""
        if self.kernel == "linear":
            return X @ self.coef_[0]
        if self.kernel == "additive":
            return self.effects_.total(X)
        with Threads(self.n_jobs) as threads:
            vectors = self.support_vectors_
            weights = self.dual_coef_[0]
            sums = expansion(self._kernel(), X, vectors, weights, threads, dtype)
        if kernel_spec(self.kernel).additive_weight:
            return sums + self.effects_.total(X)
        return sums

    def _kernel(self) -> Kernel:
        """The kernel without its additive part."""
        name = expansion_of(self.kernel).name
        return Kernel(name, self.gamma_, int(self.degree), float(self.coef0))

    def _ramps(self, X: NDArray) -> Ramps | None:
        weight = kernel_spec(self.kernel).additive_weight
        return Ramps.fit(X, weight) if weight else None

    def _costly_rows(self, examples: FitData) -> NDArray:
        """The rows whose cost is not zero. It also sets `gamma_` from them."""
        X = examples.X if len(examples.kept) == len(examples.X) else examples.X[examples.kept]
        self.gamma_ = self._resolve_gamma(X, examples.costs)
        return X

    def _resolve_gamma(self, X: NDArray, costs: NDArray) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        power = expansion_of(self.kernel).variance_power
        if self.gamma == "auto":
            return (1 / X.shape[1]) ** power
        weights = costs / costs.max()
        mean = np.average(X.mean(axis=1), weights=weights)
        variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
        return float(1 / (X.shape[1] * variance)) ** power if variance > 0 else 1.0

    def _rules(self) -> dict[str, tuple[bool, str]]:
        return {
            "C": (positive(self.C), "a positive number"),
            "kernel": (self.kernel in self._kernels, f"one of {', '.join(self._kernels)}"),
            "gamma": (
                positive(self.gamma) or self.gamma in ("scale", "auto"),
                "a positive number, 'scale' or 'auto'",
            ),
            "norm": (self.norm in (1, 2), "1 or 2"),
            "tol": (positive(self.tol) and self.tol < 2, "a number above 0 and below 2"),
            "degree": (positive(self.degree, Integral), "a positive integer"),
            "coef0": (
                isinstance(self.coef0, Real) and math.isfinite(self.coef0),
                "a finite number",
            ),
            "max_iter": (
                positive(self.max_iter, Integral) or self.max_iter == -1,
                "a positive integer or -1",
            ),
            "n_jobs": jobs_rule(self.n_jobs),
        }


def plain_svm(fitted: KernelClassifier, scales: NDArray) -> Svm:
    """The numbers of a classifier that was fitted to X * scales, in the form that scores X."""
    spec = kernel_spec(fitted.kernel)
    vectors = fitted.support_vectors_
    weights = fitted.dual_coef_[0]
    intercept = float(fitted.intercept_[0])
    slopes = None
    lines = []
    if spec.additive_weight:
        intercept += fitted.effects_.constant
        slopes = fitted.effects_.slopes
        lines = [Line(column, *line.tolist()) for column, line in fitted.effects_.lines.items()]
    # A linear expansion needs just one vector.
    if spec.expansion is None:
        vectors = fitted.effects_.slopes[None]
        weights = np.ones(1)
        slopes = None
    elif fitted.kernel == "linear":
        vectors = fitted.coef_
        weights = np.ones(1)
    name = expansion_of(fitted.kernel).name
    return Svm(
        name,
        fitted.gamma_,
        fitted.degree,
        fitted.coef0,
        vectors,
        weights,
        intercept,
        scales,
        slopes,
        lines,
    )


def rough_scores(fitted: KernelClassifier, X: NDArray) -> NDArray:
    """Decision values in float32: twice as quick, for scaled rows and modest weights."""
    return fitted._sums(X, np.float32) + fitted.intercept_[0]
