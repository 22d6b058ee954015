"""How costs become the weights of a fit.

    exact:     own_cost
    tempered:  share ** power,  where share = max(own_cost / (sum of estimated stakes), 0.01)

Tempering keeps a few large or lopsided stakes from outweighing all other rows.
"""

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned.table import LabelledTable

# An example that costs nothing is still informative.
MIN_SHARE = 0.01
USUAL_POWER = 0.5
# The standard deviation of ln(share) within a class, up to which the usual power holds.
MAX_SPREAD = 0.7


def fit_weights(table: LabelledTable, stakes: NDArray, weighting: str) -> NDArray:
    """The weights of the fit, times each row's count and scaled to mean 1."""
    weights = table.own_costs * table.counts
    if weighting == "tempered":
        weights = _tempered(table, stakes)
    # Mean 1 gives C the same meaning in any currency. Rounding to float32 gives the very same fit.
    scaled = np.maximum(weights / weights.mean(), np.finfo(np.float32).tiny)
    return (scaled * (weights > 0)).astype(np.float32)


def log_weight_ratios(table: LabelledTable, stakes: NDArray, weighting: str) -> NDArray:
    """For each row, ln(its weight if it were positive / its weight if it were negative)."""
    # A row's own cost must not enter alone, since which of the two it is gives its label away.
    gain, loss = np.where(table.quoted[:, None], table.stakes(), stakes).T
    power = tempering_power(table, stakes) if weighting == "tempered" else 1
    return power * np.log(_shares(gain, stakes) / _shares(loss, stakes))


def tempering_power(table: LabelledTable, stakes: NDArray) -> float:
    """A half, or less if the shares differ widely within a class.

    Where one class has next to no weight, the score saturates and no calibration can recover the
    odds. So the wider the spread, the nearer the weights come to being equal.
    """
    logs = np.log(_shares(table.own_costs, stakes))
    classes = (table.positive, ~table.positive)
    variance = max(_variance(logs[rows], table.counts[rows]) for rows in classes)
    return USUAL_POWER / max(variance / MAX_SPREAD**2, 1)


def _tempered(table: LabelledTable, stakes: NDArray) -> NDArray:
    """As far as the power falls, the two classes come to weigh the same.

    With one class far heavier, the best 1-norm score is often a constant.
    """
    power = tempering_power(table, stakes)
    weights = _shares(table.own_costs, stakes) ** power * table.counts
    classes = table.positive.astype(int)
    totals = np.bincount(classes, weights)
    return weights / totals[classes] ** (1 - power / USUAL_POWER)


def _shares(costs: NDArray, stakes: NDArray) -> NDArray:
    return np.maximum(costs / stakes.sum(axis=1), MIN_SHARE)


def _variance(values: NDArray, counts: NDArray) -> float:
    mean = np.average(values, weights=counts)
    return float(np.average((values - mean) ** 2, weights=counts))
