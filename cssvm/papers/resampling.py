"""Example costs for a classifier that knows nothing of them.

Drawing row i with probability cost_i / sum(cost) gives a sample whose error rate is, in
expectation, the original's mean cost over a constant. So whatever makes few errors there loses
little money here (Brefeld, Geibel and Wysotzki, 2003, section 4).
"""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from cssvm.svm.binary import SignClassifier, two_classes
from cssvm.validation import check_both_classes_cost, check_parameters, checked_costs, positive


class CostResamplingClassifier(SignClassifier, MetaEstimatorMixin, BaseEstimator):
    """Any two-class classifier, fitted to rows drawn in proportion to their costs.

    The draw happens in `fit`, so cross-validation around this estimator never scores a row on a
    copy of itself. A search inside `estimator` would: put the search outside.

    There is no ``predict_proba``, since the draw tilts the odds by each row's ratio of costs.
    `CostCalibrator` turns the decision values into probabilities.

    Unlike in scikit-learn, a weight of 2 equals a repeated row only in expectation.

    Parameters
    ----------
    estimator : classifier
        It is cloned, gets rows in the form they came in (a DataFrame stays one) and gets no costs.
    draws_per_row : float, default=1.0
        Each resample has ``floor(n_samples * draws_per_row)`` rows, drawn with replacement.
    n_resamples : int, default=1
        How many clones to fit, each to its own resample.
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the clones' ``decision_function``, or failing that the difference of their
        two probabilities. "hard" averages their ``predict`` as -1 or 1, as does "soft" when they
        offer nothing else.
    random_state : int, RandomState or None, default=0
        Draws the rows. The estimator keeps its own seed.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    estimators_ : list of fitted classifiers
    estimators_samples_ : list of ndarray of shape (n_draws,)
        The indices of the rows that each was fitted to.

    Examples
    --------
    Nearest neighbours take no weights, yet the dearer of two examples at 1 wins:

    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = [[-1], [1], [1], [3]], ["no", "no", "yes", "yes"]
    >>> model = CostResamplingClassifier(KNeighborsClassifier(15), draws_per_row=20)
    >>> model.fit(X, y, sample_weight=[5, 9, 1, 5]).predict([[1]]).tolist()
    ['no']
    >>> model.fit(X, y, sample_weight=[5, 1, 9, 5]).predict([[1]]).tolist()
    ['yes']
    """

    # With metadata routing on, the costs reach `fit` without being asked for, and stop there.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        *,
        draws_per_row: float = 1.0,
        n_resamples: int = 1,
        voting: str = "soft",
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.draws_per_row = draws_per_row
        self.n_resamples = n_resamples
        self.voting = voting
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draw the resamples and fit a clone to each.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame with n_samples rows
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The cost of misclassifying each example, in any unit; equal if not given.
        """
        self._check_parameters()
        # Only the estimator knows what X may hold: text, say, or missing values.
        rows, labels = indexable(X, validate_data(self, y=y))
        validate_data(self, X, labels, skip_check_array=True)
        classes, is_positive = two_classes(labels)
        costs = checked_costs(1.0 if sample_weight is None else sample_weight, len(labels))
        check_both_classes_cost(classes, is_positive, costs)

        samples = self._draw(costs, is_positive)
        self.estimators_ = [
            clone(self.estimator).fit(_take(rows, drawn), labels[drawn]) for drawn in samples
        ]
        self.classes_ = classes
        self.estimators_samples_ = samples
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """The mean of the clones' votes on each row, high for ``classes_[1]``."""
        check_is_fitted(self, "estimators_")
        return np.mean([self._vote(estimator, X) for estimator in self.estimators_], axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        accepted = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = accepted.sparse
        tags.input_tags.allow_nan = accepted.allow_nan
        return tags

    def _draw(self, costs: NDArray, is_positive: NDArray) -> list[NDArray]:
        # Rounding first keeps 100 rows at 0.29 from giving 28 draws.
        draws = math.floor(round(len(costs) * self.draws_per_row, 6))
        shares = costs / costs.max()  # so that their sum cannot overflow
        shares /= shares.sum()
        rng = check_random_state(self.random_state)
        samples = [rng.choice(len(costs), draws, p=shares) for _ in range(self.n_resamples)]
        if any(is_positive[drawn].sum() in (0, draws) for drawn in samples):
            share = min(shares[is_positive].sum(), shares[~is_positive].sum())
            raise ValueError(
                f"A resample of {draws} rows does not hold both classes; the cheaper class has "
                f"{share:.2g} of the total cost. Raise draws_per_row."
            )
        return samples

    def _vote(self, estimator: Any, X: ArrayLike) -> NDArray:
        if self.voting == "soft" and hasattr(estimator, "decision_function"):
            return estimator.decision_function(X)
        if self.voting == "soft" and hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(X)
            return probabilities[:, 1] - probabilities[:, 0]
        return np.where(estimator.predict(X) == self.classes_[1], 1.0, -1.0)

    def _check_parameters(self) -> None:
        rules = {
            "estimator": (hasattr(self.estimator, "fit"), "a scikit-learn classifier"),
            "draws_per_row": (positive(self.draws_per_row), "a positive number"),
            "n_resamples": (positive(self.n_resamples, Integral), "a positive integer"),
            "voting": (self.voting in ("soft", "hard"), "'soft' or 'hard'"),
        }
        check_parameters(self, rules)
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError("A precomputed kernel cannot be resampled by rows; pass the features.")


def _take(X: Any, rows: NDArray) -> Any:
    if hasattr(X, "iloc"):
        # Repeated index labels would break any step that joins columns.
        return X.iloc[rows].reset_index(drop=True)
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X[rows] if issparse(X) or hasattr(X, "columns") else np.asarray(X)[rows]
