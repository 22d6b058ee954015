"""Encoding, tuning, fitting and calibration as one estimator."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from cssvm.base import plain_svm
from cssvm.binary import two_classes
from cssvm.calibration import plain_calibration
from cssvm.limits import Band, Cases, DecisionRule, Limits, Referral, set_aside
from cssvm.parallel import Cluster
from cssvm.scoring import Scorer
from cssvm.scoring.calibration import class_probabilities
from cssvm.solver.threads import Threads, one_blas_thread
from cssvm.tuned.candidates import Grid
from cssvm.tuned.inputs import (
    as_fitted,
    cost_rows,
    has_names,
    named_columns,
    read_costs,
    type_of,
    typed,
)
from cssvm.tuned.model_selection import select_model
from cssvm.tuned.options import LANDMARKS, Kernel, Rule, Scaling, SolverName, Weighting, solver_for
from cssvm.tuned.policy import Policy
from cssvm.tuned.prepared_table import PreparedTable, Trial
from cssvm.tuned.progress import Report, ignore_progress, part_of
from cssvm.tuned.solvers import Solver, fit_reporting, tilted
from cssvm.tuned.table import Table
from cssvm.validation import check_parameters, positive

MIN_ROWS_PER_CLASS = 2
ROWS_PER_THREAD = 1024


class TunedCostSVC(ClassifierMixin, BaseEstimator):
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
    oof_scores_ : ndarray of shape (n_fitted_rows,)
        The out-of-fold scores on which `calibrator_` was fitted.
    decision_rule_ : cssvm.limits.DecisionRule
    cutoff_ : cssvm.limits.Band or None
        For comparison, plain thresholds on the probability that meet the same limits.
    n_guarantee_rows_ : int
        How many rows were kept out of the fit.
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

    # With metadata routing on, the costs arrive without being asked for.
    __metadata_request__fit = {"sample_weight": True, "costs": True}  # noqa: RUF012
    __metadata_request__predict = {"costs": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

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

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        *,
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
        progress : callable, optional
            Called with the share of the work done.
        cluster : callable, optional
            Runs the search elsewhere. Given the data that all tasks read, it returns a context
            manager of a joblib backend and of what to pass to the tasks for that data.
        """
        check_parameters(self, self._rules())
        table, aside = self._read(X, y, sample_weight, costs)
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
        self._fit_limits(prepared, best, aside)
        self.calibrator_ = best.calibrator
        return self

    @property
    def decision_rule_(self) -> DecisionRule:
        check_is_fitted(self)
        return self._limited_rule or self._policy().unconstrained_rule

    def predict_proba(self, X: Any) -> NDArray:
        """The probabilities of ``classes_``, of shape (n, 2). They depend on the features alone."""
        encoded = self._encoded(X)
        return class_probabilities(self.scorer_.assess(encoded, self._scores(encoded)).log_odds)

    def predict(self, X: Any, costs: ArrayLike | None = None) -> NDArray:
        """The answer under `rule`. `costs` are as in `fit`; left out, they are estimated."""
        if self.decision_rule_.refers:
            raise ValueError("This model may refer, which is neither class; call decide instead.")
        return self.classes_[self.decide(X, costs)]

    def decide(self, X: Any, costs: ArrayLike | None = None) -> NDArray:
        """Like `predict`, but gives 0 and 1 for ``classes_``, and 2 for a referral."""
        cases, rule = self._cases(self._encoded(X)), self.decision_rule_
        if costs is not None and (rule.referral or not rule.by_sign):
            cases = replace(cases, costs=cost_rows(costs))
        return rule.decide(cases)

    def svm_score(self, X: Any) -> NDArray:
        """The SVM's decision value, high for ``classes_[1]``."""
        return self._scores(self._encoded(X))

    def estimate_costs(self, X: Any) -> NDArray:
        """The four costs that training had for examples like these, of shape (n, 4)."""
        encoded = self._encoded(X)
        return self.cost_model_.four_costs(self.cost_model_.stakes(encoded))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibrator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, costs: ArrayLike | None
    ) -> tuple[Table, Table | None]:
        """The rows to fit, and those kept for a guarantee."""
        given, labels = named_columns(X), column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        types = {name: type_of(name, column) for name, column in given.items()}
        columns = typed(given, types)
        check_consistent_length(next(iter(columns.values())), labels)
        classes, is_positive = two_classes(labels)
        table = Table(types, columns, is_positive, *read_costs(is_positive, sample_weight, costs))
        aside = None
        if self.limits and self.limits.confidence:
            kept = set_aside(is_positive, self.limits, np.random.default_rng(self.random_state))
            table, aside = table.take(~kept), table.take(kept)
        for label, members in zip(classes.tolist(), (~table.positive, table.positive), strict=True):
            if (count := np.count_nonzero(table.own_costs[members])) < MIN_ROWS_PER_CLASS:
                raise ValueError(
                    f"The class {label!r} has {count} examples whose cost or weight is not zero; "
                    f"cross-validation needs at least {MIN_ROWS_PER_CLASS}."
                )
        self.__dict__.pop("calibrator_", None)  # a fit that fails must not leave half of each model
        self.__dict__.pop("feature_names_in_", None)
        self.classes_, self.n_features_in_, self._types = classes, len(types), types
        if has_names(X):
            self.feature_names_in_ = np.array(list(types), object)
        return table, aside

    def _policy(self) -> Policy:
        return Policy(self.rule, self.limits, self.referral)

    def _grid(self) -> Grid:
        most = None if self.max_iter == -1 else self.max_iter
        fixed = self.kernel, self.norm, self.C, self.gamma, self.scaling, self.degree, most
        return Grid(*fixed, self.tilt, has_limits=self.limits is not None)

    def _fit_limits(self, prepared: PreparedTable, best: Trial, aside: Table | None) -> None:
        """Fit the rule on the rows set aside for a guarantee, or else on the out-of-fold scores."""
        self.n_guarantee_rows_, policy = len(aside or ()), prepared.policy
        self.cutoff_: Band | None = None
        self._limited_rule: DecisionRule | None = None
        if not self.limits:
            return

        def as_served(table: Table) -> tuple[Cases, NDArray]:
            cases = self._cases(self.encoder_.encode(table.columns))
            return replace(cases, costs=table.costs_or(np.asarray(cases.costs))), table.positive

        out_of_fold = prepared.cases(best.calibrator, best.scores), prepared.table.positive
        sample = as_served(aside) if aside else out_of_fold
        rule = policy.fit_rule(sample, out_of_fold)
        # Equal rows get different scores in different folds, so a threshold may separate them. The
        # final model scores them alike, and could then break the limit.
        if not aside and not policy.is_met(rule, trained_on := as_served(prepared.table)):
            sample, rule = trained_on, policy.fit_rule(trained_on)
        self._limited_rule, self.cutoff_ = rule, policy.cutoff(sample, out_of_fold)

    def _encoded(self, X: Any) -> NDArray:
        check_is_fitted(self)
        if has_names(X) and not hasattr(self, "feature_names_in_") and hasattr(X, "to_numpy"):
            X = X.to_numpy()
        columns = typed(named_columns(X, self._types), self._types)
        return self.encoder_.encode(as_fitted(columns, self.encoder_))

    def _scores(self, encoded: NDArray) -> NDArray:
        parts = np.split(encoded, range(ROWS_PER_THREAD, len(encoded), ROWS_PER_THREAD))
        with Threads(self.n_jobs) as threads, one_blas_thread():
            return np.concatenate(list(threads.map(self.scorer_.svm.score, parts)))

    def _cases(self, encoded: NDArray) -> Cases:
        """The rows at their estimated costs."""
        found = self.scorer_.assess(encoded, self._scores(encoded))
        return Cases(found.probability_positive, found.estimated_costs, found.score)

    def _rules(self) -> dict[str, tuple[bool, str]]:
        """The solver checks the parameters that are only passed on to it."""

        def one_of(name: str, *choices: Any) -> tuple[bool, str]:
            return getattr(self, name) in choices, f"one of {', '.join(map(repr, choices))}"

        weightings = ["exact"] if self.rule == "svm_sign" else get_args(Weighting)
        return {
            "kernel": one_of("kernel", *get_args(Kernel), None),
            "norm": one_of("norm", 1, 2, None),
            "C": (self.C is None or positive(self.C), "a positive number or None"),
            "gamma": (self.gamma is None or positive(self.gamma), "a positive number or None"),
            "scaling": one_of("scaling", *get_args(Scaling), None),
            "rule": one_of("rule", *get_args(Rule)),
            "weighting": (
                self.weighting in (*weightings, None),
                f"{' or '.join(map(repr, weightings))} under the rule {self.rule!r}",
            ),
            "limits": (isinstance(self.limits, Limits | None), "a cssvm.Limits or None"),
            "referral": (isinstance(self.referral, Referral | None), "a cssvm.Referral or None"),
            "tilt": (self.tilt is None or positive(self.tilt), "a positive number or None"),
            "solver": one_of("solver", *get_args(SolverName)),
            "n_landmarks": (positive(self.n_landmarks, Integral), "a positive integer"),
            "random_state": (
                isinstance(self.random_state, Integral) and 0 <= self.random_state < 2**32,
                "an integer from 0 to 2**32 - 1",
            ),
        }
