"""The least cost under limits on the classes' error rates.

A limit caps a number of errors, whatever each costs. So its Lagrange multiplier is one sum, the
surcharge, that is added to the cost of every error of that kind. For the answer "positive":

    critical surcharge = (cost of the best other action - cost of positive) / P(negative)

An example is answered positive while the surcharge is below its critical one. The limit is
therefore a threshold on the critical surcharges.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cssvm.limits.bands import MAX_SCORE, threshold_exceeded_by
from cssvm.limits.bounds import Limits
from cssvm.limits.rates import NEGATIVE, POSITIVE, REFER, error_rates
from cssvm.limits.rules import Cases, DecisionRule

# The limit on each answer's errors, in the order NEGATIVE, POSITIVE.
NAMES = ("false_negative_rate", "false_positive_rate")
# Raising one surcharge may call for raising the other, without end. These two bound that loop.
MIN_STEP = 1.005
MAX_SURCHARGE_IN_STAKES = 1e6
# How far inside the limits the pairs for a guarantee are planned, in standard errors.
SLACKS = np.linspace(6, -2, 33)


def fit_surcharges(
    unconstrained: DecisionRule, cases: Cases, positive: NDArray, limits: Limits
) -> DecisionRule | None:
    """The rule with the least surcharges that meet the limits on these cases, if any do."""
    counts = _counts(positive)
    allowed_errors = {name: limits.most_errors(name, counts[name]) for name in limits.given}
    return _smallest_surcharges(unconstrained, cases, positive, allowed_errors)


def fit_guaranteed_surcharges(
    unconstrained: DecisionRule,
    cases: Cases,
    positive: NDArray,
    limits: Limits,
    pilot: tuple[Cases, NDArray],
) -> DecisionRule | None:
    """Two surcharges under a guarantee.

    Each surcharge changes the errors of both kinds, so no single order statistic gives them.
    Instead, pairs are planned on the pilot rows, from the safest to the cheapest. They are tested
    in that order, and the last to pass before the first failure is used.
    """
    counts = _counts(positive)
    found = None
    for name, count in counts.items():
        limits.check_enough(name, count)
    for rule in _planned_rules(unconstrained, pilot, limits, counts):
        if not limits.all_met(error_rates(rule.decide(cases), positive)):
            break
        found = rule
    return found


def _planned_rules(
    unconstrained: DecisionRule,
    pilot: tuple[Cases, NDArray],
    limits: Limits,
    tested_on: dict[str, int],
) -> Iterator[DecisionRule]:
    counts = _counts(pilot[1])
    for name, count in counts.items():
        replace(limits, confidence=None).check_enough(name, count)

    def most_errors(name: str, limit: float, slack: float) -> int:
        rate = limit - slack * math.sqrt(limit * (1 - limit) / tested_on[name])
        return int(np.clip(rate * counts[name], 0, counts[name] - 1))

    for slack in SLACKS:
        allowed_errors = {
            name: most_errors(name, limit, slack) for name, limit in limits.given.items()
        }
        if rule := _smallest_surcharges(unconstrained, *pilot, allowed_errors):
            yield rule


def _smallest_surcharges(
    unconstrained: DecisionRule, cases: Cases, positive: NDArray, allowed_errors: dict[str, int]
) -> DecisionRule | None:
    """The rule with the least surcharges that allow no more errors, or None if there is none.

    Raising one surcharge only ever calls for more of the other, so both rise from zero.
    """
    expected = cases.expected_costs(unconstrained.referral)
    stake = float(np.abs(expected[:, NEGATIVE] - expected[:, POSITIVE]).mean()) or 1.0
    # For each answer, the rows on which it would be an error.
    at_risk = [(expected[rows], cases.chances[rows]) for rows in (positive, ~positive)]
    # And those of them that the ceiling settles: as an error, and as none.
    ceiling = cases.checked_ceiling
    settled = [ceiling[positive] == NEGATIVE, ceiling[~positive] != POSITIVE]
    if settled[NEGATIVE].sum() > allowed_errors.get(NAMES[NEGATIVE], np.inf):
        return None

    def needed(answer: int, on_other: float) -> float:
        """The least surcharge on `answer` that meets its limit, given the other's surcharge."""
        if NAMES[answer] not in allowed_errors:
            return 0.0
        costs, chances = at_risk[answer]
        other = 1 - answer
        instead = costs[:, other] + on_other * chances[:, other]
        if unconstrained.referral:
            instead = np.minimum(instead, costs[:, REFER])
        critical = (instead - costs[:, answer]) / chances[:, answer]
        critical[settled[answer]] = MAX_SCORE if answer == NEGATIVE else -MAX_SCORE
        return max(threshold_exceeded_by(critical, allowed_errors[NAMES[answer]], stake), 0.0)

    on_negative = 0.0
    while True:
        on_positive = needed(POSITIVE, on_negative)
        wanted = needed(NEGATIVE, on_positive)
        if wanted <= on_negative:
            return replace(unconstrained, surcharges=(on_negative, on_positive))
        if on_negative > MAX_SURCHARGE_IN_STAKES * stake:
            return None
        on_negative = max(wanted, MIN_STEP * on_negative)


def _counts(positive: NDArray) -> dict[str, int]:
    return dict(zip(NAMES, (int(positive.sum()), int((~positive).sum())), strict=True))
