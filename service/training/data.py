"""Turning a typed frame of applications into the arrays that a training uses."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from service.core.application import DAY_LENGTH, ENDED
from service.core.compiler import Values
from service.core.costs import COST_NAMES
from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.formatting import quote
from service.core.formulas import CostFormula, FormulaError
from service.core.notices import as_notice, notice
from service.core.options import options_of
from service.core.overlay import Overlay
from service.core.training_data import TrainingData
from service.core.values import FeatureType
from service.data.reading.columns.column import plain_value
from service.data.reading.frames import features_of, levels_of
from service.training.derived import derived_features, with_derived
from service.training.derived_directions import find_slopes
from service.training.offers import offer_features, with_offers
from service.training.schemas import TrainingOptions

MAX_COUNT = 10**9
COST_SOURCE = (
    pl.when(pl.col("misclassification").is_not_null())
    .then(pl.lit("misclassification"))
    .when(pl.coalesce("gain", "approve_good").is_not_null())
    .then(pl.lit("application"))
    .when(pl.col("has_costs"))
    .then(pl.lit("formula"))
    .otherwise(pl.lit("estimated"))
)
# An optional column of the frame. It marks the rows whose outcome is assumed, and not as reported.
IS_ASSUMED = "is_assumed"

# How many rows have their costs from each source.
CostSources = dict[str, int]


def hidden_features(options: TrainingOptions) -> set[str]:
    """The features that the options keep from the model."""
    hidden = {*options.exclude, *(options.protected or ())}
    if options.weight_feature:
        hidden.add(options.weight_feature)
    return hidden


def read_training_data(
    frame: pl.DataFrame, types: Mapping[str, FeatureType | None], options: TrainingOptions
) -> tuple[TrainingData, CostSources]:
    """The applications that have an outcome. An error names a row by its place in the data set.

    `types` has all the data set's features. The frame may lack them, unless a formula needs them.
    A row that IS_ASSUMED may lack costs, which are then NaN.
    """
    formula = CostFormula(**dict(options.cost_formula)) if options.cost_formula else None
    labelled = frame.with_row_index("place", 1).filter(pl.col("outcome").is_in(ENDED))
    derived = derived_features(labelled, types, options)
    types = options.feature_types(types)
    _check_names(types, options, formula)
    hidden = hidden_features(options)
    used = {name: kind for name, kind in types.items() if kind and name not in hidden}
    if not used:
        raise InvalidInput("No feature with values is left to train on; exclude fewer.")

    labelled = with_derived(labelled, derived)
    features = features_of(labelled)
    overlay = _overlay(options, types, features, formula)
    overlay = with_offers(overlay, features, types, derived, options)
    costs = _checked_costs(labelled, options, overlay)
    good = (labelled["outcome"] == "good").to_numpy()

    grouped = {name: types[name] or "number" for name in options.groups or () if name in features}
    # Only the search for proxies of protected features reads the hidden ones.
    searched = hidden if options.protected else set()
    aside = {name: types[name] or "number" for name in features if name in searched}
    data = TrainingData(
        types={name: kind for name, kind in used.items() if name in features},
        columns={name: features[name].to_numpy(writable=True) for name in used if name in features},
        positive=good,
        own_costs=_own_costs(labelled, good, costs),
        costs=costs,
        places=labelled["place"].to_numpy(),
        dates=labelled["applied_at"].fill_null("").str.head(DAY_LENGTH).to_numpy(),
        profits=labelled["realised_profit"].to_numpy(writable=True),
        counts=sampling_weights(labelled, options.weight_feature),
        special=_special_values(used, options),
        codes={name: sorted(options.meanings(name)) for name in (*aside, *grouped)},
        group_types=grouped,
        groups=_side_by_side([features[name] for name in grouped], len(labelled)),
        protected=options.protected or [],
        hidden_types=aside,
        hidden=_side_by_side([features[name] for name in aside], len(labelled)),
        derived=derived,
        derived_slopes=find_slopes(derived, used, features),
        overlay=overlay,
        overlay_features=np.array([*_values(labelled, overlay.types)]) if overlay else None,
        offer_features=offer_features(features, types, overlay, derived),
    )
    return data, _cost_sources(labelled, data)


def _cost_sources(labelled: pl.DataFrame, data: TrainingData) -> CostSources:
    with_costs = labelled.with_columns(has_costs=pl.Series(data.quoted))
    return dict(with_costs.group_by(COST_SOURCE, maintain_order=True).len().iter_rows())


def _special_values(
    types: Mapping[str, FeatureType], options: TrainingOptions
) -> dict[str, list[float]]:
    numbers = [name for name, kind in types.items() if kind == "number"]
    return {name: sorted(options.meanings(name)) for name in numbers if options.meanings(name)}


def _overlay(
    options: TrainingOptions,
    types: Mapping[str, FeatureType | None],
    features: Mapping[str, pl.Series],
    formula: CostFormula | None,
) -> Overlay:
    overlay = Overlay.of(options.policy, types, options.meanings)
    read = overlay.types.keys() | overlay.offers.inputs | (formula.inputs if formula else set())
    overlay = replace(overlay, orders=options.orders_of(read))
    return overlay.with_spellings(levels_of(features, read), formula)


def _side_by_side(columns: list[pl.Series], rows: int) -> NDArray:
    """A table of plain Python values, with a column for each series."""
    values = np.array([list(map(plain_value, column)) for column in columns], object)
    return values.reshape(len(columns), rows).T


def _check_names(
    types: Mapping[str, FeatureType | None], options: TrainingOptions, formula: CostFormula | None
) -> None:
    faults = []
    for path, name, must_be_number in _named_features(options, formula):
        if name not in types:
            faults.append(Fault(None, path, f"{quote(name)} is not a feature of the data set"))
        elif must_be_number and types[name] == "category":
            faults.append(Fault(None, path, f"{quote(name)} is a category, but must be a number"))
    if faults:
        raise invalid(faults)


def _named_features(
    options: TrainingOptions, formula: CostFormula | None
) -> Iterator[tuple[str, str, bool]]:
    """Each feature that is named: by which option, its name, and whether it must be a number."""
    for option in options_of(TrainingOptions):
        value = option.value_in(options)
        if not (option.shown.features and value):
            continue
        for name in [value] if isinstance(value, str) else value:
            is_wildcard = option.path == "special_values" and name == "*"
            if not is_wildcard:
                yield option.path, name, option.shown.features == "numbers"
    for name in sorted(formula.inputs) if formula else ():
        yield "cost_formula", name, False


def sampling_weights(frame: pl.DataFrame, name: str | None) -> NDArray:
    """How many applicants each row stands for, by the feature `name`."""
    counts = features_of(frame)[name].to_numpy() if name else np.ones(len(frame))
    is_valid = (counts >= 1 / MAX_COUNT) & (counts <= MAX_COUNT)
    wrong = np.flatnonzero(~is_valid)
    if len(wrong):
        message = f"is the row's weight, so it must be above 0 and at most {MAX_COUNT:,}"
        raise invalid([Fault(row, name, message) for row in frame["place"][wrong[:MAX_FAULTS]]])
    return counts


def _own_costs(frame: pl.DataFrame, good: NDArray, costs: NDArray) -> NDArray:
    """What deciding each row wrongly costs. A misclassification cost overrides the four."""
    given = frame["misclassification"].to_numpy()
    of_a_mistake = np.where(good, costs[:, 2] - costs[:, 0], costs[:, 1] - costs[:, 3])
    return np.where(np.isnan(given), of_a_mistake, given)


def _checked_costs(frame: pl.DataFrame, options: TrainingOptions, overlay: Overlay) -> NDArray:
    """Each row's four, or else the formula's. A row with a misclassification cost may have NaN.

    Such a row gets the formula's if it can, since /predict would decide it with those.
    """
    costs = _stated_costs(frame)
    if not options.cost_formula:
        _check_all_have_costs(frame, costs, None)
        return costs
    formula = CostFormula(**dict(options.cost_formula), vocabulary=overlay.vocabulary)
    errors = _fill_in_costs(costs, frame, formula)
    _check_all_have_costs(frame, costs, errors)
    _check_formula_works(formula, frame)
    return costs


def _stated_costs(frame: pl.DataFrame) -> NDArray:
    """The four costs of the rows that have those or a gain and a loss, and NaN for the others."""
    gain = pl.col("gain")
    from_two = zip(COST_NAMES, (0.0 - gain, pl.col("loss"), 0.0 * gain, 0.0 * gain), strict=True)
    costs = frame.select(pl.coalesce(name, value) for name, value in from_two)
    return costs.to_numpy(order="c", writable=True)


def _fill_in_costs(
    costs: NDArray, frame: pl.DataFrame, formula: CostFormula
) -> dict[int, FormulaError]:
    """Compute the missing `costs` in place. Return the errors of the rows without a result."""
    lacking = np.flatnonzero(np.isnan(costs[:, 0]))
    by_formula = formula.costs(_values(frame[lacking], formula.inputs))
    errors = {}
    for row, computed in zip(lacking.tolist(), by_formula, strict=True):
        if isinstance(computed, FormulaError):
            errors[row] = computed
        else:
            costs[row] = computed
    return errors


def _check_all_have_costs(
    frame: pl.DataFrame, costs: NDArray, errors: dict[int, FormulaError] | None
) -> None:
    """`errors` are the formula's, or None if there is no formula."""
    has_none = np.isnan(costs[:, 0]) & frame["misclassification"].is_null().to_numpy()
    none_has_costs = has_none.all()
    if IS_ASSUMED in frame:
        has_none &= ~frame[IS_ASSUMED].to_numpy()
    if not has_none.any():
        return
    if none_has_costs and errors is None:
        raise InvalidInput(notice("no_costs"))
    rows = np.flatnonzero(has_none)[:MAX_FAULTS].tolist()
    raise invalid([_fault_in_costs(frame, row, (errors or {}).get(row)) for row in rows])


def _fault_in_costs(frame: pl.DataFrame, row: int, error: FormulaError | None) -> Fault:
    problem = as_notice(str(error)) if error else notice("no_costs.row")
    if application_id := frame["application_id"][row]:
        problem = notice("in_application", problem=problem, application_id=application_id)
    return Fault(frame["place"][row], error.field if error else "costs", problem)


def _check_formula_works(formula: CostFormula, frame: pl.DataFrame) -> None:
    """Even if training has no need of it, /predict will."""
    computed = None
    for computed in formula.costs(_values(frame, formula.inputs)):
        if not isinstance(computed, FormulaError):
            return
    if isinstance(computed, FormulaError):
        raise invalid([Fault(None, computed.field, f"works for no application: {computed}")])


def _values(frame: pl.DataFrame, names: Collection[str]) -> Iterator[Values]:
    """For each row, those of the named features that the frame has."""
    inputs = {name: column for name, column in features_of(frame).items() if name in names}
    for _, *values in zip(range(len(frame)), *inputs.values(), strict=True):
        yield dict(zip(inputs, values, strict=True))
