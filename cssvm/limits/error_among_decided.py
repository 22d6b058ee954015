"""Choosing among rules for a limit on the error among decided cases.

Unlike a class's error rate, this one need not rise as a rule decides more.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np

from cssvm.limits.bounds import MIN_DECIDED, Limits, Unreachable
from cssvm.limits.rates import Rate, error_rates

NAME = "error_among_decided"
MIN_ROWS = 30
ROW_MULTIPLES = (2, 3, 5, 10, 20, 50)

Rule = TypeVar("Rule")
# What a rule answers for some rows, and which of those rows are positive.
LabelledDecider = tuple[Callable[[Rule], np.ndarray], np.ndarray]


def loosest_rule(
    rules: Sequence[Rule],
    limits: Limits,
    sample: LabelledDecider[Rule],
    pilot: LabelledDecider[Rule] | None,
) -> Rule:
    """Of rules in order from strict to loose, the last that meets the limit."""
    limits.check_enough(NAME, len(sample[1]))
    if limits.confidence is None:
        return _last_met(rules, limits, sample)
    if pilot is None:
        raise ValueError(f"A guarantee on {NAME} needs a pilot: other rows to plan its tests on.")
    return _last_passed(rules, limits, sample, pilot)


def _last_met(rules: Sequence[Rule], limits: Limits, sample: LabelledDecider[Rule]) -> Rule:
    # A few decisions may be right by luck, so there must be many, and enough to allow one error.
    decidable = _rate(rules[-1], sample).among
    wanted = max(MIN_ROWS, MIN_DECIDED * decidable, 1 / limits.given[NAME])
    min_decided = min(wanted, decidable / 2)
    for rule in reversed(rules):
        rate = _rate(rule, sample)
        if rate.among >= min_decided and limits.met(NAME, rate):
            return rule
    raise Unreachable(limits)


def _last_passed(
    rules: Sequence[Rule],
    limits: Limits,
    sample: LabelledDecider[Rule],
    pilot: LabelledDecider[Rule],
) -> Rule:
    """Test ever looser rules, and stop at the first failure (fixed-sequence testing).

    Such tests need no correction for their number. They start with the rule that is likeliest to
    pass, judging by the pilot rows.
    """
    seen = [_rate(rule, pilot) for rule in rules]
    expected = np.array(seen) * len(sample[1]) / len(pilot[1])
    start = int(np.argmin([Rate(*rate).tail(limits.given[NAME]) for rate in expected]))
    passed = list(takewhile(lambda rule: limits.met(NAME, _rate(rule, sample)), rules[start:]))
    if passed:
        return passed[-1]
    # Estimate the rows needed as twice those at which the expected rate would just pass.
    enough = (
        times for times in ROW_MULTIPLES if limits.met(NAME, Rate(*expected[start] * times / 2))
    )
    raise Unreachable(limits, next(enough, None) if seen[start].among >= MIN_ROWS else None)


def _rate(rule: Rule, rows: LabelledDecider[Rule]) -> Rate:
    answer, positive = rows
    return error_rates(answer(rule), positive)[NAME]
