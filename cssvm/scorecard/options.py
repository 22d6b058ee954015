"""The choices that the scorecard offers. Importing them loads no estimator."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from cssvm.scoring import Value, boolean_levels
from cssvm.tuned.table import LabelledTable

PAIRS = 20

# How the probability of the negative class may move as a feature rises.
Direction = Literal["increasing", "decreasing", "free"]
# The sign of the score's slope, which is high for the positive class.
SIGNS: dict[Direction, int] = {"increasing": -1, "decreasing": 1, "free": 0}
# By feature: a number's knots, or a category's groups of levels that share their points.
Bins = Mapping[str, Sequence[float] | Sequence[Sequence[Value]]]


class Monotony(NamedTuple):
    direction: Direction
    # "evidence" is what the feature shows alone, and "fit" what it does beside the others.
    chosen_by: Literal["user", "evidence", "fit"]
    # Whether a fit without directions clearly went the other way.
    overrules_fit: bool = False
    # Whether it gets no points, because all that the fit found in it ran against its evidence.
    is_reversed: bool = False


def has_order(table: LabelledTable, name: str) -> bool:
    """A category with one level counts too, since it may be a boolean that lacks its other."""
    if table.types[name] == "number" or name in table.orders:
        return True
    levels = {*table.columns[name]} - {None}
    return len(levels) < 2 or boolean_levels(levels) is not None
