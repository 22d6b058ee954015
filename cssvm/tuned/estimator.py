"""Encoding, tuning, fitting and calibration as one estimator."""

from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from cssvm.base import positive
from cssvm.costs import bayes_decision
from cssvm.solver.threads import one_blas_thread
from cssvm.tuned.candidates import Grid, Kernel, Parameters, Rule, Scaling, Weighting
from cssvm.tuned.design import Design, Trial
from cssvm.tuned.inputs import cost_rows, has_names, named_columns, read_costs, type_of, typed
from cssvm.tuned.parallel import Cluster
from cssvm.tuned.progress import Report, part_of, unreported
from cssvm.tuned.search import MOST_ROWS, Found, search
from cssvm.tuned.solvers import (
    LANDMARKS,
    Solver,
    SolverName,
    fit_reporting,
    score_fold,
    solver_for,
)
from cssvm.tuned.table import Table
from cssvm.validation import check_parameters, two_classes

FEWEST_OF_A_CLASS = 2


class TunedCostSVC(ClassifierMixin, BaseEstimator):
    """An example-cost SVM that encodes a raw table, tunes itself and gives probabilities.

    Whatever is left at None among `kernel`, `norm`, `C`, `gamma` and `scaling` is chosen by
    cross-validated cost. The probabilities are calibrated on out-of-fold scores.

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
        progress: Report = unreported,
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
        table = self._read(X, y, sample_weight, costs)
        only_sign_counts = self.rule == "svm_sign" or self.norm == 1
        self.weighting_ = self.weighting or ("exact" if only_sign_counts else "tempered")
        solver = Solver(solver_for(self.solver, len(table)), self.n_landmarks, self.random_state)
        # The solvers' own threads need the cores, and a result must not depend on their number.
        with one_blas_thread():
            design = self._design(table)
            best = self._choose(design, solver, part_of(progress, 0, 0.75), cluster)
            self.scales_ = np.ones(design.X.shape[1])
            if best.parameters.scaling == "importance":
                self.scales_ = design.importance(slice(None))
            self.svm_ = solver.estimator(best.parameters, self.n_jobs)
            encoded, report = design.X * self.scales_, part_of(progress, 0.75, 1)
            fit_reporting(self.svm_, encoded, table.positive, design.weights, report)
        self.best_params_ = best.parameters.given() | {"weighting": self.weighting_}
        self.best_params_.pop("coef0", None)
        self.encoder_, self.cost_model_ = design.encoder, design.cost_model
        self.n_iter_ = self.svm_.n_iter_
        self.converged_ = self.svm_.converged_ and best.converged
        self.calibrator_ = best.calibrator
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """The probabilities of ``classes_``, of shape (n, 2). They depend on the features alone."""
        encoded = self._encoded(X)
        return self._probabilities(encoded, self.cost_model_.stakes(encoded))

    def predict(self, X: Any, costs: ArrayLike | None = None) -> NDArray:
        """The answer under `rule`. `costs` are as in `fit`; left out, they are estimated."""
        encoded = self._encoded(X)
        if self.rule == "svm_sign":
            answers = self._scores(encoded) >= 0
        else:
            stakes = self.cost_model_.stakes(encoded)
            priced = self.cost_model_.four_costs(stakes) if costs is None else cost_rows(costs)
            answers = bayes_decision(self._probabilities(encoded, stakes)[:, 1], priced)
        return self.classes_[answers.astype(int)]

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
    ) -> Table:
        given, labels = named_columns(X), column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        types = {name: type_of(name, column) for name, column in given.items()}
        columns = typed(given, types)
        check_consistent_length(next(iter(columns.values())), labels)
        classes, is_positive = two_classes(labels)
        own, four = read_costs(is_positive, sample_weight, costs)
        for label, members in zip(classes.tolist(), (~is_positive, is_positive), strict=True):
            if (count := np.count_nonzero(own[members])) < FEWEST_OF_A_CLASS:
                raise ValueError(
                    f"The class {label!r} has {count} examples whose cost or weight is not zero; "
                    f"cross-validation needs at least {FEWEST_OF_A_CLASS}."
                )
        self.__dict__.pop("calibrator_", None)  # a fit that fails must not leave half of each model
        self.__dict__.pop("feature_names_in_", None)
        self.classes_, self.n_features_in_, self._types = classes, len(types), types
        if has_names(X):
            self.feature_names_in_ = np.array(list(types), object)
        return Table(types, columns, is_positive, own, four)

    def _design(self, table: Table) -> Design:
        return Design(table, self.weighting_, self.rule, self.random_state)

    def _choose(
        self, design: Design, solver: Solver, report: Report, cluster: Cluster | None
    ) -> Trial:
        """The best candidate's trial on all rows. Sets `search_`."""
        most = None if self.max_iter == -1 else self.max_iter
        grid = Grid(self.kernel, self.norm, self.C, self.gamma, self.scaling, self.degree, most)
        searched = design
        if only := grid.only():
            best = self._cross_validate(design, only, solver, report)
            found = Found(best, [], [best])
        elif len(design.table) <= MOST_ROWS:
            found = search(design, grid, solver, report, cluster, self.n_jobs)
            best = found.best
        else:
            searched = self._design(design.table.sample(MOST_ROWS, self.random_state))
            found = search(searched, grid, solver, part_of(report, 0, 0.6), cluster, self.n_jobs)
            chosen = found.best.parameters
            best = self._cross_validate(design, chosen, solver, part_of(report, 0.6, 1))
        self.search_ = {
            "chosen": best.parameters.given(),
            "search_rows": len(searched.table),
            "folds": len(searched.folds),
            "ran_on": "cluster" if cluster and not only else "local",
            "screened": [trial.record() for trial in found.screened],
            "tried": [trial.record() for trial in found.tried],
        }
        return best

    def _cross_validate(
        self, design: Design, parameters: Parameters, solver: Solver, report: Report
    ) -> Trial:
        """Each fit in turn uses all cores, since the table may be too large for several."""
        data, count = design.folded([parameters]), len(design.folds)
        reports = [part_of(report, fold / count, (fold + 1) / count) for fold in range(count)]
        return design.trial(
            parameters,
            [
                score_fold(data, i, parameters, solver, self.n_jobs, reports[i])
                for i in range(count)
            ],
        )

    def _encoded(self, X: Any) -> NDArray:
        check_is_fitted(self)
        if has_names(X) and not hasattr(self, "feature_names_in_") and hasattr(X, "to_numpy"):
            X = X.to_numpy()
        return self.encoder_.encode(typed(named_columns(X, self._types), self._types))

    def _scores(self, encoded: NDArray) -> NDArray:
        return self.svm_.decision_function(encoded * self.scales_)

    def _probabilities(self, encoded: NDArray, stakes: NDArray) -> NDArray:
        return self.calibrator_.predict_proba(self._scores(encoded), stakes[:, 0] / stakes[:, 1])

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
            "solver": one_of("solver", *get_args(SolverName)),
            "n_landmarks": (positive(self.n_landmarks, Integral), "a positive integer"),
            "random_state": (
                isinstance(self.random_state, Integral) and 0 <= self.random_state < 2**32,
                "an integer from 0 to 2**32 - 1",
            ),
        }
