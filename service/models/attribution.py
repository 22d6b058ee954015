"""How much each feature sets an applicant apart from a reference, in a model's own terms.

The method is integrated gradients (Sundararajan, Taly and Yan). With r the reference and x the
applicant, both encoded, column j's effect on a function f is

    (x_j - r_j) * the mean of df/dx_j along the straight line from r to x

and the effects add up to f(x) - f(r). Additive parts are taken exactly, and a kernel's gradient is
averaged by Gauss-Legendre quadrature.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned import Category, CostModel, Encoder
from service.models.scoring import KERNEL_VALUES_AT_ONCE, Scorer, Svm

SAFEST_SHARE = 0.25
MOST_NODES = 24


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
        """Of shape (n, features), negative where a feature counts against the applicant."""
        scorer = self.scorer
        columns = _on_score(scorer.svm, X, self.reference)
        if not self.by_sign:
            columns *= scorer.calibration.mean_slope(self._reference_score, scores)[:, None]
            on_ratio = _on_log_ratio(scorer.cost_model, X, self.reference)
            columns += scorer.calibration.log_ratio * on_ratio
        return np.add.reduceat(columns, scorer.encoder.starts[:-1], axis=1)

    @cached_property
    def _reference_score(self) -> float:
        return float(self.scorer.svm.score(self.reference[None])[0])


def _on_score(svm: Svm, X: NDArray, reference: NDArray) -> NDArray:
    if svm.scales is not None:
        X, reference = X * svm.scales, reference * svm.scales
    steps = X - reference
    effects = steps * _mean_gradient(svm, reference, steps)
    if svm.slopes is not None:
        effects += steps * svm.slopes
    for column, knots, values in svm.line_arrays:
        heights = np.interp(np.append(X[:, column], reference[column]), knots, values)
        effects[:, column] += heights[:-1] - heights[-1]
    return effects


def _mean_gradient(svm: Svm, reference: NDArray, steps: NDArray) -> NDArray:
    """Each row's own path sets its number of nodes, so that the batch changes nothing."""
    if svm.kernel == "linear":
        return svm.weights @ svm.vectors
    if svm.kernel == "poly":
        counts = np.full(len(steps), (svm.degree + 1) // 2)
    else:
        widths = np.sqrt(svm.gamma * np.square(steps).sum(axis=1))
        counts = np.minimum(2 + 1.5 * widths, MOST_NODES).astype(int)
    places, shares = np.concatenate([_nodes(count) for count in counts.tolist()], axis=1)
    points = reference + places[:, None] * np.repeat(steps, counts, axis=0)
    size = max(1, KERNEL_VALUES_AT_ONCE // max(1, len(svm.vectors)))
    parts = [svm.kernel_gradient(points[low : low + size]) for low in range(0, len(points), size)]
    return np.add.reduceat(shares[:, None] * np.concatenate(parts), counts.cumsum() - counts)


@cache
def _nodes(count: int) -> NDArray:
    """Places from 0 to 1, above their weights."""
    places, weights = np.polynomial.legendre.leggauss(count)
    return np.array([(places + 1) / 2, weights / 2])


def _on_log_ratio(model: CostModel, X: NDArray, reference: NDArray) -> NDArray:
    """On the logarithm of the estimated gain over the estimated loss, before any clipping."""
    slopes, bent = model.coefficients[:, 0] - model.coefficients[:, 1], model.bent_columns
    effects = (X - reference) * slopes[: len(reference)]
    knots = np.array(model.knots)[:, None]
    hinges = np.maximum(X[:, None, bent] - knots, 0) - np.maximum(reference[bent] - knots, 0)
    effects[:, bent] += (hinges * slopes[len(reference) :].reshape(hinges.shape[1:])).sum(axis=1)
    return effects
