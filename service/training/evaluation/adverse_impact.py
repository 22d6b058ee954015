"""The adverse impact ratio: a group's approval rate over the most approved group's."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.training.evaluation.intervals import Estimate, difference
from service.training.evaluation.value_groups import is_of_people

FOUR_FIFTHS = 0.8
# Stands in for a rate of 0, which has no logarithm.
TINY = 1e-12


def with_ratios(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add its ratio to each group's `decision_rates`.

    A group of a few rows is left out, since its figures would be those of single applicants.
    """
    groups = [group for group in groups if group["rows"] >= MIN_ROWS_TO_NAME]
    best = max(filter(is_of_people, groups), key=itemgetter("approval_rate"), default=None)
    if not (best and best["approval_rate"]):
        undefined = {"adverse_impact_ratio": None, "ratio_interval": None, "flagged": False}
        return [group | undefined for group in groups]
    return [group | _against(group, best) for group in groups]


def lowest_group(groups: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The group of people with the lowest ratio, if any has one."""
    with_ratio = [group for group in groups if group["adverse_impact_ratio"] is not None]
    return min(
        filter(is_of_people, with_ratio), key=itemgetter("adverse_impact_ratio"), default=None
    )


def _against(group: dict[str, Any], best: dict[str, Any]) -> dict[str, Any]:
    ratio = group["approval_rate"] / best["approval_rate"]
    log_ratio = Estimate(0, 0, 0)
    if group is not best:
        log_ratio = difference(_log_approval_rate(group), _log_approval_rate(best))
    low = math.exp(log_ratio.low) if ratio else 0.0
    return {
        "adverse_impact_ratio": ratio,
        "ratio_interval": [low, math.exp(log_ratio.high)],
        "flagged": round(ratio, 12) < FOUR_FIFTHS and is_of_people(group),
    }


def _log_approval_rate(group: dict[str, Any]) -> Estimate:
    shares = group["approval_rate"], *group["approval_interval"]
    return Estimate(*(math.log(max(share, TINY)) for share in shares))
