"""Carrying directions through derived features.

Income moves the risk twice if the model also reads `payment / income`. A direction of income is
true only if it holds along both paths.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.scorecard import Direction, Monotony
from cssvm.scoring import boolean_levels
from service.core.columnwise import Arrays
from service.core.derived import DerivedFeatures
from service.core.errors import Fault, invalid
from service.core.notices import notice
from service.core.training_data import Slopes, TrainingData

# A slope is found by moving one feature through so many of its values, in so many rows.
STEPS = 25
ROWS = 200
MAX_LEVELS = 100
# A smaller share of a value is rounding.
MIN_MOVE = 1e-9
RISK_SIGNS: dict[Direction, int] = {"increasing": 1, "decreasing": -1, "free": 0}
DIRECTIONS = {sign: direction for direction, sign in RISK_SIGNS.items()}


def find_slopes(
    derived: DerivedFeatures, names: Iterable[str], features: Mapping[str, pl.Series]
) -> Slopes:
    """Of the derived ones among the `names`. They are found by trial, on a sample of the rows."""
    slopes: Slopes = {}
    for name in derived.texts.keys() & features.keys() & set(names):
        inputs = sorted(derived.upstream([name]) - {name})
        rows = _sampled_rows([features[read] for read in inputs], features[name])
        sample = {source: features[source][rows].to_numpy() for source in derived.sources([name])}
        slopes[name] = {}
        for read in inputs:
            steps, is_in_order = _steps(derived, read, features[read])
            signs = _signs_of_moves(derived, name, sample, read, steps)
            if signs:
                slopes[name][read] = signs.pop() if is_in_order and len(signs) == 1 else 0
    return slopes


def _sampled_rows(inputs: list[pl.Series], results: pl.Series) -> NDArray:
    """Random rows with a result, and those that may take a branch of the formula for themselves."""
    with_result = results.is_not_null().arg_true().shuffle(seed=0)
    rows = with_result[:ROWS].to_list()
    for column in inputs:
        values = column[with_result]
        # A row for each level, or for a number's lowest and highest values. Null sorts first.
        firsts = values.arg_unique()
        in_order = with_result[firsts[values[firsts].arg_sort()]]
        count = MAX_LEVELS if column.dtype == pl.String else STEPS
        rows += [*in_order[:count], *in_order[-count:]]
    return np.unique(rows).astype(int)


def _steps(derived: DerivedFeatures, name: str, column: pl.Series) -> tuple[NDArray, bool]:
    """Some of the feature's values, and whether they run from low to high."""
    values = column.drop_nulls().unique().sort().to_list()
    if column.dtype == pl.String:
        in_order = derived.vocabulary.orders.get(name) or boolean_levels(values)
        return np.array(in_order or values[:MAX_LEVELS], object), bool(in_order)
    numbers = np.setdiff1d(values, list(derived.vocabulary.codes.get(name, ())))
    if len(numbers) <= STEPS:
        return numbers, True
    return np.quantile(numbers, np.linspace(0, 1, STEPS), method="nearest"), True


def _signs_of_moves(
    derived: DerivedFeatures, name: str, sample: Arrays, moved: str, steps: NDArray
) -> set[int]:
    """How the derived feature moves in the sample's rows, while `moved` goes through the steps."""
    rows = len(next(iter(sample.values())))
    swept = {source: column.repeat(len(steps)) for source, column in sample.items()}
    swept[moved] = np.tile(steps, rows)
    to_compute = derived.upstream([name]) - swept.keys()
    results = derived.in_arrays(to_compute, swept)[name].reshape(rows, len(steps))
    # Each result is compared with the extremes before it, which passes over the missing ones.
    least = MIN_MOVE * abs(results)
    rises = results - np.fmin.accumulate(results, axis=1) > least
    falls = np.fmax.accumulate(results, axis=1) - results > least
    return {sign for sign, moves in ((1, rises), (-1, falls)) if moves.any()}


def held_directions(given: Mapping[str, Direction], data: TrainingData) -> dict[str, Direction]:
    """Of the model's features: those that were given, and those that follow for derived ones."""
    held = {name: direction for name, direction in given.items() if name in data.types}
    for name in sorted(data.derived_slopes.keys() & data.types.keys()):
        for source, slope in data.derived_slopes[name].items():
            if given.get(source, "free") == "free":
                continue
            needed = DIRECTIONS[slope * RISK_SIGNS[given[source]]]
            if needed == "free":
                raise _refusal("monotone_through_derived.turns", source, name)
            if held.setdefault(name, needed) != needed:
                raise _refusal("monotone_through_derived.conflict", source, name, needed=needed)
    return held


def _refusal(key: str, source: str, derived: str, **more: str) -> Exception:
    return invalid([Fault(None, "monotone", notice(key, source, derived=derived, **more))])


def indirect_directions(slopes: Slopes, risk_signs: Mapping[str, int]) -> dict[str, int]:
    """See `Artefact.indirect_directions`. `risk_signs` are of the features that move the risk."""
    signs: dict[str, set[int]] = {}
    for name in slopes.keys() & risk_signs.keys():
        for source, slope in slopes[name].items():
            signs.setdefault(source, set()).add(slope * risk_signs[name])
    return {source: found.pop() if len(found) == 1 else 0 for source, found in signs.items()}


def along_all_paths(
    monotony: Mapping[str, Monotony], indirect: Mapping[str, int]
) -> dict[str, Monotony]:
    """A scorecard's directions. One that a derived feature works against becomes free."""
    true = dict(monotony)
    for name in monotony.keys() & indirect.keys():
        if RISK_SIGNS[monotony[name].direction] not in (0, indirect[name]):
            true[name] = monotony[name]._replace(direction="free", chosen_by="fit")
    return true
