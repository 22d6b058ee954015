"""Turning stored applications into the arrays that a training uses."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from service.domain.application import Record
from service.domain.costs import FourCosts, four_costs
from service.domain.errors import Fault, InvalidInput, invalid
from service.domain.formatting import quote
from service.domain.formulas import CostFormula, FormulaError
from service.domain.training_data import TrainingData
from service.domain.values import FeatureType, Value, as_category
from service.training.schemas import TrainingOptions

UNKNOWN_COSTS = (np.nan, np.nan, np.nan, np.nan)


class Counts(NamedTuple):
    without_outcome: int
    # The labelled rows, by where their costs came from.
    cost_sources: dict[str, int]


class _RowFacts(NamedTuple):
    """What training needs of an application, apart from its features."""

    good: bool
    cost_source: str
    own_cost: float
    costs: FourCosts
    date: str
    profit: float | None


def read_training_data(
    records: Iterable[Record],
    types: Mapping[str, FeatureType | None],
    options: TrainingOptions,
    with_features: bool = True,
) -> tuple[TrainingData, Counts]:
    """The applications that have an outcome. An error names a row by its place in the data set."""
    formula = _checked_formula(types, options)
    used = {name: kind for name, kind in types.items() if kind and name not in options.exclude}
    if not used:
        raise InvalidInput("No feature with values is left to train on; exclude fewer.")
    grouped = {name: types[name] or "number" for name in options.groups or ()}
    if not with_features:
        used, grouped = {}, {}
    columns: dict[str, list[Value]] = {name: [] for name in used | grouped}
    categories = [name for name, kind in types.items() if kind == "category"]
    facts, faults, rows = list[_RowFacts](), list[Fault](), 0
    computed, formula_works = None, False
    for rows, record in enumerate(records, 1):
        if record["outcome"] is None:
            continue
        stored = record["features"]
        features = stored | {name: as_category(stored.get(name)) for name in categories}
        computed = _by_formula(formula, features)
        formula_works |= isinstance(computed, tuple)
        try:
            facts.append(_row_facts(record, computed))
        except ValueError as error:
            field = error.field if isinstance(error, FormulaError) else "costs"
            message = f"{error} (application {quote(record['application_id'])})"
            faults.append(Fault(rows, field, message))
        for name, values in columns.items():
            values.append(features.get(name))
    if faults and not (facts or formula):
        raise InvalidInput("No application has costs; store some, or train with a cost_formula.")
    if faults:
        raise invalid(faults)
    if isinstance(computed, FormulaError) and not formula_works:
        raise invalid([Fault(None, computed.field, f"works for no application: {computed}")])
    counts = Counts(rows - len(facts), dict(Counter(each.cost_source for each in facts)))
    return _as_arrays(facts, columns, used, grouped), counts


def _as_arrays(
    facts: list[_RowFacts],
    columns: dict[str, list[Value]],
    used: dict[str, FeatureType],
    grouped: dict[str, FeatureType],
) -> TrainingData:
    groups = np.array([columns[name] for name in grouped], object)
    return TrainingData(
        types=used,
        columns={
            name: np.array(columns[name], float if kind == "number" else object)
            for name, kind in used.items()
        },
        positive=np.array([each.good for each in facts], bool),
        own_costs=np.array([each.own_cost for each in facts], float),
        costs=np.array([each.costs for each in facts], float).reshape(-1, 4),
        dates=np.array([each.date for each in facts], object),
        profits=np.array([each.profit for each in facts], float),
        group_types=grouped,
        groups=groups.reshape(len(grouped), len(facts)).T,
    )


def _checked_formula(
    types: Mapping[str, FeatureType | None], options: TrainingOptions
) -> CostFormula | None:
    formula = CostFormula(**dict(options.cost_formula)) if options.cost_formula else None
    named = {
        "exclude": options.exclude,
        "groups": options.groups or [],
        "labels": list(options.labels or ()),
        "cost_formula": sorted(formula.inputs) if formula else [],
    }
    faults = [
        Fault(None, option, f"{quote(name)} is not a feature of the data set")
        for option, names in named.items()
        for name in names
        if name not in types
    ]
    if faults:
        raise invalid(faults)
    return formula


def _by_formula(
    formula: CostFormula | None, features: Mapping[str, Value]
) -> FourCosts | FormulaError | None:
    try:
        return formula.costs(features) if formula else None
    except FormulaError as error:
        return error


def _row_facts(record: Record, computed: FourCosts | FormulaError | None) -> _RowFacts:
    day = (record["applied_at"] or "")[: len("2026-01-31")]
    is_good = record["outcome"] == "good"
    return _RowFacts(is_good, *_costs(record, computed), day, record.get("realised_profit"))


def _costs(
    record: Record, computed: FourCosts | FormulaError | None
) -> tuple[str, float, FourCosts]:
    """The source of the costs, the applicant's own cost, and the four costs."""
    given = record["costs"]
    if given and "misclassification" in given:
        # The formula is what /predict would use, so decisions on this row are measured with it.
        quoted = computed if isinstance(computed, tuple) else UNKNOWN_COSTS
        return "misclassification", given["misclassification"], quoted
    four = four_costs(given) if given else computed
    if not isinstance(four, tuple):
        raise four or ValueError("there are no costs; store some, or train with a cost_formula")
    own = four[2] - four[0] if record["outcome"] == "good" else four[1] - four[3]
    return "application" if given else "formula", own, four
