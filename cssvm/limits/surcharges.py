"""The least cost under limits on the classes' error rates.

A limit counts heads, so its Lagrange multiplier is one surcharge on every error of that kind. An
example's critical surcharge is the largest at which it still gets the answer at issue, and the
limit is a threshold on those.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm.limits.bands import exceeded_by
from cssvm.limits.bounds import Limits
from cssvm.limits.rates import NEGATIVE, POSITIVE, REFER, error_rates
from cssvm.limits.rules import Cases, DecisionRule

# The limit on each answer's errors, in the order NEGATIVE, POSITIVE.
NAMES = ("false_negative_rate", "false_positive_rate")
# Two surcharges may chase each other in ever smaller steps, or for ever.
LEAST_STEP = 1.005
MOST_IN_STAKES = 1e6
# How far inside the limits the pairs for a guarantee are planned, in standard errors.
SLACKS = np.linspace(6, -2, 33)


def surcharged(
    free: DecisionRule, cases: Cases, positive: NDArray, limits: Limits
) -> DecisionRule | None:
    """The rule with the least surcharges that meet the limits on these cases, if any do."""
    counts = _counts(positive)
    most = {name: limits.most_errors(name, counts[name]) for name in limits.given}
    return _least(free, cases, positive, most)


def guaranteed_pair(
    free: DecisionRule,
    cases: Cases,
    positive: NDArray,
    limits: Limits,
    pilot: tuple[Cases, NDArray],
) -> DecisionRule | None:
    """Two surcharges under a guarantee.

    Each moves the other's errors, so no order statistic gives them. Pairs are planned on the pilot
    and tested in a fixed order, from safe to cheap, until one fails.
    """
    counts, found = _counts(positive), None
    for name, count in counts.items():
        limits.check_enough(name, count)
    for rule in _planned(free, pilot, limits, counts):
        if not limits.all_met(error_rates(rule.decide(cases), positive)):
            break
        found = rule
    return found


def _planned(
    free: DecisionRule, pilot: tuple[Cases, NDArray], limits: Limits, tested_on: dict[str, int]
) -> Iterator[DecisionRule]:
    counts = _counts(pilot[1])
    for name, count in counts.items():
        replace(limits, confidence=None).check_enough(name, count)

    def most_errors(name: str, limit: float, slack: float) -> int:
        rate = limit - slack * math.sqrt(limit * (1 - limit) / tested_on[name])
        return int(np.clip(rate * counts[name], 0, counts[name] - 1))

    for slack in SLACKS:
        most = {name: most_errors(name, limit, slack) for name, limit in limits.given.items()}
        if rule := _least(free, *pilot, most):
            yield rule


def _least(
    free: DecisionRule, cases: Cases, positive: NDArray, most: dict[str, int]
) -> DecisionRule | None:
    """Raising one surcharge only ever calls for more of the other, so both rise from zero."""
    expected = cases.expected_costs(free.referral)
    stake = float(np.abs(expected[:, NEGATIVE] - expected[:, POSITIVE]).mean()) or 1.0
    # For each answer, the rows on which it would be an error.
    at_risk = [(expected[rows], cases.chances[rows]) for rows in (positive, ~positive)]

    def needed(answer: int, on_other: float) -> float:
        if NAMES[answer] not in most:
            return 0.0
        (costs, chances), other = at_risk[answer], 1 - answer
        instead = costs[:, other] + on_other * chances[:, other]
        if free.referral:
            instead = np.minimum(instead, costs[:, REFER])
        critical = (instead - costs[:, answer]) / chances[:, answer]
        return max(exceeded_by(critical, most[NAMES[answer]], stake), 0.0)

    on_negative = 0.0
    while True:
        on_positive = needed(POSITIVE, on_negative)
        if (wanted := needed(NEGATIVE, on_positive)) <= on_negative:
            return replace(free, surcharges=(on_negative, on_positive))
        if on_negative > MOST_IN_STAKES * stake:
            return None
        on_negative = max(wanted, LEAST_STEP * on_negative)


def _counts(positive: NDArray) -> dict[str, int]:
    return dict(zip(NAMES, (int(positive.sum()), int((~positive).sum())), strict=True))
