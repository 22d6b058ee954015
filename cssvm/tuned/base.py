"""What the estimators share that take a raw table and give calibrated decisions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from cssvm.limits import Band, Cases, DecisionRule, Limits, Referral, set_aside
from cssvm.parallel import Threads, one_blas_thread
from cssvm.scoring import Assessment, Scorer
from cssvm.scoring.calibration import class_probabilities
from cssvm.svm.binary import two_classes
from cssvm.tuned.inputs import (
    as_fitted,
    cost_rows,
    has_names,
    named_columns,
    one_per_row,
    read_costs,
    read_counts,
    read_special_values,
    type_of,
    typed,
)
from cssvm.tuned.named_levels import about, read_order
from cssvm.tuned.options import Rule, Weighting
from cssvm.tuned.orders import Orders, choose_orders
from cssvm.tuned.policy import DecisionPolicy, counts_are_even
from cssvm.tuned.table import LabelledTable
from cssvm.validation import check_parameters, jobs_rule, positive

MIN_ROWS_PER_CLASS = 2
ROWS_PER_THREAD = 1024

# By a number's name, or "*" for every number. A mapping of codes to their meanings will do.
SpecialValues = Mapping[str, Collection[float | str]]


class Sampling(NamedTuple):
    """The arguments of `fit` that say how its rows were drawn."""

    weight: ArrayLike | None = None
    example_ids: ArrayLike | None = None
    for_guarantee: ArrayLike | None = None


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A `fit` calls `_read`, sets `scorer_`, calls `_fit_limits` and sets `calibrator_`."""

    # With metadata routing on, the costs arrive without being asked for.
    __metadata_request__fit = {"sample_weight": True, "costs": True, "sampling_weight": True}  # noqa: RUF012
    __metadata_request__predict = {"costs": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    special_values: SpecialValues | None
    order: Orders | None
    C: float | None
    weighting: str | None
    rule: str
    limits: Limits | None
    referral: Referral | None
    tilt: float | None
    n_jobs: int | None
    random_state: int
    scorer_: Scorer

    @property
    def decision_rule_(self) -> DecisionRule:
        check_is_fitted(self)
        return self._limited_rule or self._policy().unconstrained_rule

    def predict_proba(self, X: Any) -> NDArray:
        """The probabilities of ``classes_``, of shape (n, 2). They depend on the features alone."""
        return class_probabilities(self._assess(self._columns(X)).log_odds)

    def predict(self, X: Any, costs: ArrayLike | None = None) -> NDArray:
        """The answer under `rule`. `costs` are as in `fit`; left out, they are estimated."""
        if self.decision_rule_.refers:
            raise ValueError("This model may refer, which is neither class; call decide instead.")
        return self.classes_[self.decide(X, costs)]

    def decide(self, X: Any, costs: ArrayLike | None = None) -> NDArray:
        """Like `predict`, but gives 0 and 1 for ``classes_``, and 2 for a referral."""
        cases = self._cases(self._columns(X))
        rule = self.decision_rule_
        if costs is not None and (rule.referral or not rule.by_sign):
            cases = replace(cases, costs=cost_rows(costs))
        return rule.decide(cases)

    def svm_score(self, X: Any) -> NDArray:
        """The SVM's decision value, high for ``classes_[1]``."""
        return self._assess(self._columns(X)).score

    def estimate_costs(self, X: Any) -> NDArray:
        """The four costs that training had for examples like these, of shape (n, 4)."""
        columns = self._columns(X)
        model = self.scorer_.cost_model
        return model.four_costs(model.stakes(self.scorer_.encoder.encode(columns)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibrator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        costs: ArrayLike | None,
        sampling: Sampling,
    ) -> tuple[LabelledTable, LabelledTable | None]:
        """The rows to fit, and those kept for a guarantee."""
        check_parameters(self, self._rules())
        given = named_columns(X)
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        types = {name: type_of(name, column) for name, column in given.items()}
        columns = typed(given, types)
        check_consistent_length(next(iter(columns.values())), labels)
        classes, is_positive = two_classes(labels)
        own_costs, four_costs = read_costs(is_positive, sample_weight, costs)
        table = LabelledTable(
            types,
            columns,
            is_positive,
            own_costs,
            four_costs,
            counts=read_counts(sampling.weight, len(labels)),
            example_ids=one_per_row("example_ids", sampling.example_ids, np.arange(len(labels))),
            special=read_special_values(self.special_values or {}, types),
        )
        for_guarantee = self._guarantee_mask(table, sampling.for_guarantee)
        aside = None
        if for_guarantee.any():
            aside = table.take(for_guarantee)
            table = table.take(~for_guarantee)
        _check_class_sizes(table, classes)

        self.__dict__.pop("calibrator_", None)  # a fit that fails must not leave half of each model
        self.__dict__.pop("feature_names_in_", None)
        self.classes_ = classes
        self.n_features_in_ = len(types)
        self._types = types
        self.guarantee_mask_ = for_guarantee
        if has_names(X):
            self.feature_names_in_ = np.array(list(types), object)
        return table, aside

    def _with_orders(self, table: LabelledTable, held: Collection[str] = ()) -> LabelledTable:
        """Set `orders_`. The features that are `held` to a direction need an order."""
        given = {}
        for name, levels in (self.order or {}).items():
            if table.types.get(name) != "category":
                raise ValueError(f"order names {name!r}, which is no category of X.")
            with about("order", name):
                given[name] = read_order(levels, set(table.columns[name]))
        self.orders_ = choose_orders(table, given, held)
        return replace(table, orders={name: order.levels for name, order in self.orders_.items()})

    def _guarantee_mask(self, table: LabelledTable, given: ArrayLike | None) -> NDArray:
        """The rows to keep out of the fit. There are none unless the limits have a confidence."""
        if not (self.limits and self.limits.confidence):
            return np.zeros(len(table), bool)
        counted = one_per_row("for_guarantee", given, np.ones(len(table))).astype(bool)
        if not counts_are_even(self.limits, table.positive[counted], table.counts[counted]):
            raise ValueError(
                "A guarantee needs the same sampling_weight for all rows that a limit counts."
            )
        if table.has_copies[counted].any():
            raise ValueError("A guarantee cannot count copies; name other rows in for_guarantee.")
        if given is not None:
            return counted
        return set_aside(table.positive, self.limits, np.random.default_rng(self.random_state))

    def _policy(self) -> DecisionPolicy:
        return DecisionPolicy(self.rule, self.limits, self.referral)

    def _fit_limits(self, table: LabelledTable, unseen: Cases, aside: LabelledTable | None) -> None:
        """Fit the rule that meets the limits. `unseen` are the rows with out-of-fold scores."""
        self.n_guarantee_rows_ = len(aside or ())
        self.oof_counts_ = table.counts
        self.oof_probabilities_ = np.asarray(unseen.probability)
        self.cutoff_: Band | None = None
        self._limited_rule: DecisionRule | None = None

        def as_served(table: LabelledTable) -> Cases:
            cases = self._cases(table.columns)
            return replace(cases, costs=table.costs_or(np.asarray(cases.costs)))

        if self.limits:
            placed = self._policy().place_limits(table, unseen, as_served, aside)
            self._limited_rule = placed.rule
            self.cutoff_ = placed.cutoff

    def _columns(self, X: Any) -> dict[str, NDArray]:
        check_is_fitted(self)
        if has_names(X) and not hasattr(self, "feature_names_in_") and hasattr(X, "to_numpy"):
            X = X.to_numpy()
        columns = typed(named_columns(X, self._types, type(self).__name__), self._types)
        return as_fitted(columns, self.scorer_.encoder)

    def _assess(self, columns: dict[str, NDArray]) -> Assessment:
        def assess(rows: NDArray) -> NDArray:
            part = {name: column[rows] for name, column in columns.items()}
            found = self.scorer_.assess_columns(part)
            return np.column_stack([found.score, found.log_odds, found.estimated_costs])

        rows = np.arange(len(next(iter(columns.values()))))
        parts = np.split(rows, range(ROWS_PER_THREAD, len(rows), ROWS_PER_THREAD))
        with Threads(self.n_jobs) as threads, one_blas_thread():
            joined = np.concatenate(list(threads.map(assess, parts)))
        return Assessment(joined[:, 0], joined[:, 1], joined[:, 2:])

    def _cases(self, columns: dict[str, NDArray]) -> Cases:
        """The rows at their estimated costs."""
        found = self._assess(columns)
        return Cases(found.probability_positive, found.estimated_costs, found.score)

    def _one_of(self, name: str, *choices: Any) -> tuple[bool, str]:
        return getattr(self, name) in choices, f"one of {', '.join(map(repr, choices))}"

    def _rules(self) -> dict[str, tuple[bool, str]]:
        weightings = ["exact"] if self.rule == "svm_sign" else get_args(Weighting)
        return {
            "C": (self.C is None or positive(self.C), "a positive number or None"),
            "rule": self._one_of("rule", *get_args(Rule)),
            "weighting": (
                self.weighting in (*weightings, None),
                f"{' or '.join(map(repr, weightings))} under the rule {self.rule!r}",
            ),
            "limits": (isinstance(self.limits, Limits | None), "a cssvm.Limits or None"),
            "referral": (isinstance(self.referral, Referral | None), "a cssvm.Referral or None"),
            "tilt": (self.tilt is None or positive(self.tilt), "a positive number or None"),
            "special_values": (
                isinstance(self.special_values, Mapping | None),
                "a mapping or None",
            ),
            "order": (isinstance(self.order, Mapping | None), "a mapping or None"),
            "n_jobs": jobs_rule(self.n_jobs),
            "random_state": (
                isinstance(self.random_state, Integral) and 0 <= self.random_state < 2**32,
                "an integer from 0 to 2**32 - 1",
            ),
        }


def _check_class_sizes(table: LabelledTable, classes: NDArray) -> None:
    for label, members in zip(classes.tolist(), (~table.positive, table.positive), strict=True):
        count = np.count_nonzero(table.own_costs[members])
        if count < MIN_ROWS_PER_CLASS:
            raise ValueError(
                f"The class {label!r} has {count} examples whose cost or weight is not zero; "
                f"cross-validation needs at least {MIN_ROWS_PER_CLASS}."
            )
