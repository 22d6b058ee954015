"""Counting the errors that limits are set on."""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use, and deciding uses none
from numpy.typing import ArrayLike, NDArray

NEGATIVE = 0
POSITIVE = 1
REFER = 2
# By action, how favourable it is.
FAVOUR = np.array([0, 2, 1])


class Rate(NamedTuple):
    errors: float
    among: float

    def tail(self, limit: float) -> float:
        """The chance of no more errors than these, if the true rate were `limit`."""
        right = self.among - self.errors
        return float(scipy.special.betainc(right, self.errors + 1, 1 - limit)) if right > 0 else 1.0

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The Clopper-Pearson interval of the true rate."""
        if not self.among:
            return 0.0, 1.0
        errors = int(self.errors)
        right = int(self.among) - errors
        tail = (1 - confidence) / 2
        # Quantiles of the beta distribution. `scipy.stats` would take a second to load.
        low = scipy.special.betaincinv(errors, right + 1, tail) if errors else 0
        high = scipy.special.betaincinv(errors + 1, right, 1 - tail) if right else 1
        return float(low), float(high)


def error_rates(actions: ArrayLike, positive: ArrayLike) -> dict[str, Rate]:
    """The three rates that `Limits` names. A referral is no error.

    Examples
    --------
    >>> error_rates([POSITIVE, REFER, NEGATIVE], [False, False, False])["false_positive_rate"]
    Rate(errors=1, among=3)
    """
    answers = np.asarray(actions)
    members = as_mask(positive, len(answers))
    passed = int(np.count_nonzero((answers == POSITIVE) & ~members))
    missed = int(np.count_nonzero((answers == NEGATIVE) & members))
    decided = int(np.count_nonzero(answers != REFER))
    positives = int(np.count_nonzero(members))
    return {
        "false_positive_rate": Rate(passed, len(members) - positives),
        "false_negative_rate": Rate(missed, positives),
        "error_among_decided": Rate(passed + missed, decided),
    }


def stricter(actions: NDArray, others: NDArray) -> NDArray:
    """For each case, the stricter of two actions. NEGATIVE is the strictest, and then REFER.

    Examples
    --------
    >>> stricter(np.array([POSITIVE, NEGATIVE]), np.array([REFER, REFER])).tolist()
    [2, 0]
    """
    return np.where(FAVOUR[others] < FAVOUR[actions], others, actions)


def as_mask(positive: ArrayLike, rows: int) -> NDArray:
    mask = np.asarray(positive)
    if mask.shape != (rows,) or not (mask.dtype == bool or np.isin(mask, (0, 1)).all()):
        raise ValueError(
            f"positive must hold True or False for each of the {rows} rows; "
            "pass y == positive_label."
        )
    return mask.astype(bool, copy=False)
