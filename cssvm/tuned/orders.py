"""Which categories have an order: the one that was given, or the natural one of their levels."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy  # its submodules load on first use, and the API needs none of them
from numpy.typing import NDArray

from cssvm.scoring.encoder import Value, boolean_levels, places_in_order
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME
from cssvm.tuned.evidence import rank_evidence
from cssvm.tuned.natural_order import NaturalOrder, natural_order
from cssvm.tuned.table import LabelledTable

# In standard errors.
CLEAR_TREND = 3.0
CLEAR_MISFIT = 2.5
# Beyond noise, a monotone curve may miss this share of the variance between the levels' rates.
MAX_MISFIT_SHARE = 0.03
# Numbered levels may be ids. So many must lie so close to a straight line that chance is ruled out.
MIN_NUMBERED = 5
MIN_NUMBERED_CORRELATION = 0.9

# By category, its levels from low to high. An empty list says that it has no order.
Orders = Mapping[str, Sequence[Value]]
Group = list[str | None]


class LevelOrder(NamedTuple):
    # From low to high.
    levels: list[str]
    chosen_by: Literal["user", "natural"]


class UnseenLevelWarning(UserWarning):
    """A level was named that no row has. That is no error, since a fold may lack a rare one."""


def choose_orders(
    table: LabelledTable, given: Mapping[str, list[str]], held: Collection[str] = ()
) -> dict[str, LevelOrder]:
    """A natural order is taken if the classes follow it, or if the feature is `held`.

    It gives way to groups of levels that are not neighbours in it.
    """
    orders = {}
    for name in sorted(table.types):
        if given.get(name):
            orders[name] = LevelOrder(given[name], "user")
        if name in given or table.types[name] == "number":
            continue
        natural = natural_order(nameable_levels(table, name))
        if not natural or boolean_levels(set(table.columns[name])):
            continue
        if name not in held:
            groups = table.groups_of_levels.get(name, [])
            if natural.kind == "code" or first_gap(groups, natural.levels):
                continue
            if not _follows(table, name, natural):
                continue
        orders[name] = LevelOrder(natural.levels, "natural")
    return orders


def natural_levels(table: LabelledTable, name: str) -> list[str]:
    """The order that a category would have if it were held to a direction. Empty if none."""
    natural = natural_order(nameable_levels(table, name))
    return natural.levels if natural else []


def nameable_levels(table: LabelledTable, name: str) -> list[str]:
    """Those that so many examples have that naming them points to nobody."""
    counts = Counter(table.columns[name][table.is_first_copy])
    return sorted(level for level in counts if level and counts[level] >= MIN_ROWS_TO_NAME)


def first_gap(groups: Iterable[Group], order: Sequence[str]) -> tuple[str, str, str] | None:
    """Two levels of one group, and between them a level of the order that the group lacks."""
    for group in groups:
        places = [place for place, level in enumerate(order) if level in group]
        for level in order[places[0] : places[-1]] if places else ():
            if level not in group:
                return order[places[0]], level, order[places[-1]]
    return None


def _follows(table: LabelledTable, name: str, natural: NaturalOrder) -> bool:
    """The less the text proves an order, the more the classes must.

    Amounts need no trend. Without their order, a weak effect would rise and fall by chance.
    """
    places = places_in_order(natural.levels, table.columns[name])
    if len(np.unique(table.positive[~np.isnan(places)])) < 2:
        return False
    trend = rank_evidence(places, table.positive, table.counts)
    rates, precisions = _rates_by_level(places, table.positive, table.counts)
    if not _may_be_monotone(rates, precisions, rising=trend > 0):
        return False
    if natural.kind == "amount":
        return True
    if abs(trend) < CLEAR_TREND:
        return False
    return natural.kind == "grade" or _are_in_line(rates)


def _may_be_monotone(rates: NDArray, precisions: NDArray, rising: bool) -> bool:
    """False if the levels' rates clearly lie off the closest monotone curve."""
    curve = scipy.optimize.isotonic_regression(rates, weights=precisions, increasing=rising)
    misfit = precisions @ (rates - curve.x) ** 2
    total = precisions @ (rates - np.average(rates, weights=precisions)) ** 2
    # With monotone true rates, the misfit is about a chi-square with these degrees of freedom.
    pooled = len(rates) - len(curve.weights)
    by_chance = pooled + CLEAR_MISFIT * np.sqrt(2 * pooled)
    return bool(misfit <= by_chance + MAX_MISFIT_SHARE * total + 1e-9)


def _are_in_line(rates: NDArray) -> bool:
    correlation = np.corrcoef(np.arange(len(rates)), rates)[0, 1]
    return len(rates) >= MIN_NUMBERED and abs(correlation) >= MIN_NUMBERED_CORRELATION


def _rates_by_level(places: NDArray, positive: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
    """The positive share of each level that has rows, and one over that share's variance."""
    known = ~np.isnan(places)
    levels = np.unique(places[known], return_inverse=True)[1]
    weights = counts[known]
    masses = np.bincount(levels, weights)
    rates = np.bincount(levels, weights * positive[known]) / masses
    overall = np.average(rates, weights=masses)
    effective_rows = masses**2 / np.bincount(levels, weights**2)
    return rates, effective_rows / (overall * (1 - overall))
