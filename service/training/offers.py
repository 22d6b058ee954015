"""Checking a training's offers, and finding the values that they may take."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.scoring import MAX_KNOWN_LEVELS, MIN_ROWS_TO_NAME, kind_of, round_end
from service.core.columnwise import as_array, as_values
from service.core.compiler import Unknown
from service.core.derived import DerivedFeatures
from service.core.errors import Fault, invalid
from service.core.formatting import quote
from service.core.formulas import CostFormula
from service.core.notices import Notice, notice
from service.core.offers import OfferFormula, Offers, VariedFeature
from service.core.overlay import Overlay
from service.core.training_data import TrainingData
from service.core.values import FeatureType, is_number
from service.models.candidates import OtherValues
from service.training.formula_checks import FormulaChecker
from service.training.schemas import TrainingOptions

OPTION = "policy.offers"
Types = Mapping[str, FeatureType | None]


def with_offers(
    overlay: Overlay,
    features: Mapping[str, pl.Series],
    types: Types,
    derived: DerivedFeatures,
    options: TrainingOptions,
) -> Overlay:
    """The overlay, with what the data tells of the features that its offers read."""
    asked = overlay.offers
    if not asked:
        return overlay
    if not options.cost_formula:
        raise invalid([Fault(None, OPTION, notice("conflicting_options.offers"))])
    if faults := list(_faults(overlay, types, derived)):
        raise invalid(faults)
    is_anonymous = not kind_of(options.svm.kernel).holds_training_rows
    varied = [
        _with_range(feature, features[feature.name], overlay, is_anonymous)
        for feature in asked.varied
    ]
    names = asked.inputs | CostFormula(**dict(options.cost_formula)).inputs
    for name in derived.reading(asked.names):
        names |= derived.formulas[name].inputs
    return replace(overlay, offers=Offers(varied, {name: types[name] for name in sorted(names)}))


def offer_features(
    features: Mapping[str, pl.Series], types: Types, overlay: Overlay, derived: DerivedFeatures
) -> NDArray | None:
    """A structured array of all that the policy and the derived features read, if it has offers."""
    if not overlay.offers:
        return None
    names = sorted({*overlay.offers.types, *overlay.types, *derived.types})
    columns = {
        name: as_array(features[name].to_numpy(), types[name]) for name in names if name in features
    }
    rows = len(features[overlay.offers.names[0]])
    table = np.empty(rows, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


def _faults(overlay: Overlay, types: Types, derived: DerivedFeatures) -> Iterator[Fault]:
    checker = FormulaChecker(types, overlay.orders)
    for feature in overlay.offers.varied:
        problems = [
            problem for text in feature.formulas for problem in checker.problems(OfferFormula(text))
        ]
        if feature.name in derived:
            sources = ", ".join(map(quote, derived.sources([feature.name])))
            problems.append(f"is derived, so each offer computes it anew; vary one of {sources}")
        elif not types[feature.name]:
            problems.append("has no value in the data set, so no other value can be offered")
        yield from (Fault(None, f"{OPTION}.{feature.name}", problem) for problem in problems)


def _with_range(
    feature: VariedFeature, column: pl.Series, overlay: Overlay, is_anonymous: bool
) -> VariedFeature:
    """An anonymous version holds no value that only a few applicants had."""
    fewest_rows = MIN_ROWS_TO_NAME if is_anonymous else 1
    if column.dtype == pl.String:
        counts = column.drop_nulls().alias("level").value_counts()
        common = counts.filter(pl.col("count") >= fewest_rows)
        ranked = common.sort("count", "level", descending=[True, False])
        return replace(feature, levels=ranked["level"].head(MAX_KNOWN_LEVELS).to_list())
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    values = values[~np.isin(values, overlay.codes.get(feature.name, []))]
    if not len(values):
        return feature
    bounds = _end(values, -1, fewest_rows), _end(values, 1, fewest_rows)
    return replace(feature, bounds=bounds)


def _end(values: NDArray, way: int, fewest_rows: int) -> float:
    """The highest (1) or the lowest (-1) value. It is rounded inwards if too few rows have it."""
    end = float(values.max() if way > 0 else values.min())
    if (values == end).sum() >= fewest_rows:
        return end
    spread = float(np.ptp(values))
    just_inside = end - way * 1e-6 * min(abs(end), spread)
    return round_end(just_inside, -way, spread)


def check_offers(data: TrainingData, options: TrainingOptions) -> list[Notice]:
    """Raises if an entry could never do what was meant. Warns of one that gave no row a value."""
    offers = data.overlay.offers
    if not offers or not len(data):
        return []
    own = data.read_for_offers(slice(None))
    faults = list(_unread_features(data, options))
    warnings = []
    for feature in offers.varied:
        other_values = OtherValues(feature, data.overlay, None)
        _, is_allowed = other_values.of(own)
        for formula, for_rows in zip(other_values.formulas, is_allowed[1:], strict=True):
            if for_rows.any():
                continue
            if problem := _why_no_result(formula, own, len(data), offers.types[feature.name]):
                message = f"{quote(formula.text)} {problem}"
                faults.append(Fault(None, f"{OPTION}.{feature.name}", message))
            warnings.append(notice("offer_never_made", feature.name, formula=formula.text))
    if faults:
        raise invalid(faults)
    return warnings


def _unread_features(data: TrainingData, options: TrainingOptions) -> Iterator[Fault]:
    priced = options.inputs_beside_the_model()["cost_formula"]
    read = data.derived.sources([*data.types, *data.overlay.types, *priced])
    for name in data.overlay.offers.names:
        if name not in read:
            problem = "is read by neither the model nor a formula, so it cannot turn a decline"
            yield Fault(None, f"{OPTION}.{name}", problem)


def _why_no_result(
    formula: OfferFormula, own: Mapping[str, NDArray], rows: int, kind: FeatureType | None
) -> str | None:
    """None if it gives some row a value of the feature's type."""
    inputs = {name: as_values(own[name]) for name in formula.inputs}
    problem = None
    for row in range(rows):
        result = formula({name: column[row] for name, column in inputs.items()})
        if isinstance(result, Unknown):
            problem = f"works for no application: {result}"
        elif kind == "number" and isinstance(result, str):
            advice = "write it without quotes" if is_number(result) else "write a number"
            problem = f"gives text, but the feature is a number; {advice}"
        else:
            return None
    return problem
