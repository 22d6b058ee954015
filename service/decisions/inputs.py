"""Reading applications for the version that will decide them, a feature at a time."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from cssvm.scoring import Category, Number
from service.decisions.schemas import READING, CostSource
from service.domain.costs import FourCosts, four_costs
from service.domain.errors import Fault
from service.domain.formatting import quote
from service.domain.formulas import FormulaError
from service.domain.values import Value, as_type, is_number
from service.models.artefacts import Artefact

UNKNOWN_FEATURE = "is not a feature of this version; check its spelling"
REQUIRED = "is required; send null if it is unknown"
ONLY_TRAINING = "is for training only; send gain and loss, all four costs, or no costs"
NO_STAKE = "The gain and the loss are both 0, so the costs cannot tell the actions apart."
PLAIN_NUMBERS = {int, float, type(None)}

# An application in its stored form.
Sent = Mapping[str, Any]


@dataclass
class Inputs:
    """A row is an application's place, from 0. A value with a fault is null."""

    columns: dict[str, list[Value]] = field(default_factory=dict)
    # None for those that are to be estimated.
    costs: list[FourCosts | None] = field(default_factory=list)
    cost_sources: list[CostSource] = field(default_factory=list)
    warnings: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    faults: list[Fault] = field(default_factory=list)

    def rows_of(self, names: Iterable[str], rows: Iterable[int]) -> list[dict[str, Value]]:
        return [{name: self.columns[name][row] for name in names} for row in rows]


def read_inputs(
    artefact: Artefact,
    applications: Sequence[Sent],
    reading: int = READING,
    also_known: Container[str] = (),
) -> Inputs:
    """Names that are `also_known`, as to the other version of a split, are no fault."""
    inputs, types = Inputs(), artefact.scorer.encoder.types
    features = [each["features"] for each in applications]
    for name in {**types, **artefact.formula_inputs, **artefact.overlay.types}:
        sent = [each.get(name) for each in features]
        if name not in types and name not in artefact.overlay.types:  # only the formula reads it
            sent = [None if "costs" in e else v for e, v in zip(applications, sent, strict=True)]
        inputs.columns[name] = _read_column(artefact, name, sent, reading, inputs)
    for row, each in enumerate(features):
        if len(each) != len(artefact.known_names) or not artefact.known_names.issuperset(each):
            _check_names(artefact, applications[row], row, also_known, inputs)
    for feature in artefact.scorer.encoder.features:
        unusual = _unusual_values(feature, column := inputs.columns[feature.name])
        for row, value in enumerate(column) if unusual else ():
            if value in unusual and feature.name in applications[row]["features"]:
                inputs.warnings[row].append(f"{feature.name!r} is {unusual[value]}.")
    _read_costs(artefact, applications, inputs)
    return inputs


def _read_column(
    artefact: Artefact, name: str, sent: list[Value], reading: int, inputs: Inputs
) -> list[Value]:
    """The typed values. Any warnings and faults are added to the `inputs`."""
    rule = artefact.rules.get(name)
    if rule and rule.type == "number" and not rule.codes and {*map(type, sent)} <= PLAIN_NUMBERS:
        return sent

    @lru_cache(None, typed=True)  # by type, since True == 1
    def read(value: Value) -> tuple[Value, str | None]:
        if rule and rule.type:
            return (as_type(value, rule.type), None) if reading == 1 else rule.read(value)
        # It had no value in training, so it is read as what it looks like.
        is_text = isinstance(value, bool) or (isinstance(value, str) and not is_number(value))
        return as_type(value, "category" if is_text else "number"), None

    column: list[Value] = [None] * len(sent)
    for row, value in enumerate(sent):
        try:
            column[row], warning = read(value)
            if warning:
                inputs.warnings[row].append(f"{name!r} {warning}")
        except ValueError as error:
            inputs.faults.append(Fault(row, name, str(error)))
    return column


def read_feature(
    artefact: Artefact, name: str, applications: Iterable[Sent], reading: int = READING
) -> list[Value]:
    """For describing applications. A value that is absent, or that cannot be read, is null."""
    sent = [each["features"].get(name) for each in applications]
    return _read_column(artefact, name, sent, reading, Inputs())


def _check_names(
    artefact: Artefact, application: Sent, row: int, also_known: Container[str], inputs: Inputs
) -> None:
    sent, has_costs = application["features"], "costs" in application
    for name in (name for name in inputs.columns if name not in sent):
        is_for_formula = name in artefact.formula_inputs and not has_costs
        if name in artefact.always_needed or is_for_formula:
            inputs.faults.append(Fault(row, name, REQUIRED))
        elif name in artefact.scorer.encoder.types and not (has_costs or artefact.formula):
            inputs.warnings[row].append(
                f"{name!r} was not sent, so the estimated costs are rougher."
            )
    unknown = (name for name in sent if name not in artefact.known_names and name not in also_known)
    inputs.faults += [Fault(row, name, UNKNOWN_FEATURE) for name in unknown]


def _unusual_values(feature: Number | Category, column: list[Any]) -> dict[Value, str]:
    """What to say of each value that is unlike those in training."""
    if isinstance(feature, Number) and not feature.unseen_special:
        with suppress(TypeError):  # a null has no order
            if feature.knots[0] <= min(column) and max(column) <= feature.knots[-1]:
                return {}
    values: set[Any] = set(column)
    found: dict[Value, str] = {}
    if None in values:
        values.remove(None)
        if not (feature.flags_missing if isinstance(feature, Number) else None in feature.places):
            found[None] = "missing, which it never was in training"
    if isinstance(feature, Category):
        for value in values - feature.places.keys():
            found[value] = f"{quote(value)}, a category that this version does not know"
        return found
    low, high = feature.knots[0], feature.knots[-1]
    for value in [
        each for each in values if not low <= each <= high and each not in feature.special
    ]:
        found[value] = f"{value:.12g}, outside its training range, {low:.12g} to {high:.12g}"
    for value in values.intersection(feature.unseen_special):
        found[value] = f"{value:.12g}, a special value that no row had in training"
    return found


def _read_costs(artefact: Artefact, applications: Sequence[Sent], inputs: Inputs) -> None:
    """Each application's own costs, or else the formula's."""
    faulty, without = {fault.row for fault in inputs.faults}, []
    for row, each in enumerate(applications):
        costs = four_costs(each["costs"]) if "costs" in each else None
        inputs.costs.append(costs)
        inputs.cost_sources.append("request" if costs else "estimated")
        if costs and costs[:2] == costs[2:]:
            inputs.warnings[row].append(NO_STAKE)
        elif not costs and row not in faulty:
            without.append(row)
    for row in without:
        if "costs" in applications[row]:
            inputs.faults.append(Fault(row, "misclassification", ONLY_TRAINING))
        for part in ("gain", "loss"):
            if applications[row]["features"].get(name := artefact.mapped.get(part, "")):
                warning = f"{name!r} was not used as the {part}; send that under `costs`."
                inputs.warnings[row].append(warning)
    if artefact.formula and without:
        computed = artefact.formula.costs(inputs.rows_of(artefact.formula_inputs, without))
        for row, result in zip(without, computed, strict=True):
            if isinstance(result, FormulaError):
                inputs.faults.append(Fault(row, result.field, str(result)))
            else:
                inputs.costs[row], inputs.cost_sources[row] = result, "formula"
