"""The SVM that makes the fewest false negatives under a limit on its false positives.

Bounsiar, Beauseroy and Grall, "A straightforward SVM approach for classification with constraints",
section 4.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cssvm.limits.bands import fit_band
from cssvm.limits.bounds import Limits, set_aside
from cssvm.papers.neyman_pearson_tuning import (
    TUNINGS,
    NeymanPearsonCandidate,
    NeymanPearsonSearch,
    held_out,
)
from cssvm.svm.binary import SignClassifier, two_classes
from cssvm.svm.exact import CostSensitiveSVC
from cssvm.validation import check_parameters, is_share, jobs_rule, positive

# Averaging makes up for a small sample's noise. A large one has less, and is slow to fit.
MAX_SVMS = 20
ROWS_IN_ALL_SVMS = 20_000
# Columns whose deviations are within this factor are taken to share a unit.
SAME_UNIT_FACTOR = 4
# The lowest few positive scores show how far below them others may lie, unless they are tied.
TAIL_ROWS = 5
MIN_CLEARANCE = 0.05
# Decision values that vary by less than this differ only in rounding.
FLAT = 1e-9


class NeymanPearsonSVC(SignClassifier, BaseEstimator):
    """A two-class SVM that misses the fewest positives while limiting its false positive rate.

    A false positive is a ``classes_[0]`` row that is predicted as ``classes_[1]``. The parameters
    are chosen by cross-validation, and the score is an average of the best few SVMs.

    Parameters
    ----------
    max_false_positive_rate : float, default=0.1
        Above 0 and below 1. It is not used up where more false positives would catch nothing.
    tuning : {"asymmetric", "joint", "intercept"}, default="asymmetric"
        "intercept" chooses `C` and `gamma` for the fewest errors, and then moves the threshold.
        "joint" chooses them for the fewest false negatives at the limit. "asymmetric" also chooses
        how much more a false positive costs in training than a false negative.
    confidence : float, optional
        The chance with which the limit is to hold for the population that the rows came from. A
        quarter to a half of the rows then place the threshold and do nothing else; if they are too
        few, `fit` raises a ValueError that says how many it needs. Left out, all rows are trained
        on and the rate is near the limit on average.
    random_state : int, RandomState or None, default=None
        Draws the folds and the rows to set aside.
    C, gamma : float, optional
        Fix these instead of searching. A given `gamma` turns `scale` off.
    kernel : {"rbf", "linear"}, default="rbf"
    norm : {1, 2}, default=1
        As in `CostSensitiveSVC`.
    scale : bool, default=True
        Divide each column by its standard deviation, taken with the outer 1% at each end clipped.
        If those are all within a factor of 4, the columns share one divisor.
    n_jobs : int, default=-1
        Threads; -1 uses all cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    best_params_ : dict
        The best SVM's "C", "cost_ratio" (of a false positive to a false negative) and, for the RBF
        kernel, "gamma".
    estimators_ : list of CostSensitiveSVC
        Best first, fitted to ``X / scale_``. Twenty at most, and one above 10,000 rows.
    params_ : list of dict
        The parameters of each.
    weights_ : ndarray of shape (n_estimators,)
    threshold_ : float
        The decision value is the weighted sum of the estimators' decision values, less this.
    scale_ : ndarray of shape (n_features,)
    set_aside_ : ndarray of shape (n_aside,)
        The indices of the rows that were kept for the guarantee. Empty without `confidence`.

    Examples
    --------
    Between unit Gaussians two apart, the best test at a rate of 5% cuts at 1.64:

    >>> y = np.arange(400) % 2
    >>> X = np.random.default_rng(0).normal(2 * y)[:, None]
    >>> model = NeymanPearsonSVC(0.05, random_state=0).fit(X, y)
    >>> model.predict([[1.3], [2.0]]).tolist()
    [0, 1]
    """

    def __init__(  # noqa: PLR0913
        self,
        max_false_positive_rate: float = 0.1,
        tuning: str = "asymmetric",
        confidence: float | None = None,
        random_state: Any = None,
        *,
        C: float | None = None,
        gamma: float | None = None,
        kernel: str = "rbf",
        norm: int = 1,
        scale: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.max_false_positive_rate = max_false_positive_rate
        self.tuning = tuning
        self.confidence = confidence
        self.random_state = random_state
        self.C = C
        self.gamma = gamma
        self.kernel = kernel
        self.norm = norm
        self.scale = scale
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Choose and fit the SVMs, and place the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        self._check_parameters()
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        classes, is_positive = two_classes(labels)
        limit = float(self.max_false_positive_rate)
        limits = Limits(limit, confidence=self.confidence)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        aside = np.zeros(len(rows), bool)
        if self.confidence:
            aside = set_aside(is_positive, limits, rng)
        train = rows[~aside]
        train_positive = is_positive[~aside]
        _check_enough(classes, train_positive)

        scale = _divisors(train) if self.scale and not self.gamma else np.ones(rows.shape[1])
        train = train / scale
        search = NeymanPearsonSearch(
            limit, self.tuning, self.kernel, self.norm, self.C, self.gamma, self.n_jobs
        )
        count = int(np.clip(ROWS_IN_ALL_SVMS // len(train), 1, MAX_SVMS))
        chosen = search.best(train, train_positive, count, rng)
        svms, weights, centre = self._fit_chosen(chosen, train, train_positive)

        if self.confidence:
            scores = _weighted_sum(svms, weights, rows[aside] / scale)
            self.threshold_ = _threshold(scores, is_positive[aside], limits)
        else:
            scores = self._out_of_fold(chosen, train, train_positive, rng)
            on_average = _on_average(limit, int((~train_positive).sum()))
            self.threshold_ = _threshold(scores + centre, train_positive, on_average)
        self.classes_ = classes
        self.scale_ = scale
        self.set_aside_ = np.flatnonzero(aside)
        self.estimators_ = svms
        self.weights_ = weights
        self.params_ = [self._parameters(candidate) for candidate in chosen]
        self.best_params_ = self.params_[0]
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Each row's score less the threshold, high for ``classes_[1]``."""
        check_is_fitted(self, "estimators_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return _weighted_sum(self.estimators_, self.weights_, rows / self.scale_) - self.threshold_

    def _fit_chosen(
        self, chosen: dict[NeymanPearsonCandidate, float], X: NDArray, is_positive: NDArray
    ) -> tuple[list[CostSensitiveSVC], NDArray, float]:
        """The SVMs, weights that undo their scores' scales, and the weighted sum's mean on X."""
        svms = []
        for candidate in chosen:
            svm = CostSensitiveSVC(
                candidate.C, self.kernel, candidate.gamma, self.norm, n_jobs=self.n_jobs
            )
            svms.append(svm.fit(X, is_positive, candidate.costs(is_positive)))
        scores = np.array([svm.decision_function(X) for svm in svms])
        deviations = scores.std(axis=1)
        weights = np.array(list(chosen.values())) / np.where(deviations > FLAT, deviations, 1)
        return svms, weights, float(weights @ scores.mean(axis=1))

    def _out_of_fold(
        self,
        chosen: dict[NeymanPearsonCandidate, float],
        X: NDArray,
        is_positive: NDArray,
        rng: np.random.Generator,
    ) -> NDArray:
        """Each row's score from fits that did not see it, centred on the rows that they saw.

        The folds are new ones, since the search picked whatever did well on its own.
        """
        scores = np.empty(len(X))
        for held in held_out(is_positive, rng):
            svms, weights, centre = self._fit_chosen(chosen, X[~held], is_positive[~held])
            scores[held] = _weighted_sum(svms, weights, X[held]) - centre
        return scores

    def _parameters(self, candidate: NeymanPearsonCandidate) -> dict[str, float]:
        parameters = candidate._asdict()
        if self.kernel == "linear":
            del parameters["gamma"]
        return parameters

    def _check_parameters(self) -> None:
        share = "above 0 and below 1"
        number = "a positive number or None"
        rules = {
            "max_false_positive_rate": (is_share(self.max_false_positive_rate), share),
            "tuning": (self.tuning in TUNINGS, f"one of {', '.join(TUNINGS)}"),
            "confidence": (self.confidence is None or is_share(self.confidence), share),
            "C": (self.C is None or positive(self.C), number),
            "gamma": (self.gamma is None or positive(self.gamma), number),
            "kernel": (self.kernel in ("rbf", "linear"), "'rbf' or 'linear'"),
            "norm": (self.norm in (1, 2), "1 or 2"),
            "scale": (self.scale in (True, False), "True or False"),
            "n_jobs": jobs_rule(self.n_jobs),
        }
        check_parameters(self, rules)


def _check_enough(classes: NDArray, is_positive: NDArray) -> None:
    for label, rows in zip(classes.tolist(), np.bincount(is_positive, minlength=2), strict=True):
        if rows < 2:
            raise ValueError(
                f"Cross-validation needs 2 training rows of each class, but class {label!r} has "
                f"{rows}, not counting any set aside for a guarantee. Pass more."
            )


def _divisors(X: NDArray) -> NDArray:
    """What to divide each column by, as `scale` describes."""
    # One wild value would squash the rest of its column.
    clipped = np.clip(X, *np.quantile(X, [0.01, 0.99], axis=0, method="nearest"))
    # A constant column's deviation may be a rounding error, so constancy is told by the range.
    deviations = np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), X.std(axis=0))
    varies = np.ptp(X, axis=0) > 0
    spreads = deviations[varies]
    if varies.any() and spreads.max() <= SAME_UNIT_FACTOR * spreads.min():
        return np.full(X.shape[1], np.sqrt(np.mean(spreads**2)))
    return np.where(varies, deviations, 1.0)


def _weighted_sum(svms: list[CostSensitiveSVC], weights: NDArray, X: NDArray) -> NDArray:
    return np.sum([w * svm.decision_function(X) for w, svm in zip(weights, svms, strict=True)], 0)


def _on_average(limit: float, negatives: int) -> Limits:
    """What to allow in a sample, for the rate on new rows to average `limit`.

    A threshold just above all but k of n scores lets through (k + 1) / (n + 1) of new ones.
    """
    errors = np.clip(round(limit * (negatives + 1)) - 1, 0, negatives - 1)
    return Limits(float(errors + 0.5) / negatives)


def _threshold(scores: NDArray, is_positive: NDArray, limits: Limits) -> float:
    """The lowest that the limit allows, or a higher one if that loses no positives.

    Raising a threshold removes false positives and adds none, so a guarantee still holds.
    """
    allowed = fit_band(scores, is_positive, limits).upper
    rising = np.sort(scores[is_positive])
    highest_negative = scores[~is_positive].max()
    if len(rising) < TAIL_ROWS:
        return allowed
    if highest_negative + FLAT < rising[0]:
        return max(allowed, float(highest_negative + rising[0]) / 2)
    clearance = max(rising[TAIL_ROWS - 1] - rising[0], MIN_CLEARANCE)
    return max(allowed, float(rising[0] - clearance))
