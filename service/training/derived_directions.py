"""Carrying directions through derived features.

Income moves the risk twice if the model also reads `payment / income`. A direction of income is
true only if it holds along both paths.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from cssvm.scorecard import Direction, Monotony
from cssvm.scoring import boolean_levels
from service.core.derived import DerivedFeatures, Slopes
from service.core.errors import Fault, invalid
from service.core.notices import notice
from service.core.training_data import TrainingData
from service.core.values import Value

# A slope is found by moving one feature through so many of its values, in so many rows.
STEPS = 25
ROWS = 40
# A smaller share of a value is rounding.
MIN_MOVE = 1e-9
RISK_SIGNS: dict[Direction, int] = {"increasing": 1, "decreasing": -1, "free": 0}
DIRECTIONS = {sign: direction for direction, sign in RISK_SIGNS.items()}


def find_slopes(derived: DerivedFeatures, features: Mapping[str, pl.Series]) -> Slopes:
    """By trial, on a sample of the rows and those with the most extreme values."""
    slopes: Slopes = {}
    for name in derived.texts.keys() & features.keys():
        sources = {source: features[source] for source in derived.sources([name])}
        sample = _sample(sources, features[name])
        slopes[name] = {}
        for source, column in sources.items():
            steps, is_in_order = _steps(derived, source, column)
            signs = _signs_of_moves(derived, name, sample, source, steps)
            if signs:
                slopes[name][source] = signs.pop() if is_in_order and len(signs) == 1 else 0
    return slopes


def _sample(sources: Mapping[str, pl.Series], results: pl.Series) -> dict[str, list[Value]]:
    with_result = {name: column.filter(results.is_not_null()) for name, column in sources.items()}
    rows = set(np.random.default_rng(0).permutation(results.count())[:ROWS].tolist())
    for column in with_result.values():
        rows.update(row for row in (column.arg_min(), column.arg_max()) if row is not None)
    return {name: column.gather(sorted(rows)).to_list() for name, column in with_result.items()}


def _steps(derived: DerivedFeatures, source: str, column: pl.Series) -> tuple[list[Value], bool]:
    """Some of the feature's values, and whether they run from low to high."""
    values = column.drop_nulls().unique().sort().to_list()
    if column.dtype == pl.String:
        in_order = derived.vocabulary.orders.get(source) or boolean_levels(values)
        return list(in_order or values[: ROWS * STEPS]), bool(in_order)
    numbers = np.setdiff1d(values, list(derived.vocabulary.codes.get(source, ())))
    shares = np.linspace(0, 1, STEPS)
    return np.quantile(numbers, shares, method="nearest").tolist() if len(numbers) else [], True


def _signs_of_moves(
    derived: DerivedFeatures,
    name: str,
    sample: Mapping[str, list[Value]],
    source: str,
    steps: list[Value],
) -> set[int]:
    """How the derived feature moves in the sample's rows, while `source` goes through the steps."""
    rows = len(sample[source])
    swept = {other: [value for value in sample[other] for _ in steps] for other in sample}
    swept[source] = steps * rows
    signs = set()
    for results in np.array(derived.computed(swept)[name], float).reshape(rows, len(steps)):
        results = results[~np.isnan(results)]
        moves = np.diff(results)
        signs.update(np.sign(moves[np.abs(moves) > MIN_MOVE * np.abs(results[1:])]).tolist())
    return set(map(int, signs))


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
