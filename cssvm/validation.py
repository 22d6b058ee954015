"""Checks on the labels and costs that users pass in."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets


def two_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The two sorted labels, and a mask of the rows that have the second."""
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y has {len(classes)} classes."
        )
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    return classes, y == classes[1]


def checked_costs(sample_weight: ArrayLike, rows: int) -> NDArray:
    """One finite cost of zero or more for each row. A single number stands for all rows."""
    costs = np.asarray(sample_weight, dtype=np.float64)
    if costs.ndim == 0:
        costs = np.full(rows, costs)
    if costs.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {costs.shape} but there are {rows} rows; "
            "pass one cost per example."
        )
    wrong = np.flatnonzero(~(np.isfinite(costs) & (costs >= 0)))
    if len(wrong):
        raise ValueError(
            f"sample_weight is {costs[wrong[0]]} at row {wrong[0]}; "
            "every cost must be finite and zero or more."
        )
    return costs
