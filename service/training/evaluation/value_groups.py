"""Dividing applications by the values of one column, to describe them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import MIN_ROWS_TO_NAME, round_end, round_number
from service.core.formatting import format_number
from service.core.values import FeatureType, Value, as_category

# For rates by groups of applicants.
MAX_GROUPS = 20
RANGES = 5
OTHERS = "(others)"
MISSING = "(missing)"
UNNAMED = (OTHERS, MISSING)


class ValueGroup(NamedTuple):
    label: str
    rows: NDArray
    # A number's special value.
    is_code: bool = False

    @property
    def description(self) -> dict[str, Any]:
        """The keys that say which group some figures are of."""
        return {"group": self.label} | ({"is_code": True} if self.is_code else {})


def is_of_people(figures: Mapping[str, Any]) -> bool:
    """False for the rest, for missing values and for codes. Nobody is compared with those."""
    return figures["group"] not in UNNAMED and not figures.get("is_code")


def group_by_value(
    column: NDArray, kind: FeatureType, max_groups: int, ranges: int, codes: Sequence[float] = ()
) -> list[ValueGroup]:
    """A group for each value, up to `max_groups`. A number with more is cut into `ranges`."""
    if kind == "number":
        values = column.astype(float)
        missing = np.isnan(values)
        of_codes = [
            ValueGroup(f"code {format_number(code)}", values == code, True) for code in codes
        ]
        values = np.where(np.isin(values, codes), np.nan, values)
        found = _of_numbers(values, max_groups, ranges) + of_codes
    else:
        missing = np.array([value is None for value in column], bool)
        levels = sorted(level for level, _ in Counter(column[~missing]).most_common(max_groups))
        found = [ValueGroup(level, column == level) for level in levels]
    named = [group for group in found if group.rows.sum() >= MIN_ROWS_TO_NAME]
    others = ~np.any([missing, *(group.rows for group in named)], axis=0)
    rest = ValueGroup(OTHERS, others), ValueGroup(MISSING, missing)
    return named + [group for group in rest if group.rows.any()]


def _of_numbers(values: NDArray, max_groups: int, ranges: int) -> list[ValueGroup]:
    present = values[~np.isnan(values)]
    edges = np.unique(present)
    if len(edges) > max_groups:
        quantiles = np.quantile(present, np.arange(1, ranges) / ranges, method="lower")
        inner = [round_number(quantile, np.ptp(quantiles)) for quantile in quantiles]
        edges = np.unique([*inner, edges[-1]])
    places = np.searchsorted(edges, values)
    masks = [places == place for place in np.unique(places[~np.isnan(values)])]
    spans = [_span(values[rows], present) for rows in masks]
    texts = _distinct_texts({end for span in spans for end in span})
    labels = (" to ".join(dict.fromkeys(texts[end] for end in span)) for span in spans)
    return list(map(ValueGroup, labels, masks))


def _span(own: NDArray, present: NDArray) -> tuple[float, float]:
    """A group's lowest and highest value, rounded outwards unless the group has only one."""
    spread = np.ptp(own)

    def rounded(end: float, way: int) -> float:
        is_extreme = (way * present >= way * end).sum() < MIN_ROWS_TO_NAME
        return round_end(end, way, spread, digits=2 if is_extreme else 3)

    return (rounded(own.min(), -1), rounded(own.max(), 1)) if spread else (own[0], own[0])


def _distinct_texts(numbers: set[float]) -> dict[float, str]:
    """Each number with four digits, or with more if two would look alike."""
    for digits in range(4, 18):
        texts = {number: _with_digits(number, digits) for number in numbers}
        if len(set(texts.values())) == len(texts):
            break
    return texts


def _with_digits(number: float, digits: int) -> str:
    """The digits before the point are never rounded away."""
    whole_digits = len(f"{abs(number):.0f}")
    return np.format_float_positional(number, max(digits, whole_digits), fractional=False, trim="-")


def groups_of_any_values(
    values: Sequence[Value], codes: Collection[float] = ()
) -> list[ValueGroup]:
    """For a column whose type is not known. It is a category if any value is text."""
    if any(isinstance(value, str) for value in values):
        levels = np.array([as_category(value) for value in values], object)
        return group_by_value(levels, "category", MAX_GROUPS, RANGES)
    return group_by_value(np.array(values, float), "number", MAX_GROUPS, RANGES, sorted(codes))
