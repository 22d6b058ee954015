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
MAX_GROUPS, RANGES = 20, 5
OTHERS, MISSING = UNNAMED = "(others)", "(missing)"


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
    column: NDArray, kind: FeatureType, most: int, ranges: int, codes: Sequence[float] = ()
) -> list[ValueGroup]:
    """A group for each value, up to `most`. A number with more values is cut into `ranges`."""
    if kind == "number":
        values = column.astype(float)
        missing = np.isnan(values)
        found = [ValueGroup(f"code {format_number(code)}", values == code, True) for code in codes]
        values = np.where(np.isin(values, codes), np.nan, values)
        found[:0] = _of_numbers(values, values[~np.isnan(values)], most, ranges)
    else:
        missing = np.array([value is None for value in column], bool)
        levels = sorted(level for level, _ in Counter(column[~missing]).most_common(most))
        found = [ValueGroup(level, column == level) for level in levels]
    named = [group for group in found if group.rows.sum() >= MIN_ROWS_TO_NAME]
    others = ~np.any([missing, *(group.rows for group in named)], axis=0)
    rest = ValueGroup(OTHERS, others), ValueGroup(MISSING, missing)
    return named + [group for group in rest if group.rows.any()]


def _of_numbers(values: NDArray, present: NDArray, most: int, ranges: int) -> list[ValueGroup]:
    edges = np.unique(present)
    if len(edges) > most:
        quantiles = np.quantile(present, np.arange(1, ranges) / ranges, method="lower")
        inner = [round_number(quantile, np.ptp(quantiles)) for quantile in quantiles]
        edges = np.unique([*inner, edges[-1]])
    places = np.searchsorted(edges, values)
    masks = [places == place for place in np.unique(places[~np.isnan(values)])]
    spans = [_span(values[rows], present) for rows in masks]
    texts = _told_apart({end for span in spans for end in span})
    labels = (" to ".join(dict.fromkeys(texts[end] for end in span)) for span in spans)
    return list(map(ValueGroup, labels, masks))


def _span(own: NDArray, present: NDArray) -> tuple[float, float]:
    """A group's lowest and highest value, rounded outwards unless the group has only one."""
    spread = np.ptp(own)

    def rounded(end: float, way: int) -> float:
        is_extreme = (way * present >= way * end).sum() < MIN_ROWS_TO_NAME
        return round_end(end, way, spread, digits=2 if is_extreme else 3)

    return (rounded(own.min(), -1), rounded(own.max(), 1)) if spread else (own[0], own[0])


def _told_apart(numbers: set[float]) -> dict[float, str]:
    """Each number with four digits, or with more if two would look alike."""
    for digits in range(4, 18):
        texts = {
            each: np.format_float_positional(
                each, max(digits, len(f"{abs(each):.0f}")), fractional=False, trim="-"
            )
            for each in numbers
        }
        if len(set(texts.values())) == len(texts):
            break
    return texts


def groups_of_any_values(
    values: Sequence[Value], codes: Collection[float] = ()
) -> list[ValueGroup]:
    """For a column whose type is not known. It is a category if any value is text."""
    if any(isinstance(each, str) for each in values):
        levels = np.array([as_category(each) for each in values], object)
        return group_by_value(levels, "category", MAX_GROUPS, RANGES)
    return group_by_value(np.array(values, float), "number", MAX_GROUPS, RANGES, sorted(codes))
