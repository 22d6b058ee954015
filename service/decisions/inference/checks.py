"""Refusing tensors before they become rows, in which one fault could repeat 10,000 times.

Whatever is refused here, /predict would refuse too. It finds the faults that these checks leave.
"""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import FailFast, TypeAdapter, ValidationError

from service.core.application import FeatureValue, Identifier, Moment
from service.core.costs import COST_NAMES, Money, Stake
from service.core.errors import Fault, TooLarge, invalid, validation_faults
from service.core.input_rules import InputRule
from service.core.notices import notice
from service.decisions.inference.translation import PREFIX, Columns, TensorInputs, input_name
from service.decisions.inputs import PLAIN_NUMBERS
from service.models.artefacts import Artefact

MEGABYTE = 2**20
# As rows, tensors may take MAX_GROWTH times their body. Only very long names of one-byte values
# grow more. The limit stays within these bounds, of which the upper is that of /predict.
MAX_GROWTH = 100
LOWEST_LIMIT = 16 * MEGABYTE
HIGHEST_LIMIT = 512 * MEGABYTE


def _column_of(kind: Any) -> TypeAdapter:
    return TypeAdapter(Annotated[list[kind], FailFast()])


FEATURE_COLUMN = _column_of(FeatureValue)
OTHER_COLUMNS = {
    "application_id": _column_of(Identifier | None),
    "applied_at": _column_of(Moment | None),
    **dict.fromkeys(("gain", "loss"), _column_of(Stake)),
    **dict.fromkeys(COST_NAMES, _column_of(Money)),
}


def check_names(inputs: TensorInputs, known: Collection[str], needed: Collection[str] = ()) -> None:
    sent = inputs.request.features
    unknown = [name for name in sent if name not in known]
    missing = sorted({*needed} - {*sent})
    faults = [Fault(None, input_name(name), notice("unknown_feature")) for name in unknown]
    faults += [Fault(None, input_name(name), notice("required")) for name in missing]
    if faults:
        raise invalid(faults)


def check_size(inputs: TensorInputs, body_bytes: int) -> None:
    limit = min(max(MAX_GROWTH * body_bytes, LOWEST_LIMIT), HIGHEST_LIMIT)
    if inputs.bytes_as_rows > limit:
        raise TooLarge(
            f"As applications, these tensors would take {inputs.bytes_as_rows / MEGABYTE:,.0f} MB, "
            f"but a body of this size may grow to {limit / MEGABYTE:,.0f} MB; send fewer at once."
        )


def check_values(columns: Columns, artefacts: list[Artefact]) -> None:
    """Names the first faulty value of each tensor."""
    found = (
        _fault_in_form(name, values) or _fault_in_reading(name, values, artefacts)
        for name, values in columns.items()
    )
    faults = [fault for fault in found if fault]
    if faults:
        raise invalid(faults)


def _fault_in_form(name: str, values: list[Any]) -> Fault | None:
    try:
        OTHER_COLUMNS.get(name, FEATURE_COLUMN).validate_python(values)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        [fault] = validation_faults([first])
        return Fault(int(first["loc"][0]) + 1, name, fault.problem)
    return None


def _fault_in_reading(name: str, values: list[Any], artefacts: list[Artefact]) -> Fault | None:
    """Only if no version can read the value, since its row may go to any of them."""
    if name in OTHER_COLUMNS or not artefacts:
        return None
    rules = [_number_rule(artefact, name.removeprefix(PREFIX)) for artefact in artefacts]
    number_rules = [rule for rule in rules if rule]
    if len(number_rules) < len(artefacts):
        return None
    readable = set()
    for row, value in enumerate(values, 1):
        if type(value) in PLAIN_NUMBERS or value in readable:
            continue
        problems = [_problem_with(value, rule) for rule in number_rules]
        if all(problems):
            return Fault(row, name, problems[0])
        readable.add(value)
    return None


def _number_rule(artefact: Artefact, feature: str) -> InputRule | None:
    """None unless the version reads the feature as a number in every application."""
    is_read = feature in artefact.read_whatever_the_costs
    rule = artefact.rules.get(feature)
    return rule if is_read and rule and rule.type == "number" else None


def _problem_with(value: bool | str, rule: InputRule) -> str:
    try:
        rule.read(value)
    except ValueError as error:
        return str(error)
    return ""
