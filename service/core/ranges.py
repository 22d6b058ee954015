"""The labels of a number's ranges, such as "18 to 25", that earlier releases stored.

Their ends are applicants' exact values.
"""

import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from cssvm.scoring import round_end
from service.core.formatting import format_number

RANGE = re.compile(r"(-?\d+(?:\.\d+)?) to (-?\d+(?:\.\d+)?)")


def ends_of(label: str) -> tuple[float, ...]:
    """Empty if it is no range."""
    found = RANGE.fullmatch(label)
    return tuple(map(float, found.groups())) if found else ()


def rounded_range(label: str) -> str:
    ends = ends_of(label)
    if not ends:
        return label
    low, high = ends
    rounded = round_end(low, -1, abs(high - low)), round_end(high, 1, abs(high - low))
    return label if rounded == ends else " to ".join(map(format_number, rounded))


def relabelled(stored: dict[str, Any], relabel: Callable[[str, str], str]) -> dict[str, Any]:
    """A copy of a version's record. `relabel` takes a feature and one of its labels."""
    record = deepcopy(stored)
    evidence = record.get("evidence") or {}
    effects = evidence.get("effects", {}).get("features", [])
    labelled = [
        *((column["column"], column["groups"], "group") for column in evidence.get("groups", [])),
        *((test["feature"], test["groups"], "group") for test in record.get("fairness") or []),
        *((effect["feature"], effect["bands"], "value") for effect in effects),
    ]
    categories = {feature["name"] for feature in record["features"] if feature["type"] != "number"}
    for feature, entries, key in labelled:
        for entry in entries if feature not in categories else ():
            entry[key] = relabel(feature, entry[key])
    return record


def with_rounded_ranges(record: dict[str, Any]) -> dict[str, Any]:
    """A version's record as pages show it."""
    return relabelled(record, lambda _, label: rounded_range(label))
