"""The scorecard as an estimator."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.costs import reduce_costs
from cssvm.limits import POSITIVE, Cases, Limits, Referral
from cssvm.parallel import one_blas_thread, thread_count
from cssvm.scorecard.costs import fit_costs, needed_features
from cssvm.scorecard.features import Feature
from cssvm.scorecard.fitting import Fitter, Problem
from cssvm.scorecard.options import PAIRS, SIGNS, Direction, has_order
from cssvm.scorecard.points import table_of_points, with_reference
from cssvm.scorecard.search import Search, Trial
from cssvm.scorecard.solver import MAX_STEPS, Examples
from cssvm.scoring import CostModel, Encoder, Scorer
from cssvm.scoring.calibration import clipped_log
from cssvm.svm.calibration import plain_calibration
from cssvm.tuned.base import SpecialValues, TableClassifier
from cssvm.tuned.prepared_table import fit_weights
from cssvm.tuned.progress import Report, ignore_progress, part_of
from cssvm.tuned.solvers import tilted
from cssvm.tuned.table import Table

TOL = 1e-7
MAX_SEARCH_ROWS = 100_000
ROWS_AT_ONCE = 5000
# How far each weighting shifts the best score, for each unit of log(gain / loss).
SHIFTS = {"tempered": 0.2, "exact": 0.4}
# The share of the positive answers that count as only just given, and the fewest rows for that.
MARGINAL_SHARE, MIN_MARGINAL_ROWS = 0.1, 20


class ScorecardSVC(TableClassifier):
    """An example-cost SVM that is a table of points, and cannot go the wrong way.

    It is fitted and asked like `TunedCostSVC`. The probability depends on the points alone.

    Parameters
    ----------
    monotone : dict, optional
        For a number or a boolean, the only way that the probability of ``classes_[0]`` (default)
        may move as it rises: "increasing", "decreasing" or "free". The rest are chosen.
    allow : collection of str, optional
        Features whose direction the fit alone chooses. Any other gets no points if they would run
        against what it shows alone.
    special_values : dict, optional
        For a number, or "*" for all, the values that are codes. Each is outside the order.
    pairs : int, default=20
        The most terms of two features. How many are worth having is tuned.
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
        Each number's and boolean's `direction`, and who it was `chosen_by`.
    dropped_ : list of str
        The features that have no points because their effect was reversed.
    encoder_ : cssvm.scoring.Encoder
        Of the features that have points or tell of the costs. It serves only the cost model.
    n_iter_, kkt_gap_, n_support_
        Of the last fit.
    classes_, best_params_, search_, weighting_, cost_model_, calibrator_, scorer_, oof_scores_
        As in `TunedCostSVC`, and so are `decision_rule_`, `cutoff_` and `converged_`.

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

    def __init__(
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

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        *,
        sampling_weight: ArrayLike | None = None,
        progress: Report = ignore_progress,
    ) -> Self:
        """Tune, fit and calibrate. The arguments are those of `TunedCostSVC.fit`."""
        as_given, aside = self._read(X, y, sample_weight, costs, sampling_weight)
        self.weighting_ = self.weighting or ("exact" if self.rule == "svm_sign" else "tempered")
        seed = self.random_state
        with one_blas_thread(), ThreadPoolExecutor(thread_count(self.n_jobs)) as pool:
            encoder = Encoder.fit(
                as_given.types, as_given.columns, as_given.special, anonymous=True
            )
            cost_model = fit_costs(encoder, as_given, seed)
            stakes = _stakes(encoder, cost_model, as_given)
            table = as_given.with_usual_stakes(stakes)
            problem = self._problem(encoder, table, stakes)
            progress(0.1)
            quoted = table.costs_or(cost_model.four_costs(stakes))
            best = self._search(problem, table, quoted, pool, part_of(progress, 0.1, 0.85))
            fit = best.candidate.fit(Fitter(problem, np.ones(len(table), bool)), TOL)
            progress(0.95)
            features = {each.axis.feature: each for each in problem.features}
            card, calibration = table_of_points(fit, features, plain_calibration(best.calibrator))
            self.encoder_ = needed_features(encoder, cost_model, table, card.features, seed)
            self.cost_model_ = fit_costs(self.encoder_, as_given, seed)
        self.scorer_ = Scorer(self.encoder_, card, self.cost_model_, calibration)
        self.monotone_, self.oof_scores_ = fit.monotony, best.scores
        self.dropped_ = sorted(name for name, each in fit.monotony.items() if each.is_reversed)
        self.n_iter_, self.kkt_gap_, self.tol_ = fit.solution.steps, float(fit.solution.gap), TOL
        self.n_support_ = int(np.count_nonzero(problem.examples.slacks(fit.solution.scores)))
        self.converged_ = best.converged and self.kkt_gap_ <= TOL
        self._fit_limits(table, Cases(best.probability, quoted, best.scores), aside)
        marginal = self._only_just_positive(table.sample(MAX_SEARCH_ROWS, seed))
        self.scorecard_ = with_reference(card, marginal.columns, marginal.counts)
        self.scorer_ = replace(self.scorer_, svm=self.scorecard_)
        self.calibrator_ = best.calibrator
        return self

    def points(self, X: Any) -> NDArray:
        """600 at odds of 50 to 1 for ``classes_[1]``, and 20 more for twice the odds."""
        columns = self._columns(X)
        return self.scorecard_.points(columns)

    def _problem(self, encoder: Encoder, table: Table, stakes: NDArray) -> Problem:
        features, positions = [], np.empty((len(table), len(encoder.features)), np.float32)
        for place, known in enumerate(encoder.features):
            feature, positions[:, place] = Feature.fit(
                known, table.columns[known.name], table.counts
            )
            features.append(feature)
        for name in self.monotone or ():
            if name not in table.types or not has_order(table.types[name], table.columns[name]):
                raise ValueError(f"monotone names {name!r}, which is no number or boolean of X.")
        weights = fit_weights(table, stakes, self.weighting_).astype(float)
        # The offset takes up what the weights would shift, so the table tells only of the odds.
        # A row's own cost must not enter alone, since which of the two it is gives its label away.
        gain, loss = np.where(table.quoted[:, None], table.stakes(), stakes).T
        ratios = clipped_log((gain + 0.01 * stakes[:, 0]) / (loss + 0.01 * stakes[:, 1]))
        shift = 0 if self.rule == "svm_sign" else SHIFTS[self.weighting_]
        offsets = shift * (ratios - np.average(ratios, weights=table.counts))
        examples = Examples(
            2.0 * table.positive - 1, tilted(weights, table.positive, self.tilt), offsets
        )
        steps = MAX_STEPS if self.max_iter == -1 else min(self.max_iter, MAX_STEPS)
        directions = self.monotone or {}
        return Problem(
            features, positions, examples, table.counts, directions, steps, self.allow or ()
        )

    def _search(
        self,
        problem: Problem,
        table: Table,
        costs: NDArray,
        pool: ThreadPoolExecutor,
        report: Report,
    ) -> Trial:
        """The best candidate's trial on all rows. A large table is searched on a sample."""
        folds = table.folds(self.random_state)
        rows = table.sampled_rows(MAX_SEARCH_ROWS, self.random_state)
        sample = table.take(rows)
        search = Search(problem.take(rows), [fold[rows] for fold in folds], pool)
        best = search.run(self.C, self.pairs)
        report(len(sample) / len(table))
        rule, costs = self._policy().unconstrained_rule, costs[rows]

        def parameters(trial: Trial) -> dict[str, Any]:
            tilt = {"tilt": self.tilt} if self.tilt else {}
            return {"kernel": "scorecard", "norm": 2, **trial.candidate._asdict(), **tilt}

        def record(trial: Trial) -> dict[str, Any]:
            actions = rule.decide(Cases(trial.probability, costs, trial.scores))
            wasted = (self.referral or Referral()).wasted(
                actions, sample.positive, sample.own_costs
            )
            mean_cost = float(np.average(wasted, weights=sample.counts))
            return parameters(trial) | {
                "mean_cost": mean_cost,
                "log_loss": trial.log_loss,
                "converged": trial.converged,
            }

        self.best_params_ = {
            "C": best.candidate.C,
            "pairs": best.candidate.pairs,
            "weighting": self.weighting_,
        }
        self.search_: dict[str, Any] = {
            "chosen": parameters(best),
            "search_rows": len(sample),
            "folds": len(folds),
            "ran_on": "local",
            "screened": [],
            "tried": [record(trial) for trial in search.tried.values()],
        }
        if rows.all():
            return best
        return Search(problem, folds, pool).cross_validate(best.candidate)

    def _only_just_positive(self, table: Table) -> Table:
        """The rows that were answered positive at their own costs, and by the least margin."""
        found = self._assess(table.columns)
        costs = table.costs_or(found.estimated_costs)
        rule = self._limited_rule or self._policy().unconstrained_rule
        passed = rule.decide(Cases(found.probability_positive, costs, found.score)) == POSITIVE
        gain, loss = (reduce_costs(costs) + rule.surcharges).T + np.finfo(float).tiny
        margins = found.score if rule.by_sign else found.log_odds + np.log(gain) - np.log(loss)
        # If too few passed, those who came nearest fill up.
        order = np.lexsort((np.where(passed, margins, -margins), ~passed))
        enough = np.searchsorted(
            table.counts[order].cumsum(), MARGINAL_SHARE * table.counts @ passed
        )
        return table.take(order[: max(enough, MIN_MARGINAL_ROWS)])

    def _rules(self) -> dict[str, tuple[bool, str]]:
        directions = self.monotone or {}
        is_direction = isinstance(directions, Mapping) and all(
            each in SIGNS for each in directions.values()
        )
        return super()._rules() | {
            "monotone": (is_direction, f"a mapping of names to {', '.join(map(repr, SIGNS))}"),
            "pairs": (
                isinstance(self.pairs, Integral) and self.pairs >= 0,
                "an integer, zero or more",
            ),
            "max_iter": (
                isinstance(self.max_iter, Integral) and (self.max_iter > 0 or self.max_iter == -1),
                "a positive integer or -1",
            ),
        }


def _stakes(encoder: Encoder, cost_model: CostModel, table: Table) -> NDArray:
    parts = (
        table.take(slice(low, low + ROWS_AT_ONCE)) for low in range(0, len(table), ROWS_AT_ONCE)
    )
    return np.concatenate([cost_model.stakes(encoder.encode(part.columns)) for part in parts])
