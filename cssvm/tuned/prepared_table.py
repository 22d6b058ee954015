"""A table made ready for fitting: everything that does not depend on the parameters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from cssvm.limits import REFER, Cases, Referral
from cssvm.scoring.cost_model import CostModel
from cssvm.svm.calibration import CostCalibrator
from cssvm.svm.low_rank import LowRankSVC
from cssvm.tuned.candidates import Parameters
from cssvm.tuned.cost_regression import fit_cost_model
from cssvm.tuned.policy import DecisionPolicy
from cssvm.tuned.solvers import FOLD_TOL, FoldData, FoldResult
from cssvm.tuned.table import LabelledTable
from cssvm.tuned.weights import fit_weights, tempering_power

IMPORTANCE_C = 0.01
# The floor of a feature's scale, as a share of the mean. It may matter only beside another.
MIN_IMPORTANCE = 0.1
# With fewer examples of the rarer class, bends in the calibration fit noise.
MIN_ROWS_TO_BEND = 500
BENDS = (0.2, 0.8)


@dataclass(frozen=True)
class Trial:
    """How a candidate did on rows that its fits did not see."""

    parameters: Parameters
    converged: bool
    calibrator: CostCalibrator
    scores: NDArray
    # What each row's action cost over the right answer.
    costs: NDArray
    # What the search minimises. See `DecisionPolicy.lagrangian_costs`.
    lagrangian_costs: NDArray
    log_loss: float
    # Under limits, the shares of the rows that they referred, and whose action they changed.
    limit_effects: dict[str, float]

    @property
    def penalised_log_likelihood(self) -> float:
        """The penalty keeps a flexible candidate from beating a simpler one by luck."""
        return -len(self.costs) * self.log_loss - self.parameters.complexity_penalty

    def record(self) -> dict[str, Any]:
        return {
            **self.parameters.given(),
            "mean_cost": float(self.costs.mean()),
            "log_loss": self.log_loss,
            "converged": self.converged,
            **self.limit_effects,
        }


class PreparedTable:
    def __init__(
        self, table: LabelledTable, weighting: str, policy: DecisionPolicy, seed: int
    ) -> None:
        self.policy = policy
        self.weighting = weighting
        self._seed = seed
        self.encoder = table.fit_encoder()
        self.X = self.encoder.encode(table.columns)
        self.cost_model = fit_cost_model(self.X, self.encoder.rank_columns, table)
        self._stakes = self.cost_model.stakes(self.X)
        self.cost_ratios = self._stakes[:, 0] / self._stakes[:, 1]
        self._as_given = table
        self.table = table.with_usual_stakes(self._stakes)
        self.weights = fit_weights(self.table, self._stakes, weighting)
        self.tempering_power = tempering_power(self.table, self._stakes)
        self.folds = table.folds(seed)
        # The features without an effect, and a cost model that does not read them.
        self.dropped: set[str] = set()
        self.ratio_model: CostModel | None = None

    @property
    def variance(self) -> float:
        return float(self.X.var(axis=0).sum()) or 1.0

    def sample(self, max_rows: int) -> "PreparedTable":
        rows = self._as_given.sample(max_rows, self._seed)
        sample = PreparedTable(rows, self.weighting, self.policy, self._seed)
        sample.drop(self.dropped)
        return sample

    def drop(self, names: Collection[str]) -> None:
        """Take away these features' effect on the probability. They still help estimate costs."""
        if not names:
            return
        self.dropped.update(names)
        is_dropped = [name in self.dropped for name in self.encoder.types]
        dropped_columns = np.repeat(is_dropped, np.diff(self.encoder.starts))
        self.X[:, dropped_columns] = 0
        # The calibration reads the estimated cost ratio, which would let them back in.
        bendable = [column for column in self.encoder.rank_columns if not dropped_columns[column]]
        self.ratio_model = fit_cost_model(self.X, bendable, self._as_given)
        self.ratio_model.coefficients[np.flatnonzero(dropped_columns)] = 0
        stakes = self.ratio_model.stakes(self.X)
        self.cost_ratios = stakes[:, 0] / stakes[:, 1]

    def fold_data(self, candidates: list[Parameters]) -> FoldData:
        wanted = any(candidate.scaling == "importance" for candidate in candidates)
        scales = [self.importance(~held_out) for held_out in self.folds] if wanted else []
        return FoldData(
            self.X, self.encoder.starts[:-1], self.table.positive, self.weights, self.folds, scales
        )

    def importance(self, rows: NDArray | slice) -> NDArray:
        """Column scales that follow the spread of each feature's effect in an additive fit.

        They keep the total variance, so that gamma means the same with and without them.
        """
        X = self.X[rows]
        starts = self.encoder.starts
        svm = LowRankSVC(IMPORTANCE_C, "additive", norm=2, tol=FOLD_TOL)
        svm.fit(X, self.table.positive[rows], self.weights[rows])
        spreads = np.add.reduceat(svm.effects_.by_column(X), starts[:-1], axis=1).std(axis=0)
        scales = np.repeat(np.maximum(spreads, MIN_IMPORTANCE * spreads.mean()), np.diff(starts))
        variances = X.var(axis=0)
        scaled = variances @ scales**2
        if not scaled > 0:
            return np.ones(len(scales))
        return scales * np.sqrt(variances.sum() / scaled)

    def additive_score(self) -> Callable[[NDArray], NDArray]:
        """A quick fit without costs or interactions, as a function of encoded rows."""
        svm = LowRankSVC(IMPORTANCE_C, "additive", norm=2, tol=FOLD_TOL)
        counts = self.table.counts
        svm.fit(self.X, self.table.positive, counts / counts.mean())
        has_values = self.X.any(axis=0)
        return lambda X: svm.decision_function(X * has_values)

    def out_of_fold(self, by_fold: list[FoldResult]) -> NDArray:
        """The folds' scores in the order of the rows."""
        scores = np.empty((len(self.X), *by_fold[0].scores.shape[1:]))
        for held_out, fold in zip(self.folds, by_fold, strict=True):
            scores[held_out] = fold.scores
        return scores

    def trial(self, parameters: Parameters, by_fold: list[FoldResult]) -> Trial:
        """Calibrate and judge a candidate from what `score_fold` gave for each fold."""
        scores = self.out_of_fold(by_fold)
        converged = all(fold.converged for fold in by_fold)
        if parameters.shares:
            scores = scores @ list(parameters.shares.values())
        table = self.table
        calibrator = self._calibrate(scores)
        cases = self.cases(calibrator, scores)
        policy = self.policy
        rule = policy.rule_for_search(policy.sample(cases, table))
        actions = rule.decide(cases)
        referral = policy.referral or Referral()
        mistake_costs = referral.wasted(actions, table.positive, table.own_costs)
        lagrangian_costs = policy.lagrangian_costs(rule, cases, table, mistake_costs)
        loss = float(log_loss(table.positive, cases.probability, sample_weight=table.counts))
        return Trial(
            parameters,
            converged,
            calibrator,
            scores,
            mistake_costs * (table.counts / table.counts.mean()),
            lagrangian_costs,
            loss,
            self._limit_effects(cases, actions),
        )

    def _calibrate(self, scores: NDArray) -> CostCalibrator:
        table = self.table
        bends = BENDS if np.bincount(table.positive).min() >= MIN_ROWS_TO_BEND else ()
        calibrator = CostCalibrator(bends, monotone=True)
        return calibrator.fit(scores, table.positive, self.cost_ratios, table.counts)

    def _limit_effects(self, cases: Cases, actions: NDArray) -> dict[str, float]:
        if not self.policy.limits:
            return {}
        shares = self.table.counts / self.table.counts.sum()
        without_limits = self.policy.unconstrained_rule.decide(cases)
        return {
            "referral_rate": float(shares @ (actions == REFER)),
            "overridden": float(shares @ (actions != without_limits)),
        }

    def cases(self, calibrator: CostCalibrator, scores: NDArray) -> Cases:
        """The table's rows with these scores, at the costs that they would be decided with."""
        probability = calibrator.predict_proba(scores, self.cost_ratios)
        costs = self.table.costs_or(self.cost_model.four_costs(self._stakes))
        return Cases(probability[:, 1], costs, scores)
