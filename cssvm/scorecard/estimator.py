"""The scorecard as an estimator."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.limits import Cases, Limits, Referral, only_just_positive
from cssvm.parallel import one_blas_thread
from cssvm.scorecard.costs import fit_costs, needed_features
from cssvm.scorecard.features import Feature
from cssvm.scorecard.fitting import Fitter, ScorecardProblem
from cssvm.scorecard.options import PAIRS, SIGNS, Bins, Direction, has_order
from cssvm.scorecard.points import table_of_points, with_reference
from cssvm.scorecard.search import ScorecardSearch, ScorecardTrial
from cssvm.scorecard.solver import MAX_STEPS, LossRows
from cssvm.scoring import Calibration, CostModel, Encoder, Scorecard, Scorer
from cssvm.svm.calibration import plain_calibration
from cssvm.tuned.base import Sampling, SpecialValues, TableClassifier
from cssvm.tuned.named_levels import about, check_neighbours, read_groups, read_knots
from cssvm.tuned.orders import Group, Orders, UnseenLevelWarning
from cssvm.tuned.progress import Report, ignore_progress, part_of
from cssvm.tuned.solvers import tilted
from cssvm.tuned.table import LabelledTable
from cssvm.tuned.weights import fit_weights, log_weight_ratios

TOL = 1e-7
MAX_SEARCH_ROWS = 100_000
ROWS_AT_ONCE = 5000
# How far the best score moves for each unit of the log ratio of a row's two possible weights.
SHIFT = 0.4


class ScorecardSVC(TableClassifier):
    """An example-cost SVM that is a table of points, and cannot go the wrong way.

    It is fitted and asked like `TunedCostSVC`. The probability depends on the points alone.

    Parameters
    ----------
    monotone : dict, optional
        For a number, a boolean or an ordered category, the only way that the probability of
        ``classes_[0]`` (default) may move as it rises: "increasing", "decreasing" or "free". The
        rest are chosen.
    order : dict, optional
        For a category, its levels from low to high. Amounts and grades get their natural order if
        `monotone` names them or the classes clearly follow it, unless their list is empty.
    bins : dict, optional
        For a number, its knots. For a category, lists of levels that share their points, with None
        for missing. A feature with `bins` or `order` stays in the table however weak it is.
    allow : collection of str, optional
        Features whose direction the fit alone chooses. Any other gets no points if they would run
        against what it shows alone.
    special_values : dict, optional
        For a number, or "*" for all, the values that are codes. Each is outside the order.
    pairs : int, default=20
        The most terms of two features. They are kept only if their gain is clearly beyond noise.
    C : float, optional
        For weights of mean 1. Left out, it is tuned.
    weighting, rule, limits, referral, n_jobs, random_state
        As in `TunedCostSVC`.
    tilt : float, optional
        A factor on the weights of ``classes_[0]``. It is never tuned.
    max_iter : int, default=-1
        The most Newton steps in one fit, or -1 for 100.

    Attributes
    ----------
    scorecard_ : cssvm.scoring.Scorecard
        The table: `base_points` and `terms`.
    monotone_ : dict
        The `direction` of each feature that has an order, and who it was `chosen_by`.
    dropped_ : list of str
        The features that have no points because their effect was reversed.
    encoder_ : cssvm.scoring.Encoder
        Of the features that have points or predict the costs. It serves only the cost model.
    n_iter_, kkt_gap_, n_support_
        Of the last fit.
    classes_, best_params_, search_, weighting_, cost_model_, calibrator_, scorer_, oof_scores_
        As in `TunedCostSVC`, as are `orders_`, `decision_rule_`, `cutoff_` and `converged_`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = {"debt": rng.random(500), "noise": rng.random(500)}
    >>> repaid = rng.random(500) > table["debt"]
    >>> model = ScorecardSVC().fit(table, repaid, costs=[[100, 300]])
    >>> model.monotone_["debt"].direction
    'increasing'
    >>> low, high = model.points({"debt": [0.1, 0.9], "noise": [0.5, 0.5]})
    >>> bool(low > high)
    True
    """

    def __init__(  # noqa: PLR0913
        self,
        *,
        monotone: Mapping[str, Direction] | None = None,
        special_values: SpecialValues | None = None,
        pairs: int = PAIRS,
        C: float | None = None,
        weighting: str | None = None,
        rule: str = "expected_cost",
        limits: Limits | None = None,
        referral: Referral | None = None,
        tilt: float | None = None,
        max_iter: int = -1,
        n_jobs: int | None = -1,
        random_state: int = 0,
        allow: Collection[str] | None = None,
        order: Orders | None = None,
        bins: Bins | None = None,
    ) -> None:
        self.monotone = monotone
        self.special_values = special_values
        self.pairs = pairs
        self.C = C
        self.weighting = weighting
        self.rule = rule
        self.limits = limits
        self.referral = referral
        self.tilt = tilt
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.allow = allow
        self.order = order
        self.bins = bins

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
    ) -> Self:
        """Tune, fit and calibrate. The arguments are those of `TunedCostSVC.fit`."""
        sampling = Sampling(sampling_weight, example_ids, for_guarantee)
        as_given, aside = self._read(X, y, sample_weight, costs, sampling)
        as_given, bins = self._with_bins_and_orders(as_given)
        self.weighting_ = self.weighting or ("exact" if self.rule == "svm_sign" else "tempered")
        with one_blas_thread():
            encoder = as_given.fit_encoder(anonymous=True)
            cost_model = fit_costs(encoder, as_given, self.random_state)
            stakes = _stakes(encoder, cost_model, as_given)
            table = as_given.with_usual_stakes(stakes)
            problem = self._problem(encoder, table, stakes, bins)
            progress(0.1)
            quoted = table.costs_or(cost_model.four_costs(stakes))
            best = self._search(problem, table, quoted, part_of(progress, 0.1, 0.85))
            card, calibration = self._fit_points(problem, best)
            progress(0.95)
            self.encoder_ = needed_features(
                encoder, cost_model, table, card.features, self.random_state
            )
            self.cost_model_ = fit_costs(self.encoder_, as_given, self.random_state)
        self.scorer_ = Scorer(self.encoder_, card, self.cost_model_, calibration)
        self._fit_limits(table, Cases(best.probability, quoted, best.scores), aside)
        self._set_reference(card, table)
        self.calibrator_ = best.calibrator
        return self

    def points(self, X: Any) -> NDArray:
        """600 at odds of 50 to 1 for ``classes_[1]``, and 20 more for twice the odds."""
        columns = self._columns(X)
        return self.scorecard_.points(columns)

    def _with_bins_and_orders(self, table: LabelledTable) -> tuple[LabelledTable, dict[str, list]]:
        """The table with its orders and groups, and the checked knots or groups by feature."""
        bins = {name: _read_bins(table, name, given) for name, given in (self.bins or {}).items()}
        groups = {name: bins[name] for name in bins if table.types[name] == "category"}
        table = self._with_orders(replace(table, groups_of_levels=groups), self.monotone or ())
        for name in groups:
            order = table.orders.get(name, [])
            with about("bins", name):
                check_neighbours(groups[name], order)
            _warn_of_unseen(name, groups[name], {*table.columns[name], *order, None})
        for name in self.monotone or ():
            if name not in table.types or not has_order(table, name):
                raise ValueError(
                    f"monotone names {name!r}, which is no number or boolean of X and has no order."
                )
        return table, bins

    def _problem(
        self, encoder: Encoder, table: LabelledTable, stakes: NDArray, bins: Mapping[str, list]
    ) -> ScorecardProblem:
        features = []
        positions = np.empty((len(table), len(encoder.features)), np.float32)
        distinct = table.distinct.columns
        for place, known in enumerate(encoder.features):
            column = table.columns[known.name]
            feature, own_positions = Feature.fit(
                known, column, table.counts, distinct[known.name], bins.get(known.name, ())
            )
            positions[:, place] = own_positions
            features.append(feature)
        given_orders = [name for name, order in self.orders_.items() if order.chosen_by == "user"]
        weights = fit_weights(table, stakes, self.weighting_).astype(float)
        examples = LossRows(
            labels=2.0 * table.positive - 1,
            weights=tilted(weights, table.positive, self.tilt),
            offsets=self._offsets(table, stakes),
        )
        return ScorecardProblem(
            features,
            positions,
            examples,
            table.counts,
            directions=self.monotone or {},
            max_steps=MAX_STEPS if self.max_iter == -1 else min(self.max_iter, MAX_STEPS),
            allowed=self.allow or (),
            wanted={*bins, *given_orders},
        )

    def _offsets(self, table: LabelledTable, stakes: NDArray) -> NDArray:
        """What the cost weights would add to each score, so that the points give only the odds.

        A kernel model undoes this shift in its calibration, through estimated costs. Here those
        could make the probability go the wrong way.
        """
        ratios = log_weight_ratios(table, stakes, self.weighting_)
        shift = 0 if self.rule == "svm_sign" else SHIFT
        return shift * (ratios - np.average(ratios, weights=table.counts))

    def _search(
        self, problem: ScorecardProblem, table: LabelledTable, costs: NDArray, report: Report
    ) -> ScorecardTrial:
        """The best candidate's trial on all rows. A large table is searched on a sample."""
        folds = table.folds(self.random_state)
        rows = table.sampled_rows(MAX_SEARCH_ROWS, self.random_state)
        sample = table.take(rows)
        search = ScorecardSearch(problem.take(rows), [fold[rows] for fold in folds], self.n_jobs)
        best = search.run(self.C, self.pairs)
        report(len(sample) / len(table))
        self.best_params_ = {
            "C": best.candidate.C,
            "pairs": best.candidate.pairs,
            "weighting": self.weighting_,
        }
        self.search_: dict[str, Any] = {
            "chosen": self._parameters(best),
            "search_rows": len(sample),
            "folds": len(folds),
            "ran_on": "local",
            "screened": [],
            "tried": [self._record(trial, sample, costs[rows]) for trial in search.tried.values()],
        }
        if rows.all():
            return best
        return ScorecardSearch(problem, folds, self.n_jobs).cross_validate(best.candidate)

    def _parameters(self, trial: ScorecardTrial) -> dict[str, Any]:
        tilt = {"tilt": self.tilt} if self.tilt else {}
        return {"kernel": "scorecard", "norm": 2, **trial.candidate._asdict(), **tilt}

    def _record(
        self, trial: ScorecardTrial, table: LabelledTable, costs: NDArray
    ) -> dict[str, Any]:
        """The trial's entry in `search_`."""
        rule = self._policy().unconstrained_rule
        actions = rule.decide(Cases(trial.probability, costs, trial.scores))
        wasted = (self.referral or Referral()).wasted(actions, table.positive, table.own_costs)
        return self._parameters(trial) | {
            "mean_cost": float(np.average(wasted, weights=table.counts)),
            "log_loss": trial.log_loss,
            "converged": trial.converged,
        }

    def _fit_points(
        self, problem: ScorecardProblem, best: ScorecardTrial
    ) -> tuple[Scorecard, Calibration]:
        """Fit the best candidate to all rows, and set the attributes that describe that fit."""
        all_rows = np.ones(len(problem.counts), bool)
        fit = best.candidate.fit(Fitter(problem, all_rows), TOL)
        self.monotone_ = fit.monotony
        self.dropped_ = sorted(name for name in fit.monotony if fit.monotony[name].is_reversed)
        self.oof_scores_ = best.scores
        self.n_iter_ = fit.solution.steps
        self.kkt_gap_ = float(fit.solution.gap)
        self.tol_ = TOL
        self.n_support_ = int(np.count_nonzero(problem.examples.slacks(fit.solution.scores)))
        self.converged_ = best.converged and self.kkt_gap_ <= TOL
        features = {feature.axis.feature: feature for feature in problem.features}
        return table_of_points(fit, features, plain_calibration(best.calibrator))

    def _set_reference(self, card: Scorecard, table: LabelledTable) -> None:
        """Centre the points on the rows that only just pass, which reasons compare with."""
        marginal = self._only_just_positive(table.sample(MAX_SEARCH_ROWS, self.random_state))
        self.scorecard_ = with_reference(card, marginal.columns, marginal.counts)
        self.scorer_ = replace(self.scorer_, svm=self.scorecard_)

    def _only_just_positive(self, table: LabelledTable) -> LabelledTable:
        """The rows that were answered positive at their own costs, and by the least margin."""
        found = self._assess(table.columns)
        costs = table.costs_or(found.estimated_costs)
        rule = self._limited_rule or self._policy().unconstrained_rule
        cases = Cases(found.probability_positive, costs, found.score)
        return table.take(only_just_positive(rule, cases, table.counts))

    def _rules(self) -> dict[str, tuple[bool, str]]:
        directions = self.monotone or {}
        is_direction = isinstance(directions, Mapping) and all(
            direction in SIGNS for direction in directions.values()
        )
        return super()._rules() | {
            "monotone": (is_direction, f"a mapping of names to {', '.join(map(repr, SIGNS))}"),
            "bins": (isinstance(self.bins, Mapping | None), "a mapping or None"),
            "pairs": (
                isinstance(self.pairs, Integral) and self.pairs >= 0,
                "an integer, zero or more",
            ),
            "max_iter": (
                isinstance(self.max_iter, Integral) and (self.max_iter > 0 or self.max_iter == -1),
                "a positive integer or -1",
            ),
        }


def _read_bins(table: LabelledTable, name: str, given: Any) -> list:
    if name not in table.types:
        raise ValueError(f"bins names {name!r}, which is no column of X.")
    with about("bins", name):
        if table.types[name] == "number":
            return read_knots(given, table.special.get(name, ()))
        return read_groups(given, set(table.columns[name]))


def _warn_of_unseen(name: str, groups: list[Group], known: Collection[str | None]) -> None:
    if unseen := [level for group in groups for level in group if level not in known]:
        message = f"bins[{name!r}] names {unseen[0]!r}, which no row of X has."
        warnings.warn(message, UnseenLevelWarning, stacklevel=4)


def _stakes(encoder: Encoder, cost_model: CostModel, table: LabelledTable) -> NDArray:
    """Each row's estimated stakes. The rows are encoded in batches, to save memory."""
    parts = (
        table.take(slice(low, low + ROWS_AT_ONCE)) for low in range(0, len(table), ROWS_AT_ONCE)
    )
    return np.concatenate([cost_model.stakes(encoder.encode(part.columns)) for part in parts])
