"""Costs that differ between examples, and the decision that is cheapest in expectation.

Each example has four costs, with gains negative, in this order:

    true positive, false positive, false negative, true negative

Only two differences matter for a decision: what a wrong answer costs over the right one if the
example is positive, and if it is negative. Every function here takes either form.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# An exact tie must stay one when its two sides were rounded differently.
TIE = 1e-12


def reduce_costs(costs: ArrayLike) -> NDArray:
    """Reduce four costs an example to the two costs of being wrong.

    Parameters
    ----------
    costs : array-like of shape (n, 4) or (n, 2)

    Returns
    -------
    ndarray of shape (n, 2)
        The extra cost of a false negative, and of a false positive.

    Examples
    --------
    >>> reduce_costs([[-100, 1000, 5, 5]]).tolist()
    [[105.0, 995.0]]
    """
    four = four_costs(costs)
    return np.column_stack([four[:, 2] - four[:, 0], four[:, 1] - four[:, 3]])


def example_costs(positive: ArrayLike, costs: ArrayLike) -> NDArray:
    """Each example's own cost of being misclassified: the ``sample_weight`` to fit and score with.

    Parameters
    ----------
    positive : array-like of bool, of shape (n,)
    costs : array-like of shape (n, 4) or (n, 2)

    Examples
    --------
    >>> example_costs([True, False], [[100, 1000], [30, 500]]).tolist()
    [100.0, 500.0]
    """
    reduced = reduce_costs(costs)
    mask = np.asarray(positive)
    if mask.shape != (len(reduced),) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"positive must hold True or False for each of the {len(reduced)} rows of costs; "
            "pass y == positive_label."
        )
    return np.where(mask, reduced[:, 0], reduced[:, 1])


def expected_costs(probability: ArrayLike, costs: ArrayLike) -> NDArray:
    """The expected cost of each answer, in the unit of `costs`.

    Parameters
    ----------
    probability : array-like of shape (n,)
        The probability of the positive class.
    costs : array-like of shape (n, 4) or (n, 2), or one row for all examples

    Returns
    -------
    ndarray of shape (n, 2)
        For answering negative, and for answering positive: the order of ``classes_``.

    Examples
    --------
    >>> expected_costs([0.8], [[-100, 1000, 0, 0]]).round(6).tolist()
    [[0.0, 120.0]]
    """
    four = four_costs(costs)
    p = np.asarray(probability, dtype=np.float64)
    if p.ndim != 1 or len(four) not in (1, len(p)):
        raise ValueError(
            f"probability has shape {p.shape} but costs has {len(four)} rows; "
            "pass one probability of the positive class per example."
        )
    q = 1.0 - p
    is_valid = np.minimum(p, q) >= 0.0
    if np.count_nonzero(is_valid) < len(p):
        row = is_valid.argmin()
        raise ValueError(f"probability is {p[row]} at row {row}; it must be from 0 to 1.")
    negative = p * four[:, 2] + q * four[:, 3]
    positive = p * four[:, 0] + q * four[:, 1]
    tied = abs(positive - negative) <= TIE * abs(four).max(axis=1)
    return np.array([negative, np.where(tied, negative, positive)]).T


def bayes_decision(probability: ArrayLike, costs: ArrayLike) -> NDArray:
    """True where answering positive is cheapest in expectation, or ties.

    The arguments are those of `expected_costs`.

    Examples
    --------
    >>> bayes_decision([0.8, 0.95], [[100, 1000]]).tolist()
    [False, True]
    """
    negative, positive = expected_costs(probability, costs).T
    return positive <= negative


def four_costs(costs: ArrayLike) -> NDArray:
    """Either form as four checked columns."""
    table = np.array(costs, np.float64, copy=None, ndmin=2)
    if table.ndim != 2 or table.shape[1] not in (2, 4):
        raise ValueError(f"costs has shape {table.shape}; pass two or four columns.")
    if table.shape[1] == 2:
        zeros = np.zeros(len(table))
        table = np.column_stack([zeros, table[:, 1], table[:, 0], zeros])
    finite = np.isfinite(table)
    if np.count_nonzero(finite) < finite.size:
        raise ValueError(f"The costs at row {finite.all(axis=1).argmin()} are not finite.")
    wrong = (table[:, 2] < table[:, 0]) | (table[:, 1] < table[:, 3])
    if np.count_nonzero(wrong):
        raise ValueError(
            f"The costs at row {wrong.argmax()} make a wrong answer cheaper than the right one."
        )
    return table
