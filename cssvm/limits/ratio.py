"""Choosing among rules for a limit on the error among decided cases.

Unlike a class's error rate, this one need not rise as a rule decides more.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cssvm.limits.bounds import FEWEST_DECIDED, Limits, Unreachable
from cssvm.limits.tally import Rate, error_rates

NAME = "error_among_decided"
FEWEST_ROWS = 30

Rule = TypeVar("Rule")
# What a rule answers for some rows, and which of those rows are positive.
Answering = tuple[Callable[[Rule], np.ndarray], np.ndarray]


def loosest(
    rules: Sequence[Rule], limits: Limits, sample: Answering[Rule], pilot: Answering[Rule] | None
) -> Rule:
    """Of rules in order from strict to loose, the last that meets the limit."""
    limits.check_enough(NAME, len(sample[1]))
    if limits.confidence is None:
        found = _last_met(rules, limits, sample)
    elif pilot is None:
        raise ValueError(f"A guarantee on {NAME} needs a pilot: other rows to plan its tests on.")
    else:
        found = _last_passed(rules, limits, sample, pilot)
    if found is None:
        raise Unreachable.under(limits)
    return found


def _last_met(rules: Sequence[Rule], limits: Limits, sample: Answering[Rule]) -> Rule | None:
    # A few decisions may be right by luck, so there must be many, and enough to allow one error.
    most = _rate(rules[-1], sample).among
    fewest = min(max(FEWEST_ROWS, FEWEST_DECIDED * most, 1 / limits.given[NAME]), most / 2)
    for rule in reversed(rules):
        if (rate := _rate(rule, sample)).among >= fewest and limits.met(NAME, rate):
            return rule
    return None


def _last_passed(
    rules: Sequence[Rule], limits: Limits, sample: Answering[Rule], pilot: Answering[Rule]
) -> Rule | None:
    """Tests in a fixed order need no correction for their number, if one failure ends them.

    So they start with the rule that the pilot gives the best chance to pass.
    """
    scale, found = len(sample[1]) / len(pilot[1]), None
    foreseen = [Rate(*np.multiply(_rate(rule, pilot), scale)) for rule in rules]
    for rule in rules[int(np.argmin([rate.tail(limits.given[NAME]) for rate in foreseen])) :]:
        if not limits.met(NAME, _rate(rule, sample)):
            break
        found = rule
    return found


def _rate(rule: Rule, rows: Answering[Rule]) -> Rate:
    answer, positive = rows
    return error_rates(answer(rule), positive)[NAME]
