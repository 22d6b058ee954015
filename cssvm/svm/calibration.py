"""From the score of a cost-weighted SVM back to a probability."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from cssvm.scoring.calibration import Calibration, class_probabilities, clipped_log
from cssvm.svm.binary import two_classes

# Spreads below this are rounding noise, which standardising must not blow up.
MIN_SPREAD = 1e-3


class CostCalibrator(BaseEstimator):
    """Platt scaling that undoes the cost weighting.

    A cost-weighted score mixes the odds of the positive class with the example's ratio of costs.
    This fits ``log odds = a * score + b * log(cost_ratio) + c`` by logistic regression without
    the costs as weights, so that they are not counted a second time.

    Fit it on scores of rows that the SVM did not see. ``cost_ratio`` is the cost of a false
    negative over that of a false positive, as training would have had it for such an example.
    Passing the ratio of the decision at hand would cancel its costs out of the Bayes rule.

    Parameters
    ----------
    bends : tuple of float, default=()
        Quantiles of the scores at which the slope a may change.
    monotone : bool, default=False
        Never let the odds fall as the score rises: leave out the bends if they would, and then the
        score itself. On few examples, a slope below zero is chance.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (2,)
        a and b.
    intercept_ : float
        c.
    knots_, bend_coef_ : ndarray of shape (n_bends,)
        The scores at the bends, and what each adds to the slope from there up.

    Examples
    --------
    >>> calibrator = CostCalibrator().fit([-1, -0.5, 0.2, -0.2, 0.5, 1], [0, 0, 0, 1, 1, 1])
    >>> calibrator.predict_proba([0.0]).round(2).tolist()
    [[0.5, 0.5]]
    """

    def __init__(self, bends: tuple[float, ...] = (), monotone: bool = False) -> None:
        self.bends = bends
        self.monotone = monotone

    def fit(
        self,
        scores: ArrayLike,
        y: ArrayLike,
        cost_ratio: ArrayLike = 1.0,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to decision values, labels and cost ratios, each of shape (n,).

        `sample_weight` is how many examples each row stands for, and never a cost.
        """
        values, ratios = _checked(scores, cost_ratio)
        inputs = np.column_stack([values, clipped_log(ratios)])
        labels = column_or_1d(y)
        check_consistent_length(inputs, labels)
        self.classes_, positive = two_classes(labels)
        counts = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight, float)
        self._regress(inputs, positive, counts, np.unique(np.quantile(values, self.bends)))
        slopes = np.append(self.coef_[0], self.bend_coef_).cumsum()
        if self.monotone and len(self.knots_) and slopes.min() < 0:
            self._regress(inputs, positive, counts, np.empty(0))
        if self.monotone and self.coef_[0] < 0:
            self._regress(inputs * [0, 1], positive, counts, np.empty(0))
        return self

    def predict_proba(self, scores: ArrayLike, cost_ratio: ArrayLike = 1.0) -> NDArray:
        """The probabilities of ``classes_``, of shape (n, 2)."""
        check_is_fitted(self)
        return class_probabilities(plain_calibration(self).log_odds(*_checked(scores, cost_ratio)))

    def _regress(self, inputs: NDArray, positive: NDArray, counts: NDArray, knots: NDArray) -> None:
        inputs = np.hstack([inputs, np.maximum(inputs[:, :1] - knots, 0)])
        mean = inputs.mean(axis=0)
        spread = np.maximum(inputs.std(axis=0), MIN_SPREAD)
        # The default penalty is slight on standardised inputs, and keeps separable data finite.
        # Newton's line search fails if it starts at the optimum, as it may with nothing to learn.
        solver = "newton-cholesky" if spread.max() > MIN_SPREAD else "lbfgs"
        fitted = LogisticRegression(solver=solver, tol=1e-8)
        fitted.fit((inputs - mean) / spread, positive, counts / counts.mean())
        coefficients = fitted.coef_[0] / spread
        self.knots_ = knots
        self.coef_, self.bend_coef_ = np.split(coefficients, [2])
        self.intercept_ = float(fitted.intercept_[0] - coefficients @ mean)


def plain_calibration(fitted: CostCalibrator) -> Calibration:
    """The fitted coefficients, in the form that scores."""
    score, log_ratio = fitted.coef_.tolist()
    knots = fitted.knots_.tolist()
    bends = fitted.bend_coef_.tolist()
    return Calibration(score, log_ratio, fitted.intercept_, knots, bends)


def _checked(scores: ArrayLike, cost_ratio: ArrayLike) -> tuple[NDArray, NDArray]:
    values = column_or_1d(scores, dtype=np.float64)
    ratio = np.asarray(cost_ratio, dtype=np.float64)
    if ratio.shape not in ((), values.shape):
        raise ValueError(f"cost_ratio has shape {ratio.shape} but there are {len(values)} scores.")
    wrong = np.flatnonzero(~(np.isfinite(values) & (ratio >= 0)))
    if len(wrong):
        raise ValueError(f"Row {wrong[0]} needs a finite score and a cost_ratio of zero or more.")
    return values, np.broadcast_to(ratio, values.shape)
