"""Checks on the labels, costs and parameters that users pass in."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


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


def check_both_classes_cost(classes: NDArray, is_positive: NDArray, costs: NDArray) -> None:
    for label, members in zip(classes.tolist(), (~is_positive, is_positive), strict=True):
        if not costs[members].any():
            raise ValueError(
                f"Every sample_weight of class {label!r} is zero; "
                "both classes need an example with a positive cost."
            )


def check_parameters(estimator: object, rules: dict[str, tuple[bool, str]]) -> None:
    """`rules` says of each parameter whether it is valid, and what it has to be."""
    for name, (holds, wanted) in rules.items():
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(estimator, name)!r}.")


def positive(value: Any, kind: Any = Real) -> bool:
    return isinstance(value, kind) and 0 < value < np.inf


def is_share(value: Any) -> bool:
    return positive(value) and value < 1


def jobs_rule(n_jobs: object) -> tuple[bool, str]:
    is_count = isinstance(n_jobs, Integral) and n_jobs != 0
    return n_jobs is None or is_count, "an integer other than 0"
