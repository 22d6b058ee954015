"""Turning stored applications into the arrays that a training uses."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Provenance:
    """What a version's record says about its data."""

    sha256: str
    rows: int
    good: int
    bad: int
    without_outcome: int
    cost_sources: dict[str, int]


def read_training_data(
    records: Iterable[Record], types: Mapping[str, FeatureType | None], options: TrainingOptions
) -> tuple[TrainingData, Provenance]:
    """Faults name a row by its place in the data set."""
    formula = _checked_formula(types, options)
    used = {name: kind for name, kind in types.items() if kind and name not in options.exclude}
    if not used:
        raise InvalidInput("No feature with values is left to train on; exclude fewer.")
    grouped = {name: types[name] or "number" for name in options.groups or ()}
    columns: dict[str, list[Value]] = {name: [] for name in used | grouped}
    categories = [name for name, kind in types.items() if kind == "category"]
    good, own_costs, costs, dates, profits, faults = [], [], [], [], [], []
    digest, sources, rows = hashlib.sha256(), Counter[str](), 0
    computed, formula_works = None, False
    for rows, record in enumerate(records, 1):
        digest.update(json.dumps(record, sort_keys=True).encode() + b"\n")
        if record["outcome"] is None:
            continue
        features = record["features"] | {
            name: as_category(record["features"].get(name)) for name in categories
        }
        computed = _by_formula(formula, features)
        formula_works |= isinstance(computed, tuple)
        try:
            source, own, four = _costs(record, computed)
        except ValueError as error:
            field = error.field if isinstance(error, FormulaError) else "costs"
            faults.append(
                Fault(rows, field, f"{error} (application {quote(record['application_id'])})")
            )
            continue
        sources[source] += 1
        good.append(record["outcome"] == "good")
        own_costs.append(own)
        costs.append(four)
        dates.append((record["applied_at"] or "")[: len("2026-01-31")])
        profits.append(record.get("realised_profit"))
        for name, values in columns.items():
            values.append(features.get(name))
    if faults and not (good or formula):
        raise InvalidInput("No application has costs; store some, or train with a cost_formula.")
    if faults:
        raise invalid(faults)
    if isinstance(computed, FormulaError) and not formula_works:
        raise invalid([Fault(None, computed.field, f"works for no application: {computed}")])
    data = TrainingData(
        used,
        {
            name: np.array(columns[name], float if kind == "number" else object)
            for name, kind in used.items()
        },
        np.array(good, bool),
        np.array(own_costs, float),
        np.array(costs, float).reshape(-1, 4),
        np.array(dates, object),
        np.array(profits, float),
        grouped,
        np.array([columns[name] for name in grouped], object).reshape(len(grouped), len(good)).T,
    )
    counts = len(good), sum(good), len(good) - sum(good), rows - len(good)
    return data, Provenance(digest.hexdigest(), *counts, dict(sources))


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


def _costs(
    record: Record, computed: FourCosts | FormulaError | None
) -> tuple[str, float, FourCosts]:
    """Where the costs came from, the applicant's own, and all four."""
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
