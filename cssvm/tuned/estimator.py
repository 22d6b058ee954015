"""Encoding, tuning, fitting and calibration as one estimator."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from cssvm.limits import Limits, Referral
from cssvm.parallel import Cluster, one_blas_thread
from cssvm.scoring import Scorer
from cssvm.svm.base import plain_svm
from cssvm.svm.calibration import CostCalibrator, plain_calibration
from cssvm.tuned.base import Sampling, SpecialValues, TableClassifier
from cssvm.tuned.candidates import Grid, Parameters
from cssvm.tuned.ensemble.estimator import EnsembleSVC
from cssvm.tuned.ensemble.parts import PARTS
from cssvm.tuned.ensemble.shares import MIN_ROWS_TO_SCREEN
from cssvm.tuned.options import (
    ENSEMBLE,
    LANDMARKS,
    NOT_FOR_ENSEMBLES,
    Kernel,
    Scaling,
    SolverName,
    solver_for,
)
from cssvm.tuned.orders import Orders
from cssvm.tuned.prepared_table import PreparedTable
from cssvm.tuned.progress import Report, ignore_progress, never_backwards, part_of
from cssvm.tuned.reversals import ReversalTest
from cssvm.tuned.search import select_model
from cssvm.tuned.solvers import Solver, fit_reporting, tilted
from cssvm.tuned.table import LabelledTable
from cssvm.tuned.weights import USUAL_POWER
from cssvm.validation import positive

# Up to here, fitting the ensemble again is quick. It drops fewer features than a pilot would.
MAX_ROWS_WITHOUT_PILOT = 8000
# A larger change in the tempering moves the scores too far for a refit to keep its calibration.
MAX_POWER_CHANGE = 0.01


class TunedCostSVC(TableClassifier):
    """An example-cost SVM that encodes a raw table, tunes itself and gives probabilities.

    By default it is a weighted sum of up to four SVMs, the kernel "ensemble". Give any of `kernel`,
    `norm`, `C`, `gamma` and `scaling`, or exact weights, and it is a single SVM instead. The rest
    of those are then chosen by cross-validated cost and likelihood. The probabilities are
    calibrated on out-of-fold scores.

    Parameters
    ----------
    kernel : {"rbf+additive", "additive", "linear", "rbf", "laplace", "poly", "ensemble"}, optional
        The search for a single SVM tries the first three, or "rbf" if `gamma` is given.
    norm, C, gamma : optional
        As in `CostSensitiveSVC`, on the encoded features and for weights of mean 1. With
        "ensemble", C is a factor on every part's own.
    shares : dict, optional
        The weights of an ensemble's parts: "additive", "smooth", "learned" and "narrow". A part
        that is not named is left out. Without it, they are fitted to out-of-fold scores.
        Other kernels ignore it.
    scaling : {"even", "importance"}, optional
        Whether each feature is scaled by the spread of its effect in a first, additive fit. Left
        out, it is tuned for the kernels with an additive part, and even for the others.
    weighting : {"tempered", "exact"}, optional
        "exact" weights an example by its own cost. "tempered" takes the square root of that cost's
        share of both costs, as estimated from the features, which gives better probabilities. Left
        out, it is "tempered", but "exact" with ``norm=1``, whose scores estimate little more than
        the cheaper answer. Where those shares differ widely, tempering takes a lower power, and is
        the default for both norms. The rule "svm_sign" needs "exact".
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
    drop_reversed : collection of str, optional
        Numbers, booleans and ordered categories that get no effect on the probability if that
        effect would run against what they show alone. Kernels other than "ensemble" ignore it.
    order : dict, optional
        For a category, its levels from low to high. It is then encoded by rank, as a number is.
        Amounts and grades get their natural order wherever the classes clearly follow it, unless
        their list is empty.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    best_params_ : dict
        Pass them to `set_params` to fit again without a search.
    search_ : dict
        The `chosen` parameters, `search_rows`, `folds`, and each candidate `screened` and `tried`.
    weighting_ : str
    dropped_ : list of str
        Those of `drop_reversed` that have no effect.
    orders_ : dict
        Each ordered category's `levels`, and whether they were `chosen_by` "user" or are "natural".
    encoder_ : cssvm.scoring.Encoder
    scales_ : ndarray of shape (n_encoded_columns,)
    svm_ : CostSensitiveSVC, LowRankSVC or cssvm.tuned.ensemble.estimator.EnsembleSVC
        Fitted to the encoded columns times `scales_`, with True for ``classes_[1]``.
    cost_model_ : cssvm.scoring.CostModel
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

    def __init__(  # noqa: PLR0913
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
        shares: Mapping[str, float] | None = None,
        drop_reversed: Collection[str] | None = None,
        order: Orders | None = None,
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
        self.shares = shares
        self.drop_reversed = drop_reversed
        self.order = order

    def fit(  # noqa: PLR0913
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        *,
        sampling_weight: ArrayLike | None = None,
        example_ids: ArrayLike | None = None,
        for_guarantee: ArrayLike | None = None,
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
        example_ids : array-like of shape (n,), optional
            Rows with the same id are copies of one example, and stay in one fold. An example whose
            class is not known may enter once for each class, with its chances as `sampling_weight`.
        for_guarantee : array-like of bool, of shape (n,), optional
            The rows to keep out of the fit for a guarantee. Left out, they are drawn at random.
        progress : callable, optional
            Called with the share of the work done.
        cluster : callable, optional
            Runs the search elsewhere. Given the data that all tasks read, it returns a context
            manager of a joblib backend and of what to pass to the tasks for that data.
        """
        sampling = Sampling(sampling_weight, example_ids, for_guarantee)
        table, aside = self._read(X, y, sample_weight, costs, sampling)
        table = self._with_orders(table)
        progress = never_backwards(progress)
        searching = part_of(progress, 0, 0.75)
        fitting = part_of(progress, 0.75, 1)
        # The solvers' own threads need the cores, and a result must not depend on their number.
        with one_blas_thread():
            prepared = self._prepare(table, self.weighting)
            self.weighting_ = prepared.weighting
            self._tempering_power = prepared.tempering_power
            solver = self._solver(table)
            reversals = self._reversal_test(prepared)
            grid = self._grid()
            while True:
                best, self.search_ = select_model(
                    prepared, grid, solver, searching, cluster, self.n_jobs
                )
                self._fit_svm(prepared, solver, best.parameters, best.calibrator, fitting)
                if not reversals.drop_from(prepared, self._log_odds):
                    break
                if len(table) >= MIN_ROWS_TO_SCREEN:
                    # The pilot took most reversed features, so a part of no use will stay so.
                    grid = replace(grid, parts=tuple(best.parameters.shares or ()))
        self.oof_scores_ = best.scores
        self.converged_ = self.svm_.converged_ and best.converged
        self._fit_limits(table, prepared.cases(best.calibrator, best.scores), aside)
        self.calibrator_ = best.calibrator
        return self

    def refit(  # noqa: PLR0913
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        *,
        sampling_weight: ArrayLike | None = None,
        example_ids: ArrayLike | None = None,
        progress: Report = ignore_progress,
    ) -> Self:
        """A copy that is fitted to more rows, with this one's parameters and calibration.

        The costs and weights must be like those given to `fit`, or the calibration will not hold.
        There is no cross-validation, so the out-of-fold attributes stay those of the first rows.
        Only if the new costs are tempered differently is the copy calibrated again, as in `fit`.
        """
        check_is_fitted(self)
        if self.limits:
            raise ValueError("Limits need out-of-fold scores of all rows; call fit instead.")
        new = copy(self)
        table, _ = new._read(X, y, sample_weight, costs, Sampling(sampling_weight, example_ids))
        if new._types != self._types or not np.array_equal(new.classes_, self.classes_):
            raise ValueError("A refit needs the same columns and classes; call fit instead.")
        table = replace(table, orders=self.encoder_.orders)  # the calibration is of these
        new.guarantee_mask_ = self.guarantee_mask_
        with one_blas_thread():
            prepared = new._prepare(table, self.weighting_)
        power_change = abs(prepared.tempering_power - self._tempering_power)
        if self.weighting_ == "tempered" and power_change > MAX_POWER_CHANGE:
            sampled: dict[str, Any] = {
                "sampling_weight": sampling_weight,
                "example_ids": example_ids,
            }
            new = clone(self).set_params(**self.best_params_)
            return new.fit(X, y, sample_weight, costs, **sampled, progress=progress)
        with one_blas_thread():
            chosen = Parameters(**self.search_["chosen"])
            solver = new._solver(table)
            prepared.drop(self.dropped_)  # the calibration is of a fit without them
            reversals = new._reversal_test(prepared)
            progress = never_backwards(progress)
            while True:
                new._fit_svm(prepared, solver, chosen, self.calibrator_, progress)
                if not reversals.drop_from(prepared, new._log_odds):
                    break
        new.converged_ = self.converged_ and new.svm_.converged_
        new.calibrator_ = self.calibrator_
        return new

    def _prepare(self, table: LabelledTable, weighting: str | None) -> PreparedTable:
        """With the default weighting, if none is given."""
        prepared_with = partial(PreparedTable, table, policy=self._policy(), seed=self.random_state)
        if weighting:
            return prepared_with(weighting)
        if self.rule == "svm_sign":
            return prepared_with("exact")
        tempered = prepared_with("tempered")
        # Exact weights of lopsided costs would leave whole regions without a probability.
        is_lopsided = tempered.tempering_power < USUAL_POWER
        return prepared_with("exact") if self.norm == 1 and not is_lopsided else tempered

    def _solver(self, table: LabelledTable) -> Solver:
        return Solver(solver_for(self.solver, len(table)), self.n_landmarks, self.random_state)

    def _reversal_test(self, prepared: PreparedTable) -> ReversalTest:
        """The test of `drop_reversed`. On a large table, it first runs on a quick additive fit."""
        names = set(self.drop_reversed or ()) if self._grid().kernel == ENSEMBLE else set()
        if unknown := sorted(names - prepared.table.types.keys()):
            raise ValueError(f"drop_reversed names {unknown[0]!r}, which is no column of X.")
        test = ReversalTest(prepared.table, names, self.random_state)
        if names and len(prepared.table) > MAX_ROWS_WITHOUT_PILOT:
            while test.drop_from(prepared, prepared.additive_score()):
                pass
        return test

    def _log_odds(self, X: NDArray) -> NDArray:
        return self.scorer_.assess(X).log_odds

    def _fit_svm(
        self,
        prepared: PreparedTable,
        solver: Solver,
        chosen: Parameters,
        calibrator: CostCalibrator,
        report: Report,
    ) -> None:
        positive = prepared.table.positive
        self.scales_ = np.ones(prepared.X.shape[1])
        if chosen.scaling == "importance":
            self.scales_ = prepared.importance(slice(None))
        fitted = solver.estimator(chosen, prepared.encoder.starts[:-1], self.n_jobs)
        self.svm_ = fitted
        weights = tilted(prepared.weights, positive, chosen.tilt)
        fit_reporting(fitted, prepared.X * self.scales_, positive, weights, report)
        self.best_params_ = chosen.given() | {"weighting": self.weighting_}
        self.best_params_.pop("coef0", None)
        self.encoder_ = prepared.encoder
        self.cost_model_ = prepared.cost_model
        self.n_iter_ = fitted.n_iter_
        self.dropped_ = sorted(prepared.dropped)
        svm = fitted.plain() if isinstance(fitted, EnsembleSVC) else plain_svm(fitted, self.scales_)
        calibration = plain_calibration(calibrator)
        self.scorer_ = Scorer(
            self.encoder_, svm, self.cost_model_, calibration, prepared.ratio_model
        )

    def _grid(self) -> Grid:
        grid = Grid(
            kernel=self.kernel,
            norm=self.norm,
            C=self.C,
            gamma=self.gamma,
            scaling=self.scaling,
            degree=self.degree,
            max_iter=None if self.max_iter == -1 else self.max_iter,
            tilt=self.tilt,
            has_limits=self.limits is not None,
        )
        has_single_option = any((self.kernel, self.norm, self.C, self.gamma, self.scaling))
        if not self._asks_for_ensemble() and (has_single_option or self.weighting_ == "exact"):
            return grid
        given = self.shares or {}
        shares = {name: float(given[name]) for name in PARTS if name in given}
        return replace(grid, kernel=ENSEMBLE, norm=2, shares=shares or None)

    def _asks_for_ensemble(self) -> bool:
        return self.kernel == ENSEMBLE or bool(self.shares and not self.kernel)

    def _rules(self) -> dict[str, tuple[bool, str]]:
        """The solver checks the parameters that are only passed on to it."""
        are_shares = isinstance(self.shares, Mapping) and all(
            name in PARTS and positive(share) for name, share in self.shares.items()
        )
        rules = super()._rules() | {
            "shares": (
                self.shares is None or are_shares,
                f"a mapping of some of {', '.join(map(repr, PARTS))} to positive numbers",
            ),
            "kernel": self._one_of("kernel", *get_args(Kernel), None),
            "norm": self._one_of("norm", 1, 2, None),
            "gamma": (self.gamma is None or positive(self.gamma), "a positive number or None"),
            "scaling": self._one_of("scaling", *get_args(Scaling), None),
            "solver": self._one_of("solver", *get_args(SolverName)),
            "n_landmarks": (positive(self.n_landmarks, Integral), "a positive integer"),
        }
        if self._asks_for_ensemble():
            for name, allowed in NOT_FOR_ENSEMBLES.items():
                rules[name] = getattr(self, name) in allowed, "left out with the kernel 'ensemble'"
        return rules
