"""What example costs imply for scores and for risk (Brefeld, Geibel and Wysotzki, 2003).

With p the probability of the positive class, a the extra cost of a false negative and b that of a
false positive, the expected squared slack  p a (1 - f)^2 + (1 - p) b (1 + f)^2  is least at

    f* = (p a - (1 - p) b) / (p a + (1 - p) b)

whose sign is the Bayes decision. Costs take either form of `cssvm.costs`.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.costs import expected_costs, reduce_costs
from cssvm.validation import positive as is_positive_number


def optimal_score(probability: ArrayLike, costs: ArrayLike) -> NDArray:
    """The decision value f* that a 2-norm SVM aims at (proposition 3).

    Parameters
    ----------
    probability : array-like of shape (n,)
        The probability of the positive class.
    costs : array-like of shape (n, 4) or (n, 2), or one row for all examples

    Returns
    -------
    ndarray of shape (n,)
        From -1 to 1, and 0 where the answers tie, as they do if nothing is at stake.

    Examples
    --------
    >>> optimal_score([0.5, 0.75, 1], [[100, 300]]).tolist()
    [-0.5, 0.0, 1.0]
    """
    if_negative, if_positive = expected_costs(probability, reduce_costs(costs)).T
    total = if_negative + if_positive
    return np.divide(if_negative - if_positive, total, out=np.zeros_like(total), where=total > 0)


def probability_from_score(score: ArrayLike, costs: ArrayLike) -> NDArray:
    """The probability of the positive class at which `optimal_score` gives `score`.

    A fitted SVM only approaches f*, so where there are rows to spare `CostCalibrator` does better.

    Parameters
    ----------
    score : array-like of shape (n,)
        Scores beyond -1 and 1 give 0 and 1.
    costs : array-like of shape (n, 4) or (n, 2), or one row for all examples
        Those that training would have had for each example. Both mistakes must cost something.

    Examples
    --------
    >>> probability_from_score([-0.5, 0, 1.2], [[100, 300]]).tolist()
    [0.5, 0.75, 1.0]
    """
    scores = np.asarray(score, dtype=np.float64)
    stakes = reduce_costs(costs)
    if scores.ndim != 1 or len(stakes) not in (1, len(scores)):
        raise ValueError(
            f"score has shape {scores.shape} but costs has {len(stakes)} rows; "
            "pass one score per example."
        )
    if np.isnan(scores).any():
        raise ValueError(f"score is NaN at row {np.isnan(scores).argmax()}.")
    if not stakes.all():
        raise ValueError(
            f"A mistake costs nothing at row {stakes.all(axis=1).argmin()}, "
            "so the score there says nothing of the probability."
        )
    scores = scores.clip(-1, 1)
    for_positive = (1 + scores) * stakes[:, 1]
    for_negative = (1 - scores) * stakes[:, 0]
    return for_positive / (for_positive + for_negative)


def empirical_risk(positive: ArrayLike, answered_positive: ArrayLike, costs: ArrayLike) -> float:
    """The mean cost of the answers, right ones included. With two costs, it is `mean_cost`.

    Parameters
    ----------
    positive, answered_positive : array-like of bool, of shape (n,)
    costs : array-like of shape (n, 4) or (n, 2), or one row for all examples

    Examples
    --------
    Three loans earn 100 each and one loses 500:

    >>> empirical_risk([True, True, True, False], [True] * 4, [[-100, 500, 0, 0]])
    50.0
    """
    truth = np.asarray(positive)
    answers = np.asarray(answered_positive)
    if truth.ndim != 1 or truth.shape != answers.shape or not len(truth):
        raise ValueError(
            f"positive has shape {truth.shape} and answered_positive {answers.shape}; "
            "pass one of each per example, for one example or more."
        )
    if not (np.isin(truth, (0, 1)).all() and np.isin(answers, (0, 1)).all()):
        raise ValueError(
            "positive and answered_positive must hold True or False; pass y == positive_label."
        )
    # With the outcome certain, an answer's expected cost is what it did cost.
    paid = expected_costs(truth, costs)[np.arange(len(truth)), answers.astype(int)]
    return float(paid.mean())


def risk_bound(
    training_risk: float,
    *,
    n_samples: int,
    vc_dimension: float,
    max_cost: float,
    confidence: float = 0.95,
) -> float:
    """A level that the true risk stays under, with probability `confidence` (proposition 2).

    With n samples, dimension h and costs up to B, it is the training risk plus
    ``B * sqrt((h * (ln(2n / h) + 1) - ln((1 - confidence) / 4)) / n)``. It holds at once for every
    classifier of the family, so also for the one that training picked.

    Parameters
    ----------
    training_risk : float
        The `empirical_risk` on independent training rows.
    n_samples : int
    vc_dimension : float
        Of the family: d + 1 for hyperplanes in d dimensions. For an RBF kernel it is infinite, and
        the bound then exceeds any possible risk.
    max_cost : float
        The largest cost possible, not the largest seen. Where right answers have costs or gains
        too, the distance from the lowest possible cost to the highest.
    confidence : float, default=0.95

    Examples
    --------
    >>> round(risk_bound(0.14, n_samples=10_000, vc_dimension=3, max_cost=2), 3)
    0.256
    """
    rules = {
        "training_risk": (training_risk, math.isfinite(training_risk), "a finite number"),
        "n_samples": (n_samples, n_samples >= 1 and math.isfinite(n_samples), "1 or more"),
        "vc_dimension": (vc_dimension, vc_dimension >= 1, "1 or more"),
        "max_cost": (max_cost, is_positive_number(max_cost), "a positive number"),
        "confidence": (confidence, 0 < confidence < 1, "above 0 and below 1"),
    }
    for name, (value, holds, wanted) in rules.items():
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {value!r}.")
    # Past 2n the formula would fall again, though the family can already label the rows any way.
    h = min(vc_dimension, 2 * n_samples)
    capacity = h * (math.log(2 * n_samples / h) + 1) - math.log((1 - confidence) / 4)
    return float(training_risk + max_cost * math.sqrt(capacity / n_samples))
