"""Encoding, tuning, fitting and calibration as one estimator."""

from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from cssvm.base import plain_svm
from cssvm.calibration import plain_calibration
from cssvm.limits import Limits, Referral
from cssvm.parallel import Cluster
from cssvm.scoring import Scorer
from cssvm.solver.threads import one_blas_thread
from cssvm.tuned.base import SpecialValues, TableClassifier
from cssvm.tuned.candidates import Grid
from cssvm.tuned.model_selection import select_model
from cssvm.tuned.options import LANDMARKS, Kernel, Scaling, SolverName, solver_for
from cssvm.tuned.prepared_table import PreparedTable
from cssvm.tuned.progress import Report, ignore_progress, part_of
from cssvm.tuned.solvers import Solver, fit_reporting, tilted
from cssvm.validation import positive


class TunedCostSVC(TableClassifier):
    """An example-cost SVM that encodes a raw table, tunes itself and gives probabilities.

    Whatever is left at None among `kernel`, `norm`, `C`, `gamma` and `scaling` is chosen by
    cross-validated cost and likelihood. The probabilities are calibrated on out-of-fold scores.

    Parameters
    ----------
    kernel : {"rbf+additive", "additive", "linear", "rbf", "poly"}, optional
        The search tries the first three, or "rbf" if `gamma` is given.
    norm, C, gamma : optional
        As in `CostSensitiveSVC`, on the encoded features and for weights of mean 1.
    scaling : {"even", "importance"}, optional
        Whether each feature is scaled by the spread of its effect in a first, additive fit. Left
        out, it is tuned for the kernels with an additive part, and even for the others.
    weighting : {"tempered", "exact"}, optional
        "exact" weights an example by its own cost. "tempered" takes the square root of that cost's
        share of both costs, as estimated from the features, which gives better probabilities. Left
        out, it is "tempered", but "exact" with ``norm=1``, whose scores estimate little more than
        the cheaper answer. The rule "svm_sign" needs "exact".
    rule : {"expected_cost", "svm_sign"}, default="expected_cost"
        Whether `predict` takes the answer that is cheapest in expectation, or the score's sign.
    limits : Limits, optional
        The most errors to make. Candidates are then judged by their cost under these limits. With a
        confidence, a quarter to a half of the rows are kept out of the fit for the guarantee.
    referral : Referral, optional
        Lets `decide` refer an example whenever that is cheapest.
    tilt : float, optional
        A factor on the weights of ``classes_[0]``. Left out, it is tuned under `limits`, else 1.
    solver : {"auto", "smo", "low_rank"}, default="auto"
        `CostSensitiveSVC` or `LowRankSVC`. "auto" takes the first up to 60,000 rows.
    n_landmarks, degree, max_iter, n_jobs
        As in those two. A polynomial kernel has ``coef0=1``.
    random_state : int, default=0
        Fixes the folds and the landmarks.
    special_values : dict, optional
        For a number, or "*" for all, the values that are codes. Each is a level of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    best_params_ : dict
        Pass them to `set_params` to fit again without a search.
    search_ : dict
        The `chosen` parameters, `search_rows`, `folds`, and each candidate `screened` and `tried`.
    weighting_ : str
    encoder_ : cssvm.tuned.Encoder
    scales_ : ndarray of shape (n_encoded_columns,)
    svm_ : CostSensitiveSVC or LowRankSVC
        Fitted to the encoded columns times `scales_`, with True for ``classes_[1]``.
    cost_model_ : cssvm.tuned.CostModel
    calibrator_ : CostCalibrator
    scorer_ : cssvm.scoring.Scorer
        The five parts above as plain data. It computes every score and probability.
    oof_scores_, oof_probabilities_ : ndarray of shape (n_fitted_rows,)
        The out-of-fold scores on which `calibrator_` was fitted, and what it gives for them.
    decision_rule_ : cssvm.limits.DecisionRule
    cutoff_ : cssvm.limits.Band or None
        For comparison, plain thresholds on the probability that meet the same limits.
    n_guarantee_rows_, guarantee_mask_ : int, ndarray of shape (n,)
        How many rows were kept out of the fit, and which.
    converged_ : bool
        Of `svm_` and of the fits behind the calibration.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = {"debt": rng.random(300), "job": rng.choice(["none", "steady"], 300)}
    >>> repaid = rng.random(300) > table["debt"] * np.where(table["job"] == "none", 1, 0.3)
    >>> model = TunedCostSVC(kernel="additive").fit(table, repaid, costs=[[100, 300]])
    >>> model.predict({"debt": [0.1, 0.9], "job": ["steady", "none"]}).tolist()
    [True, False]
    """

    def __init__(
        self,
        *,
        kernel: str | None = None,
        norm: int | None = None,
        C: float | None = None,
        gamma: float | None = None,
        scaling: str | None = None,
        weighting: str | None = None,
        rule: str = "expected_cost",
        limits: Limits | None = None,
        referral: Referral | None = None,
        tilt: float | None = None,
        solver: str = "auto",
        n_landmarks: int = LANDMARKS,
        degree: int = 3,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        random_state: int = 0,
        special_values: SpecialValues | None = None,
    ) -> None:
        self.kernel = kernel
        self.norm = norm
        self.C = C
        self.gamma = gamma
        self.scaling = scaling
        self.weighting = weighting
        self.rule = rule
        self.limits = limits
        self.referral = referral
        self.tilt = tilt
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.degree = degree
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.special_values = special_values

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        *,
        sampling_weight: ArrayLike | None = None,
        progress: Report = ignore_progress,
        cluster: Cluster | None = None,
    ) -> Self:
        """Tune, fit and calibrate. With no costs of either kind, every mistake costs 1.

        Parameters
        ----------
        X : data frame, mapping of names to columns, or array-like of shape (n, n_features)
            Text, booleans and categoricals are categories. None and NaN are missing.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            Each example's own cost of being misclassified. The other cost is then estimated.
        costs : array-like of shape (n, 2) or (n, 4), or one row for all, optional
            As in `cssvm.costs`, with ``classes_[1]`` positive, and as known before the label was.
            Beside `sample_weight`, a row may be all NaN. Columns named "gain" and "loss" may come
            in either order.
        sampling_weight : array-like of shape (n,), optional
            How many examples each row stands for. It counts in the probabilities and limits too.
        progress : callable, optional
            Called with the share of the work done.
        cluster : callable, optional
            Runs the search elsewhere. Given the data that all tasks read, it returns a context
            manager of a joblib backend and of what to pass to the tasks for that data.
        """
        table, aside = self._read(X, y, sample_weight, costs, sampling_weight)
        only_sign_counts = self.rule == "svm_sign" or self.norm == 1
        self.weighting_ = self.weighting or ("exact" if only_sign_counts else "tempered")
        solver = Solver(solver_for(self.solver, len(table)), self.n_landmarks, self.random_state)
        # The solvers' own threads need the cores, and a result must not depend on their number.
        with one_blas_thread():
            prepared = PreparedTable(table, self.weighting_, self._policy(), self.random_state)
            best, self.search_ = select_model(
                prepared, self._grid(), solver, part_of(progress, 0, 0.75), cluster, self.n_jobs
            )
            self.scales_ = np.ones(prepared.X.shape[1])
            if best.parameters.scaling == "importance":
                self.scales_ = prepared.importance(slice(None))
            self.svm_ = solver.estimator(best.parameters, self.n_jobs)
            encoded, report = prepared.X * self.scales_, part_of(progress, 0.75, 1)
            weights = tilted(prepared.weights, table.positive, best.parameters.tilt)
            fit_reporting(self.svm_, encoded, table.positive, weights, report)
        self.best_params_ = best.parameters.given() | {"weighting": self.weighting_}
        self.best_params_.pop("coef0", None)
        self.encoder_, self.cost_model_ = prepared.encoder, prepared.cost_model
        self.n_iter_, self.oof_scores_ = self.svm_.n_iter_, best.scores
        self.converged_ = self.svm_.converged_ and best.converged
        svm, calibration = plain_svm(self.svm_, self.scales_), plain_calibration(best.calibrator)
        self.scorer_ = Scorer(self.encoder_, svm, self.cost_model_, calibration)
        self._fit_limits(table, prepared.cases(best.calibrator, best.scores), aside)
        self.calibrator_ = best.calibrator
        return self

    def _grid(self) -> Grid:
        most = None if self.max_iter == -1 else self.max_iter
        fixed = self.kernel, self.norm, self.C, self.gamma, self.scaling, self.degree, most
        return Grid(*fixed, self.tilt, has_limits=self.limits is not None)

    def _rules(self) -> dict[str, tuple[bool, str]]:
        """The solver checks the parameters that are only passed on to it."""
        return super()._rules() | {
            "kernel": self._one_of("kernel", *get_args(Kernel), None),
            "norm": self._one_of("norm", 1, 2, None),
            "gamma": (self.gamma is None or positive(self.gamma), "a positive number or None"),
            "scaling": self._one_of("scaling", *get_args(Scaling), None),
            "solver": self._one_of("solver", *get_args(SolverName)),
            "n_landmarks": (positive(self.n_landmarks, Integral), "a positive integer"),
        }
