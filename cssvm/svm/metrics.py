"""Measuring decisions in money."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.metrics import make_scorer
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from cssvm.validation import checked_costs


def mean_cost(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The cost of the wrong decisions, per example.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    sample_weight : array-like of shape (n,)
        Each example's cost of being misclassified. Required.

    Examples
    --------
    >>> mean_cost([1, 1, 0, 0], [1, 0, 0, 0], sample_weight=[10, 20, 30, 40])
    5.0
    """
    _, wrong, costs = _mistakes(y_true, y_pred, sample_weight)
    return float(costs[wrong].sum() / len(costs))


def savings_score(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The share of cost saved over the better of the two constant decisions.

    1 is perfect, 0 is no better than a constant, and NaN means that a constant costs nothing.
    The arguments are those of `mean_cost`.

    Examples
    --------
    >>> savings_score([1, 1, 0, 0], [1, 0, 0, 0], sample_weight=[30, 10, 30, 40])
    0.75
    """
    labels, wrong, costs = _mistakes(y_true, y_pred, sample_weight)
    first = labels == labels[0]
    baseline = min(costs[first].sum(), costs[~first].sum())
    return 1 - float(costs[wrong].sum()) / float(baseline) if baseline > 0 else float("nan")


def _mistakes(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[NDArray, NDArray, NDArray]:
    if sample_weight is None:
        # Counting mistakes instead would pass unnoticed inside a search.
        raise ValueError(
            "No costs reached this metric; pass them as sample_weight. In cross-validation, first "
            "call sklearn.set_config(enable_metadata_routing=True)."
        )
    labels = column_or_1d(y_true)
    answers = column_or_1d(y_pred)
    check_consistent_length(labels, answers)
    classes = unique_labels(labels, answers)
    if len(classes) not in (1, 2):
        raise ValueError(f"y_true and y_pred hold {len(classes)} labels between them, not two.")
    return labels, np.asarray(labels != answers), checked_costs(sample_weight, len(labels))


def _scorer(metric: Callable[..., float], greater_is_better: bool) -> Any:
    scorer = make_scorer(metric, greater_is_better=greater_is_better)
    with config_context(enable_metadata_routing=True):
        return scorer.set_score_request(sample_weight=True)


cost_scorer = _scorer(mean_cost, greater_is_better=False)
savings_scorer = _scorer(savings_score, greater_is_better=True)
