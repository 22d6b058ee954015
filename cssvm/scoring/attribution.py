"""Explaining a kernel model: how much each feature sets an example apart from a reference example.

The method is integrated gradients (Sundararajan, Taly and Yan). With r the reference and x the
example, both encoded, column j's effect on a function f is

    (x_j - r_j) * the mean of df/dx_j along the straight line from r to x

and the effects add up to f(x) - f(r). Additive parts are taken exactly. On the log odds, the sum
is off where the estimated costs are clipped to their training range.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import Category, Encoder
from cssvm.scoring.model import (
    Assessment,
    Causes,
    EffectScale,
    Explanation,
    FeatureRows,
    Scorer,
    Shortlist,
)
from cssvm.scoring.trials import Claims, Trials

SAFEST_SHARE = 0.25
# Well above the error of a rough score, and of the log odds that follow from it.
ROUGH_MARGIN = 0.01
# Where a model's own `rough_error` is large, the margin is this many times that.
ERRORS_IN_MARGIN = 30


class KernelModel(ABC):
    """The part of `FittedModel` that one SVM and an ensemble share. Both read encoded rows."""

    @abstractmethod
    def score(self, X: NDArray, rough: bool = False) -> NDArray:
        """The score of each encoded row. It is high for the positive class.

        A `rough` one is quicker, and right to within `rough_error`.
        """

    @property
    @abstractmethod
    def rough_error(self) -> float: ...

    @abstractmethod
    def effects_from(self, reference: NDArray) -> Callable[[NDArray], NDArray]:
        """A function that splits score(X) - score(reference) among the columns of X."""

    def required_inputs(self, encoder: Encoder) -> list[str]:
        return list(encoder.types)

    def score_rows(self, rows: FeatureRows) -> NDArray:
        return self.score(rows.encoded)

    def assess_at_best(self, scorer: Scorer, rows: FeatureRows) -> Assessment:
        """Quicker than the exact assessment, and a little more favourable."""
        rough = scorer.assess(rows.encoded, self.score(rows.encoded, rough=True))
        margin = max(ROUGH_MARGIN, ERRORS_IN_MARGIN * self.rough_error)
        return Assessment(rough.score + margin, rough.log_odds + margin, rough.estimated_costs)

    def explainer(self, scorer: Scorer, reference: NDArray | None, by_sign: bool) -> "Attribution":
        if reference is None:
            reference = typical_reference(scorer.encoder)
        return Attribution(scorer, reference, by_sign)


@dataclass(frozen=True)
class Attribution:
    """The `Explainer` of a scorer whose model is a `KernelModel`."""

    scorer: Scorer
    reference: NDArray
    # Effects are on the score if so, and otherwise on the log odds of the positive class.
    by_sign: bool

    @property
    def scale(self) -> EffectScale:
        return "score" if self.by_sign else "log_odds"

    @cached_property
    def safe_example(self) -> Assessment:
        return self.scorer.assess(self.reference[None])

    def explain(self, rows: FeatureRows, scores: NDArray) -> Explanation:
        X = rows.encoded
        starts = self._starts
        by_column = self.effects(X, scores)
        by_feature = np.add.reduceat(by_column, starts, axis=1)
        # There is none if most of the harm comes from the missing-value flag, as when having any
        # months since arrears is worse than having none.
        has_direction = by_column.take(starts, axis=1) < by_feature / 2
        sides = np.sign(X - self.reference).take(starts, axis=1)
        return Explanation(by_feature, -by_feature, (sides * has_direction).astype(int))

    def causes(self, rows: FeatureRows, assessment: Assessment, shortlist: Shortlist) -> Causes:
        _, harms, directions = self.explain(rows, assessment.score)
        strengths = shortlist(harms)
        strengths[harms.sum(axis=1) <= 0.0] = 0.0

        named = strengths.nonzero()
        claims = Claims(named[0], named[1], directions[named])
        results = self._trials.test(rows.encoded, assessment, claims)
        strengths[named] *= results.gains > 0.0
        directions[named] = results.directions

        [unexplained] = (strengths.sum(axis=1) == 0.0).nonzero()
        if len(unexplained):
            X = rows.encoded[unexplained]
            best = self._trials.best_changes(X, assessment.take(unexplained))
            strengths[unexplained] = shortlist(best.strengths)
            directions[unexplained] = best.directions
        return Causes(strengths, directions)

    @cached_property
    def _starts(self) -> NDArray:
        return np.array(self.scorer.encoder.starts[:-1])

    @cached_property
    def _trials(self) -> Trials:
        model = cast(KernelModel, self.scorer.svm)
        return Trials(self.scorer, model, self.reference, self.by_sign)

    def feature_effects(self, rows: FeatureRows) -> NDArray:
        return self.explain(rows, self.scorer.svm.score_rows(rows)).contributions

    def effects(self, X: NDArray, scores: NDArray) -> NDArray:
        """Each encoded column's effect. It is below zero where it points to the negative class."""
        effects = self._effects_on_score(X)
        if self.by_sign:
            return effects
        calibration = self.scorer.calibration
        effects *= calibration.mean_slope(self.safe_example.score[0], scores)[:, None]
        effects += calibration.log_ratio * self._effects_on_log_ratio(X)
        return effects

    @cached_property
    def _effects_on_log_ratio(self) -> Callable[[NDArray], NDArray]:
        model = self.scorer.ratio_model or self.scorer.cost_model
        return model.effects_from(self.reference, model.coefficients @ [1, -1])

    @cached_property
    def _effects_on_score(self) -> Callable[[NDArray], NDArray]:
        return cast(KernelModel, self.scorer.svm).effects_from(self.reference)


def safe_reference(scorer: Scorer, X: NDArray, by_sign: bool) -> NDArray:
    """The mean of the quarter of these rows that the model finds most surely positive."""

    def risk(rows: NDArray) -> NDArray:
        assessment = scorer.assess(rows)
        return -assessment.score if by_sign else assessment.probability_negative

    risks = risk(X)
    safest = X[risks <= np.quantile(risks, SAFEST_SHARE)]
    mean = safest.mean(axis=0)
    if risk(mean[None])[0] <= np.median(risks):
        return mean
    # The safe rows lie on both sides of a risky middle.
    return safest[np.square(safest - mean).sum(axis=1).argmin()]


def typical_reference(encoder: Encoder) -> NDArray:
    """All that has an order at its median, and every other category at its commonest level."""
    reference = np.zeros(encoder.starts[-1])
    for feature, start in zip(encoder.features, encoder.starts, strict=False):
        if isinstance(feature, Category) and not feature.order:
            reference[start] = 1
    return reference
