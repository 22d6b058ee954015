"""Checking a training's derived features, and computing them for its rows."""

from collections.abc import Iterator, Mapping

import polars as pl

from service.core.compiler import Unknown, Vocabulary
from service.core.derived import Derivation, DerivedFeatures
from service.core.errors import Fault, invalid
from service.core.grades import RISK_GRADE
from service.core.overlay import RULE_FIGURES
from service.core.spellings import Spellings
from service.core.values import FeatureType, Value
from service.data.reading.frames import FIELDS, features_of, levels_of
from service.training.formula_checks import FormulaChecker
from service.training.schemas import TrainingOptions

RESERVED = {*RULE_FIGURES, RISK_GRADE, *FIELDS}
NO_NUMBER = (
    "must give a number, but treats text as one or misuses a function. For a category, compare "
    "it, as in purpose == 'car', which gives 1 or 0"
)


def derived_features(
    frame: pl.DataFrame, types: Mapping[str, FeatureType | None], options: TrainingOptions
) -> DerivedFeatures:
    """Those that the options ask for, with what the data set tells of the features they read."""
    bare = DerivedFeatures(options.derived or {})
    if faults := list(_faults(bare, types, options)):
        raise invalid(faults)
    sources = sorted(bare.sources(bare.texts))
    constants = [constant for formula in bare.formulas.values() for constant in formula.constants]
    levels = levels_of(features_of(frame), sources)
    numbers = [name for name in sources if types.get(name) != "category"]
    vocabulary = Vocabulary(
        codes={name: sorted(options.meanings(name)) for name in numbers if options.meanings(name)},
        spellings={name: Spellings.of(levels[name], constants) for name in levels},
        orders=options.orders_of(sources),
    )
    return DerivedFeatures(bare.texts, {name: types.get(name) for name in sources}, vocabulary)


def with_derived(frame: pl.DataFrame, derived: DerivedFeatures) -> pl.DataFrame:
    """The frame, with the derived features whose sources it has among its own."""
    features = features_of(frame)
    sources = {name: features[name].to_list() for name in derived.types if name in features}
    if not sources:
        return frame
    computed = derived.computed(sources)
    for name, values in computed.items():
        _check_has_results(name, derived.formulas[name], sources | computed)
        features[name] = pl.Series(values, dtype=pl.Float64)
    return frame.with_columns(features=pl.DataFrame(features).to_struct())


def _faults(
    derived: DerivedFeatures, types: Mapping[str, FeatureType | None], options: TrainingOptions
) -> Iterator[Fault]:
    checker = FormulaChecker(options.feature_types(types), options.orders_of(types))
    for name, formula in derived.formulas.items():
        problems = checker.problems(formula)
        if not formula.inputs:
            problems.append("reads no feature, so it would be the same for everybody")
        if name in types:
            problems.append("is a feature of the data set already; use another name")
        if name in RESERVED:
            problems.append("has a meaning of its own in rules and files; use another name")
        if name == options.weight_feature:
            problems.append("cannot be the sampling weight, which must be a column of the data")
        yield from (Fault(None, f"derived.{name}", problem) for problem in problems)


def _check_has_results(name: str, formula: Derivation, columns: Mapping[str, list[Value]]) -> None:
    """A formula may fail for some rows. It may not fail for all, or take text for a number."""
    column = columns[name]
    failures = (
        formula({read: columns[read][row] for read in formula.inputs})
        for row, value in enumerate(column)
        if value is None
    )
    unknowns = [failure for failure in failures if isinstance(failure, Unknown)]
    if any(unknown.cause == "type" for unknown in unknowns):
        raise invalid([Fault(None, f"derived.{name}", NO_NUMBER)])
    if column and len(unknowns) == len(column):
        raise invalid([Fault(None, f"derived.{name}", f"works for no application: {unknowns[0]}")])
