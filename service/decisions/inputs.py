"""Checking an application against the version that will decide it."""

from dataclasses import dataclass, field

from cssvm.scoring import Category, Number
from service.decisions.schemas import CostSource
from service.domain.application import Application
from service.domain.costs import FourCosts, four_costs
from service.domain.errors import Fault, invalid
from service.domain.formatting import quote
from service.domain.formulas import FormulaError
from service.domain.values import Value, as_type
from service.ingest.uploads import Upload
from service.models.artefacts import Artefact

UNKNOWN_FEATURE = "is not a feature of this version; check its spelling"


@dataclass
class Input:
    features: dict[str, Value]
    # None until they are estimated.
    costs: FourCosts | None = None
    cost_source: CostSource = "estimated"
    warnings: list[str] = field(default_factory=list)
    application_id: str | None = None


def read_inputs(artefact: Artefact, upload: Upload) -> list[Input]:
    """Raises, naming every fault, unless all the applications can be decided."""
    faults: list[Fault] = []
    inputs = [
        _read(artefact, application, row, faults)
        for row, application in zip(upload.rows, upload.applications, strict=True)
    ]
    if faults:
        raise invalid(faults)
    for each, application in zip(inputs, upload.applications, strict=True):
        each.application_id = application.application_id
    return inputs


def _read(artefact: Artefact, application: Application, row: int, faults: list[Fault]) -> Input:
    sent, encoder = application.features, artefact.scorer.encoder
    formula = None if application.costs else artefact.formula
    required = encoder.types | artefact.formula_inputs if formula else encoder.types

    faults_before, features, ranges = len(faults), {}, artefact.usual_ranges
    for name, kind in required.items():
        try:
            value = sent[name]
            is_read = kind == "number" and (type(value) is float or type(value) is int)
            features[name] = value if is_read else as_type(value, kind)
        except KeyError:
            faults.append(Fault(row, name, "is required; send null if it is unknown"))
        except ValueError as error:
            faults.append(Fault(row, name, str(error)))
    faults += [
        Fault(row, name, UNKNOWN_FEATURE)
        for name in sent
        if name not in required and name not in artefact.unused
    ]
    if len(faults) > faults_before:
        return Input(features)

    warnings = []
    for each in encoder.features:
        value, usual = features[each.name], ranges.get(each.name)
        is_usual = usual and value is not None and usual[0] <= float(value) <= usual[1]
        if not is_usual and (text := _unusual_value_warning(each, value)):
            warnings.append(text)
    if application.costs:
        if costs := four_costs(application.costs.given()):
            return Input(features, costs, "request", warnings)
        message = "is for training only; send gain and loss, all four costs, or no costs"
        faults.append(Fault(row, "misclassification", message))
    for part in ("gain", "loss"):
        if sent.get(name := artefact.mapped.get(part, "")):
            warnings.append(f"{name!r} was not used as the {part}; send that under `costs`.")
    if formula:
        try:
            return Input(features, formula.costs(features), "formula", warnings)
        except FormulaError as error:
            faults.append(Fault(row, error.field, str(error)))
    return Input(features, warnings=warnings)


def _unusual_value_warning(feature: Number | Category, value: Value) -> str | None:
    """For a missing value, a category, or a number outside its usual range."""
    if value is None:
        known = feature.flags_missing if isinstance(feature, Number) else None in feature.places
        return None if known else f"{feature.name!r} is missing, which it never was in training."
    if isinstance(feature, Category):
        if value not in feature.places:
            return (
                f"{feature.name!r} is {quote(value)}, a category that this version does not know."
            )
        return None
    low, high = feature.knots[0], feature.knots[-1]
    return f"{feature.name!r} is far outside its training range, {low:g} to {high:g}."
