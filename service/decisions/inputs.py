"""Checking an application against the version that will decide it."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import count

from cssvm.scoring import Category, Number
from service.decisions.schemas import READING, CostSource
from service.domain.application import Application
from service.domain.costs import FourCosts, four_costs
from service.domain.errors import Fault, invalid
from service.domain.formatting import quote
from service.domain.formulas import FormulaError
from service.domain.input_rules import InputRule
from service.domain.values import Value, as_type, is_number
from service.models.artefacts import Artefact

UNKNOWN_FEATURE = "is not a feature of this version; check its spelling"
REQUIRED = "is required; send null if it is unknown"
NO_STAKE = "The gain and the loss are both 0, so the costs cannot tell the actions apart."


@dataclass
class Input:
    features: dict[str, Value]
    # None until they are estimated.
    costs: FourCosts | None = None
    cost_source: CostSource = "estimated"
    warnings: list[str] = field(default_factory=list)
    application_id: str | None = None
    explain: bool = False
    # What a fault calls it.
    row: int | None = None


def read_inputs(
    artefact: Artefact,
    applications: Sequence[Application],
    rows: Sequence[int] | None = None,
    reading: int = READING,
    explain: bool = False,
    also_known: Container[str] = (),
) -> list[Input]:
    """Raises, naming every fault, unless all the applications can be decided.

    A fault names the application by its place from 1, or else by its entry in `rows`.
    Names that are `also_known`, as to the other version of a split, are no fault.
    """
    faults: list[Fault] = []
    inputs = [
        _read(artefact, application, row, faults, reading, also_known)
        for row, application in zip(rows or count(1), applications, strict=False)
    ]
    if faults:
        raise invalid(faults)
    for each, application, row in zip(inputs, applications, rows or count(1), strict=False):
        each.application_id, each.explain, each.row = application.application_id, explain, row
    return inputs


def read_value(rule: InputRule, value: Value, reading: int) -> tuple[Value, str | None]:
    """The typed value, and any warning about it."""
    return (as_type(value, rule.type or "number"), None) if reading == 1 else rule.read(value)


def read_any_feature(artefact: Artefact, name: str, value: Value) -> Value:
    """A feature that had no value in training has no type, so it is read as what it looks like."""
    if (rule := artefact.rules.get(name)) and rule.type:
        return rule.read(value)[0]
    is_text = isinstance(value, bool) or (isinstance(value, str) and not is_number(value))
    return as_type(value, "category" if is_text else "number")


def _read(
    artefact: Artefact,
    application: Application,
    row: int,
    faults: list[Fault],
    reading: int,
    also_known: Container[str],
) -> Input:
    sent, encoder, rules = application.features, artefact.scorer.encoder, artefact.rules
    formula = None if application.costs else artefact.formula
    wanted = encoder.types | artefact.formula_inputs if formula else encoder.types

    faults_before, features, warnings = len(faults), {}, []
    for name in wanted:
        try:
            features[name], warning = read_value(rules[name], sent[name], reading)
            if warning:
                warnings.append(f"{name!r} {warning}")
        except KeyError:
            if name in artefact.required or (formula and name in artefact.formula_inputs):
                faults.append(Fault(row, name, REQUIRED))
            elif not (application.costs or formula):
                warnings.append(f"{name!r} was not sent, so the estimated costs are rougher.")
            features[name] = None
        except ValueError as error:
            faults.append(Fault(row, name, str(error)))
    for name in artefact.overlay.types:
        if name not in sent and name in artefact.overlay.adjust_inputs:
            faults += {Fault(row, name, REQUIRED)} - {*faults[faults_before:]}
        elif name not in wanted:
            try:
                features[name] = read_any_feature(artefact, name, sent.get(name))
            except ValueError as error:
                faults.append(Fault(row, name, str(error)))
    faults += [
        Fault(row, name, UNKNOWN_FEATURE)
        for name in sent
        if name not in artefact.known_names and name not in also_known
    ]
    if len(faults) > faults_before:
        return Input(features)

    warnings += filter(
        None,
        (_unusual_value_warning(f, features[f.name]) for f in encoder.features if f.name in sent),
    )
    if application.costs:
        if costs := four_costs(application.costs.given()):
            if costs[0] == costs[2] and costs[1] == costs[3]:
                warnings.append(NO_STAKE)
            return Input(features, costs, "request", warnings)
        message = "is for training only; send gain and loss, all four costs, or no costs"
        faults.append(Fault(row, "misclassification", message))
    for part in ("gain", "loss"):
        if sent.get(name := artefact.mapped.get(part, "")):
            warnings.append(f"{name!r} was not used as the {part}; send that under `costs`.")
    if formula:
        [computed] = formula.costs([features])
        if not isinstance(computed, FormulaError):
            return Input(features, computed, "formula", warnings)
        faults.append(Fault(row, computed.field, str(computed)))
    return Input(features, warnings=warnings)


def _unusual_value_warning(feature: Number | Category, value: Value) -> str | None:
    if value is None:
        known = feature.flags_missing if isinstance(feature, Number) else None in feature.places
        return None if known else f"{feature.name!r} is missing, which it never was in training."
    if isinstance(feature, Category):
        if value not in feature.places:
            return (
                f"{feature.name!r} is {quote(value)}, a category that this version does not know."
            )
        return None
    if value in feature.unseen_special:
        return f"{feature.name!r} is {value:.12g}, a special value that no row had in training."
    low, high = feature.knots[0], feature.knots[-1]
    if low <= float(value) <= high or value in feature.special:
        return None
    return (
        f"{feature.name!r} is {value:.12g}, outside its training range, {low:.12g} to {high:.12g}."
    )
