"""Checking a training's derived features, and computing them for its rows."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from service.core.compiler import Unknown, Vocabulary
from service.core.derived import Derivation, DerivedFeatures
from service.core.errors import Fault, invalid
from service.core.grades import RISK_GRADE
from service.core.overlay import RULE_FIGURES
from service.core.spellings import Spellings
from service.core.training_data import TrainingData
from service.core.values import FeatureType
from service.data.reading.frames import FIELDS, features_of, levels_of
from service.training.formula_checks import FormulaChecker
from service.training.schemas import TrainingOptions

RESERVED = {*RULE_FIGURES, RISK_GRADE, *FIELDS}
FAILURES_TRIED = 1000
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
    """The frame with the derived features among its own, unless it was read without features."""
    features = features_of(frame)
    if not (derived and features):
        return frame
    sources = {name: features[name].to_numpy() for name in derived.types}
    for name, values in derived.in_arrays(derived.formulas, sources).items():
        features[name] = pl.Series(values, nan_to_null=True)
        _check_has_results(name, derived.formulas[name], features)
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
        if name in (options.special_values or ()):
            problems.append("cannot have special values; declare those of the features it reads")
        if name == options.weight_feature:
            problems.append("cannot be the sampling weight, which must be a column of the data")
        yield from (Fault(None, f"derived.{name}", problem) for problem in problems)


def _check_has_results(name: str, formula: Derivation, features: Mapping[str, pl.Series]) -> None:
    """A formula may fail for some rows. It may not fail for all, or take text for a number."""
    inputs = pl.DataFrame({read: features[read] for read in formula.inputs})
    failed = inputs.filter(features[name].is_null()).unique(maintain_order=True)
    results = list(map(formula, failed.head(FAILURES_TRIED).iter_rows(named=True)))
    causes = [result for result in results if isinstance(result, Unknown)]
    gives_text = any(isinstance(result, str) for result in results)
    if gives_text or any(unknown.cause == "type" for unknown in causes):
        raise invalid([Fault(None, f"derived.{name}", NO_NUMBER)])
    if results and not features[name].count():
        cause = causes[0] if causes else "the result is too large"
        raise invalid([Fault(None, f"derived.{name}", f"works for no application: {cause}")])


def check_not_constant(data: TrainingData) -> None:
    """Such as `purpose == 'carr'`. One that only rules read may wait for an unusual applicant."""
    for name in data.derived.texts.keys() & data.types.keys():
        values = np.unique(data.columns[name])
        if len(values) == 1:
            problem = (
                f"is {values[0]:g} for every application, so the model can learn nothing from it; "
                "check the formula and the spelling of its levels, or exclude it"
            )
            raise invalid([Fault(None, f"derived.{name}", problem)])
