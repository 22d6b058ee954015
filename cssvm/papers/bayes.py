"""The classifier of least risk, for when the distributions are known.

It answers positive where

    cost of a false negative (x) * density(x | positive) * prior(positive)
        >= cost of a false positive (x) * density(x | negative) * prior(negative)

(Brefeld, Geibel and Wysotzki, 2003, proposition 1). Both sides are kept as logarithms.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array

from cssvm.costs import TIE, reduce_costs
from cssvm.svm.binary import SignClassifier

Function = Callable[[NDArray], ArrayLike]


class BayesClassifier(SignClassifier, BaseEstimator):
    """The best possible decisions for known densities and costs: a yardstick for learned ones.

    It needs no fitting.

    Parameters
    ----------
    log_densities : pair of callables
        For the negative class and the positive one. Each maps X, of shape (n, n_features), to n
        logarithms of the density, as SciPy's ``logpdf`` does. -inf stands for a density of 0.
    costs : callable or array-like, default=(1, 1)
        Maps X to costs of shape (n, 4) or (n, 2), in the order of `reduce_costs`. One row of
        constants gives class costs.
    priors : pair of float, default=(0.5, 0.5)
        For the negative class and the positive one. They sum to 1.
    classes : pair of labels, default=(-1, 1)
        The negative label and the positive one, ascending as in every scikit-learn classifier.

    Examples
    --------
    At 0.5 the positive class is likelier, but not by enough if a false positive costs 5:

    >>> from scipy.stats import norm
    >>> bayes = BayesClassifier([norm(-1).logpdf, norm(1).logpdf], costs=[1, 5])
    >>> bayes.predict_proba([[0.5]]).round(2).tolist()
    [[0.27, 0.73]]
    >>> bayes.predict([[0.5], [1], [-1000]]).tolist()
    [-1, 1, -1]
    """

    def __init__(
        self,
        log_densities: Sequence[Function],
        costs: Function | ArrayLike = (1.0, 1.0),
        priors: Sequence[float] = (0.5, 0.5),
        classes: Sequence[Any] = (-1, 1),
    ) -> None:
        self.log_densities = log_densities
        self.costs = costs
        self.priors = priors
        self.classes = classes

    @property
    def classes_(self) -> NDArray:
        if len(self.classes) != 2 or not self.classes[0] < self.classes[1]:
            raise ValueError(f"classes must be two labels, ascending, not {self.classes!r}.")
        return np.asarray(self.classes)

    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Do nothing, so that it can stand beside learned classifiers in cross-validation."""
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Each row's `optimal_score`, from -1 to 1. It is 0 where neither class has any density."""
        rows = check_array(X, dtype=np.float64)
        stakes = reduce_costs(self.costs(rows) if callable(self.costs) else self.costs)
        if len(stakes) not in (1, len(rows)):
            raise ValueError(f"costs gave {len(stakes)} rows but X has {len(rows)}.")
        negative, positive = self._log_joint(rows)
        with np.errstate(divide="ignore"):
            if_negative, if_positive = np.log(stakes).T
        lead = _log_ratio(positive + if_negative, negative + if_positive, neither=0.0)
        return np.where(np.abs(lead) <= TIE, 0.0, np.tanh(lead / 2))

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """The true probability of each class, or the priors where neither has any density.

        Costs play no part, so `predict` is not always the likelier class.
        """
        negative, positive = self._log_joint(check_array(X, dtype=np.float64))
        log_odds = _log_ratio(positive, negative, neither=np.log(self.priors[1] / self.priors[0]))
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _log_joint(self, X: NDArray) -> list[NDArray]:
        priors = np.asarray(self.priors, dtype=np.float64)
        if priors.shape != (2,) or not ((priors > 0).all() and np.isclose(priors.sum(), 1)):
            raise ValueError(
                f"priors must be two positive numbers that sum to 1, not {self.priors!r}."
            )
        if callable(self.log_densities) or list(map(callable, self.log_densities)) != [True, True]:
            raise ValueError("log_densities must be two functions, such as SciPy's logpdf.")
        logs = [np.ravel(log_density(X)).astype(np.float64) for log_density in self.log_densities]
        for values in logs:
            if len(values) != len(X) or not (values < np.inf).all():
                raise ValueError(
                    f"A log density gave {len(values)} values for {len(X)} rows; "
                    "each row needs one, which is finite or -inf."
                )
        return [values + np.log(prior) for values, prior in zip(logs, priors, strict=True)]


def _log_ratio(top: NDArray, bottom: NDArray, neither: float) -> NDArray:
    """The difference of two logarithms, and `neither` for 0 / 0."""
    defined = np.maximum(top, bottom) > -np.inf
    return np.subtract(top, bottom, out=np.full(len(top), neither), where=defined)
