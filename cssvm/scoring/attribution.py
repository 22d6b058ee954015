"""How much each feature sets an example apart from a reference example.

The method is integrated gradients (Sundararajan, Taly and Yan). With r the reference and x the
example, both encoded, column j's effect on a function f is

    (x_j - r_j) * the mean of df/dx_j along the straight line from r to x

and the effects add up to f(x) - f(r). Additive parts are taken exactly. On the log odds, the sum
is off where the estimated costs are clipped to their training range.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.encoder import Category, Encoder
from cssvm.scoring.scorecard import Scorecard
from cssvm.scoring.scorer import Assessment, Scorer

SAFEST_SHARE = 0.25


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
    """Every number at its median, and every category at its commonest level."""
    reference = np.zeros(encoder.starts[-1])
    for feature, start in zip(encoder.features, encoder.starts, strict=False):
        if isinstance(feature, Category):
            reference[start] = 1
    return reference


@dataclass(frozen=True)
class Attribution:
    scorer: Scorer
    reference: NDArray
    # Effects are on the score if so, and otherwise on the log odds of the positive class.
    by_sign: bool

    def effects(self, X: NDArray, scores: NDArray) -> NDArray:
        """Each encoded column's effect. It is below zero where it points to the negative class."""
        scorer = self.scorer
        columns = self._on_score(X)
        if not self.by_sign:
            columns *= scorer.calibration.mean_slope(self.reference_assessment.score[0], scores)[
                :, None
            ]
            model = scorer.ratio_model or scorer.cost_model
            on_ratio = on_log_stakes(model, X, self.reference, model.coefficients @ [1, -1])
            columns += scorer.calibration.log_ratio * on_ratio
        return columns

    @cached_property
    def _on_score(self) -> Callable[[NDArray], NDArray]:
        svm = self.scorer.svm
        assert not isinstance(svm, Scorecard), "a scorecard has contributions instead"
        return svm.effects_from(self.reference)

    @cached_property
    def reference_assessment(self) -> Assessment:
        """The assessment of the reference, as one row."""
        return self.scorer.assess(self.reference[None])


def on_log_stakes(model: CostModel, X: NDArray, reference: NDArray, slopes: NDArray) -> NDArray:
    """The effects on a logarithm of the estimates before any clipping, given its coefficients."""
    bent = model.bent_columns
    effects = (X - reference) * slopes[: len(reference)]
    knots = np.array(model.knots)[:, None]
    hinges = np.maximum(X[:, None, bent] - knots, 0) - np.maximum(reference[bent] - knots, 0)
    effects[:, bent] += (hinges * slopes[len(reference) :].reshape(hinges.shape[1:])).sum(axis=1)
    return effects
