"""How much each feature sets an applicant apart from a reference, in a model's own terms.

The method is integrated gradients (Sundararajan, Taly and Yan). With r the reference and x the
applicant, both encoded, column j's effect on a function f is

    (x_j - r_j) * the mean of df/dx_j along the straight line from r to x

and the effects add up to f(x) - f(r). Additive parts are taken exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned import Category, CostModel, Encoder
from service.models.paths import mean_gradient
from service.models.scoring import Assessment, Scorer

SAFEST_SHARE = 0.25


def safe_reference(scorer: Scorer, X: NDArray, by_sign: bool) -> NDArray:
    """The mean of the quarter of these rows that the model finds safest."""

    def risk(rows: NDArray) -> NDArray:
        assessment = scorer.assess(rows)
        return -assessment.score if by_sign else assessment.probability_bad

    risks = risk(X)
    safest = X[risks <= np.quantile(risks, SAFEST_SHARE)]
    mean = safest.mean(axis=0)
    if risk(mean[None])[0] <= np.median(risks):
        return mean
    # The safe applicants lie on both sides of a risky middle.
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
    # Effects are on the score if so, and otherwise on the log odds of good.
    by_sign: bool

    def effects(self, X: NDArray, scores: NDArray) -> NDArray:
        """Of each encoded column, negative where it counts against the applicant."""
        scorer = self.scorer
        columns = self._on_score(X)
        if not self.by_sign:
            columns *= scorer.calibration.mean_slope(self.assessed.score[0], scores)[:, None]
            on_ratio = _on_log_ratio(scorer.cost_model, X, self.reference)
            columns += scorer.calibration.log_ratio * on_ratio
        return columns

    def _on_score(self, X: NDArray) -> NDArray:
        svm, X = self.scorer.svm, self.scorer.svm.scaled(X)
        reference = svm.scaled(self.reference)
        steps = X - reference
        effects = steps * self._mean_gradient(steps)
        if svm.slopes is not None:
            effects += steps * svm.slopes
        for column, knots, values in svm.line_arrays:
            heights = np.interp(np.append(X[:, column], reference[column]), knots, values)
            effects[:, column] += heights[:-1] - heights[-1]
        return effects

    @cached_property
    def _mean_gradient(self) -> Callable[[NDArray], NDArray]:
        return mean_gradient(self.scorer.svm, self.scorer.svm.scaled(self.reference))

    @cached_property
    def assessed(self) -> Assessment:
        """The reference, as one row."""
        return self.scorer.assess(self.reference[None])


def _on_log_ratio(model: CostModel, X: NDArray, reference: NDArray) -> NDArray:
    """On the logarithm of the estimated gain over the estimated loss, before any clipping."""
    slopes, bent = model.coefficients[:, 0] - model.coefficients[:, 1], model.bent_columns
    effects = (X - reference) * slopes[: len(reference)]
    knots = np.array(model.knots)[:, None]
    hinges = np.maximum(X[:, None, bent] - knots, 0) - np.maximum(reference[bent] - knots, 0)
    effects[:, bent] += (hinges * slopes[len(reference) :].reshape(hinges.shape[1:])).sum(axis=1)
    return effects
