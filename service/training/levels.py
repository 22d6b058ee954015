"""The options `order`, `bins` and `monotone` against the data: checks, spellings and warnings."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from typing import Any

from cssvm.scorecard import has_order
from cssvm.scoring import Number
from cssvm.tuned import (
    LevelOrder,
    check_neighbours,
    choose_orders,
    nameable_levels,
    natural_levels,
    read_groups,
    read_knots,
    read_order,
)
from service.core.errors import Fault, invalid
from service.core.formatting import quote
from service.core.notices import Notice, notice
from service.core.spellings import KnownLevels
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.schemas import TrainingOptions

MAX_LEVELS_SHOWN = 10
# How alike a listed level and a level of the data must be for the one to be a typing error.
TYPO_LIKENESS = 0.8

# By feature, its knots or its groups of levels.
Bins = dict[str, list[Any]]


def orders_to_fit(options: TrainingOptions, data: TrainingData) -> dict[str, list[str]]:
    """The orders that were given, and the natural one of each category that has a direction.

    That is read from all the rows, since a part of them may have too few levels to show it.
    """
    categories = [name for name, kind in data.types.items() if kind == "category"]
    given = options.order or {}
    orders = {}
    for name in categories:
        if name in given:
            orders[name] = _given_order(given[name], data, name)
        elif name in (options.monotone or ()) and not has_order(data, name):
            orders[name] = natural_levels(data, name)
    return orders


def bins_to_fit(options: TrainingOptions, data: TrainingData) -> Bins:
    given = options.bins or {}
    return {name: _given_bins(given[name], data, name) for name in given if name in data.types}


def _given_order(levels: list[str], data: TrainingData, name: str) -> list[str]:
    seen = set(data.columns[name])
    return read_order(KnownLevels(seen).respelled(levels), seen)


def _given_bins(bins: list[Any], data: TrainingData, name: str) -> list[Any]:
    if data.types[name] == "number":
        return read_knots(bins, data.special.get(name, ()))
    seen = set(data.columns[name])
    respelled = KnownLevels(seen).respelled
    groups = [respelled(group) if isinstance(group, list) else group for group in bins]
    return read_groups(groups, seen)


def check_levels(
    data: TrainingData,
    types: Mapping[str, Any],
    options: TrainingOptions,
    earlier_bins: Bins,
) -> None:
    """`types` has the features that the model does not see too.

    A level in the `earlier_bins` is no typing error, although its rows may have been erased since.
    """
    faults = [
        Fault(None, f"order.{name}", problem)
        for name, levels in (options.order or {}).items()
        for problem in _problems_of_order(name, levels, data, types.get(name))
    ]
    if not faults:
        orders = orders_to_fit(options, data)
        faults += _faults_of_directions(options.monotone or (), data, orders)
        faults += [
            Fault(None, f"bins.{name}", problem)
            for name, bins in (options.bins or {}).items()
            for problem in _problems_of_bins(
                name, bins, data, orders.get(name, []), earlier_bins.get(name, [])
            )
        ]
    if faults:
        raise invalid(faults)


def _problems_of_order(
    name: str, levels: list[str], data: TrainingData, kind: str | None
) -> Iterator[str]:
    if kind == "number":
        yield "it is a number, which has an order already"
        return
    try:
        is_read = name in data.types
        order = _given_order(levels, data, name) if is_read else read_order(levels, ())
    except ValueError as problem:
        yield str(problem)
        return
    if not (is_read and order):
        return
    seen = set(data.columns[name])
    left_out = [level for level in nameable_levels(data, name) if level not in order]
    if not seen.intersection(order):
        yield f"the data has none of these levels; it has {_listed(left_out)}"
        return
    for level in order:
        if level not in seen and (close := _near_spelling(level, left_out, TYPO_LIKENESS)):
            yield f"no row has {quote(level)}, and {quote(close)} is not listed; did you mean that"


def _faults_of_directions(
    names: Iterable[str], data: TrainingData, orders: Mapping[str, list[str]]
) -> list[Fault]:
    return [
        Fault(None, "monotone", notice("no_order", name))
        for name in names
        if name in data.types and not (orders.get(name) or has_order(data, name))
    ]


def _problems_of_bins(
    name: str, given: list[Any], data: TrainingData, order: list[str], earlier: list[Any]
) -> Iterator[str]:
    if name not in data.types:
        yield "the model does not see it, since it is excluded, protected, a weight or empty"
        return
    try:
        bins = _given_bins(given, data, name)
        if data.types[name] == "number":
            return
        check_neighbours(bins, order)
    except ValueError as problem:
        yield str(problem)
        return
    known = {*data.columns[name], *(order or natural_levels(data, name)), None}
    known.update(*(group for group in earlier if isinstance(group, list)))
    common = nameable_levels(data, name)
    for level in chain(*bins):
        if level in known:
            continue
        close = _near_spelling(level, common)
        advice = f"did you mean {quote(close)}" if close else f"it has {_listed(common)}"
        yield f"the data has no level {quote(level)}; {advice}"


def _near_spelling(level: str, levels: list[str], likeness: float = 0.6) -> str | None:
    by_folded = {known.casefold(): known for known in levels}
    close = get_close_matches(level.casefold(), by_folded, 1, likeness)
    return by_folded[close[0]] if close else None


def _listed(levels: list[str]) -> str:
    if not levels:
        return "only rare levels"
    shown = ", ".join(map(quote, levels[:MAX_LEVELS_SHOWN]))
    more = len(levels) - MAX_LEVELS_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def recorded_orders(
    fitted: Mapping[str, LevelOrder], options: TrainingOptions
) -> dict[str, LevelOrder]:
    """The estimator took the natural order of a category with a direction for a given one."""
    given = options.order or ()
    return {
        name: LevelOrder(order.levels, "user" if name in given else "natural")
        for name, order in fitted.items()
    }


def level_warnings(
    version: Artefact,
    orders: Mapping[str, LevelOrder],
    data: TrainingData,
    options: TrainingOptions,
) -> list[Notice]:
    """Say where the model is not as the modeller may expect from `order`, `bins` and `monotone`."""
    asked = {*(options.order or ()), *(options.monotone or ())}
    warnings = []
    for name in sorted(asked & orders.keys()):
        warnings += _outside_the_order(name, orders[name].levels, data)
    for name in sorted(set(options.bins or ()) - orders.keys() - asked):
        warnings += _order_given_up(name, data, options)
    if version.scorecard:
        warnings += _far_knots(version, options.bins or {})
        shaped = {*(options.bins or ()), *(asked & orders.keys())}
        with_points = {*version.scorecard.features, *version.without_effect}
        warnings += [notice("no_points", name) for name in sorted(shaped - with_points)]
    return warnings


def _order_given_up(name: str, data: TrainingData, options: TrainingOptions) -> list[Notice]:
    """For a feature with bins that got no order, although it might have had its natural one."""
    alone = replace(data, types={name: data.types[name]})
    natural = choose_orders(alone, {}).get(name)
    try:
        if natural:
            check_neighbours(bins_to_fit(options, alone)[name], natural.levels)
    except ValueError as problem:
        return [notice("order_given_up", name, cause=str(problem))]
    return []


def _far_knots(version: Artefact, bins: Mapping[str, list[Any]]) -> Iterator[Notice]:
    """Such as 17.5 for a rate of 0.175. They lie beyond the range by more than its width."""
    for feature in version.scorer.encoder.features:
        if not isinstance(feature, Number):
            continue
        low, high = feature.rounded_range
        for knot in bins.get(feature.name, ()):
            if max(low - knot, knot - high) > high - low and knot != 0:
                yield notice("knot_outside_range", feature.name, knot=knot, low=low, high=high)


def _outside_the_order(name: str, order: Collection[str], data: TrainingData) -> list[Notice]:
    outside = set(data.columns[name]) - {*order, None}
    if not outside:
        return []
    common = [level for level in nameable_levels(data, name) if level in outside]
    rare = len(outside) - len(common)
    parts = [_listed(common)] if common else []
    if rare:
        parts.append(f"{rare:,} too rare to name")
    return [notice("outside_order", name, levels=", and ".join(parts))]
