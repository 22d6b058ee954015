"""Finding the examples that a decision rule only just answers positive."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.costs import reduce_costs
from cssvm.limits.rates import POSITIVE
from cssvm.limits.rules import MIN_CHANCE, Cases, DecisionRule

# The share of the positive answers that count as only just given, and the fewest rows for that.
MARGINAL_SHARE = 0.1
MIN_MARGINAL_ROWS = 20


def only_just_positive(rule: DecisionRule, cases: Cases, counts: NDArray) -> NDArray:
    """The indices of the cases that are answered positive by the least margin.

    `counts` are the examples that each case stands for.
    """
    passed = rule.decide(cases) == POSITIVE
    margins = cases.checked_scores if rule.by_sign else _log_odds_to_spare(rule, cases)
    # If too few passed, those who came nearest fill up.
    order = np.lexsort((np.where(passed, margins, -margins), ~passed))
    wanted = MARGINAL_SHARE * counts @ passed
    enough = np.searchsorted(counts[order].cumsum(), wanted)
    return order[: max(enough, MIN_MARGINAL_ROWS)]


def _log_odds_to_spare(rule: DecisionRule, cases: Cases) -> NDArray:
    """How far each case's log odds may fall before its costs or a cut-off bar a positive answer."""
    log_odds = _logit(cases.probability)
    gain, loss = (reduce_costs(cases.costs) + rule.surcharges).T + np.finfo(float).tiny
    needed = np.log(loss) - np.log(gain)
    if rule.band:
        needed = np.maximum(np.minimum(needed, _logit(rule.band.lower)), _logit(rule.band.upper))
    if rule.approve_from is not None:
        needed = np.minimum(needed, _logit(rule.approve_from))
    return log_odds - needed


def _logit(probability: ArrayLike) -> NDArray:
    inside = np.clip(probability, MIN_CHANCE, 1 - MIN_CHANCE)
    return np.log(inside) - np.log1p(-inside)
