"""The adverse impact ratio: a group's approval rate over the most approved group's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.training.evaluation.intervals import Estimate, difference
from service.training.evaluation.value_groups import is_of_people

FOUR_FIFTHS = 0.8
# Stands in for a rate of 0, which has no logarithm.
TINY = 1e-12


def with_ratios(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each has its `group`, `approval_rate` and `approval_interval`.

    A group of a few rows is left out, since its figures would be those of single applicants.
    """
    groups = [each for each in groups if each["rows"] >= MIN_ROWS_TO_NAME]
    named = [each for each in groups if is_of_people(each)]
    best = max(named, key=lambda each: each["approval_rate"], default=None)
    if not (best and best["approval_rate"]):
        undefined = {"adverse_impact_ratio": None, "ratio_interval": None, "flagged": False}
        return [each | undefined for each in groups]
    return [each | _against(each, best) for each in groups]


def lowest_group(groups: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    named = (e for e in groups if is_of_people(e) and e["adverse_impact_ratio"] is not None)
    return min(named, key=lambda each: each["adverse_impact_ratio"], default=None)


def _against(group: dict[str, Any], best: dict[str, Any]) -> dict[str, Any]:
    ratio = group["approval_rate"] / best["approval_rate"]
    _, low, high = (0, 0, 0) if group is best else difference(_logs(group), _logs(best))
    return {
        "adverse_impact_ratio": ratio,
        "ratio_interval": [math.exp(low) if ratio else 0.0, math.exp(high)],
        "flagged": round(ratio, 12) < FOUR_FIFTHS and is_of_people(group),
    }


def _logs(group: dict[str, Any]) -> Estimate:
    shares = group["approval_rate"], *group["approval_interval"]
    return Estimate(*(math.log(max(each, TINY)) for each in shares))
