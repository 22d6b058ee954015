"""From an inference request to the body for /predict, and from its reply back."""

import json
import math
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import BaseModel, Field, StrictBool
from pydantic_core import to_json

from service.core.costs import COST_NAMES
from service.core.errors import Fault, InvalidInput, invalid
from service.core.fields import Text, at_most
from service.core.json_parsing import parse_json
from service.core.size_limits import MAX_FEATURES
from service.decisions.inference.tensors import Tensor, encode

# The inputs that are no features.
FIELDS = ("application_id", "applied_at")
COSTS = ("gain", "loss", *COST_NAMES)
# It marks a feature that has the name of one of those.
PREFIX = "feature."
# Each of their values is a JSON list.
LISTS = ("reasons", "warnings", "notices")
OUTPUTS = {
    **dict.fromkeys(("decision", "decision_id", "application_id", "rule"), "BYTES"),
    **dict.fromkeys(("probability_bad", "expected_cost", "score"), "FP64"),
    "version": "INT64",
    **dict.fromkeys(LISTS, "BYTES"),
    "cost_source": "BYTES",
    "points": "FP64",
    "risk_grade": "BYTES",
    "offers": "BYTES",
}
# Only some versions give these. If one is asked for by name, this is its value for the others.
IF_ABSENT = {"points": math.nan, "risk_grade": ""}
# About what JSON takes for an application without features, and for a value without its name.
ROW_BYTES = 80
VALUE_BYTES = 12

# Each tensor's values, by its name.
Columns = dict[str, list[Any]]


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class WantedOutput(BaseModel):
    name: Literal[(*OUTPUTS,)]  # type: ignore[valid-type]
    parameters: OutputParameters | None = None


class InferenceParameters(BaseModel):
    binary_data_output: bool = False
    dry_run: StrictBool = False


class InferenceRequest(BaseModel):
    """Clients add parameters of their own, so unknown ones are passed over."""

    id: Text | None = None
    parameters: InferenceParameters | None = None
    inputs: list[Tensor] = Field(min_length=1)
    outputs: list[WantedOutput] | None = Field(None, max_length=len(OUTPUTS))

    _is_not_too_long = at_most(MAX_FEATURES + len(FIELDS + COSTS), "inputs")

    @property
    def dry_run(self) -> bool:
        return bool(self.parameters and self.parameters.dry_run)

    @property
    def features(self) -> list[str]:
        """As the version names them."""
        names = (tensor.name for tensor in self.inputs)
        return [name.removeprefix(PREFIX) for name in names if name not in FIELDS + COSTS]

    def wants_binary(self, output: WantedOutput) -> bool:
        if output.parameters and output.parameters.binary_data is not None:
            return output.parameters.binary_data
        return bool(self.parameters and self.parameters.binary_data_output)


class TensorInputs(NamedTuple):
    """A request whose tensors fit together. No row has been built yet."""

    request: InferenceRequest
    binary: bytes
    # About the size of the body for /predict, in which every row repeats every name.
    bytes_as_rows: int

    def columns(self) -> Columns:
        columns = {}
        start = 0
        for tensor in self.request.inputs:
            end = start + tensor.binary_size
            columns[tensor.name] = tensor.values(self.binary[start:end])
            start = end
        return columns


class _Prediction(msgspec.Struct):
    """Its decisions' fields stay JSON, since their notices would be many times as large parsed."""

    model: str
    version: int
    decisions: list[dict[str, msgspec.Raw]]


def read_tensors(data: bytes, json_bytes: int | None) -> TensorInputs:
    """Parse the body, and check that its tensors fit together. Binary data follows `json_bytes`."""
    end = len(data) if json_bytes is None else json_bytes
    request = parse_json(data[:end], InferenceRequest)
    _check_sent_once(request.inputs)
    counts = {tensor.count() for tensor in request.inputs}
    if len(counts) > 1:
        raise InvalidInput("Every input must have one value for each application.")
    if end + sum(tensor.binary_size for tensor in request.inputs) != len(data):
        raise InvalidInput("The inputs' binary_data_size do not add up to the body's length.")
    row_bytes = sum(len(json.dumps(tensor.name)) + VALUE_BYTES for tensor in request.inputs)
    return TensorInputs(request, data[end:], len(data) + counts.pop() * (ROW_BYTES + row_bytes))


def to_predict(model: str, version: int | None, dry_run: bool, columns: Columns) -> bytes:
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    body = {
        "model": model,
        "version": version,
        "applications": list(map(_application, rows)),
        "dry_run": dry_run,
    }
    return json.dumps(body).encode()


def from_predict(request: InferenceRequest, reply: bytes) -> tuple[bytes, bytes]:
    """The response's JSON, and the binary data that follows it."""
    prediction = msgspec.json.decode(reply, type=_Prediction)
    outputs = []
    binary = []
    for wanted in _wanted_outputs(request, prediction):
        datatype = OUTPUTS[wanted.name]
        values = [_output_value(decision, wanted.name) for decision in prediction.decisions]
        output = {"name": wanted.name, "datatype": datatype, "shape": [len(values)]}
        if request.wants_binary(wanted):
            binary.append(encode(datatype, values))
            outputs.append(output | {"parameters": {"binary_data_size": len(binary[-1])}})
        else:
            outputs.append(output | {"data": values})
    response = {"model_name": prediction.model, "model_version": str(prediction.version)}
    if request.id is not None:
        response["id"] = request.id
    return to_json(response | {"outputs": outputs}, inf_nan_mode="null"), b"".join(binary)


def input_name(feature: str) -> str:
    is_taken = feature in FIELDS + COSTS or feature.startswith(PREFIX)
    return PREFIX + feature if is_taken else feature


def _check_sent_once(tensors: list[Tensor]) -> None:
    """`amount` and `feature.amount` are the same input."""
    seen = set()
    for tensor in tensors:
        name = tensor.name
        if name.startswith(PREFIX):
            name = input_name(name.removeprefix(PREFIX))
        if name in seen:
            raise invalid([Fault(None, tensor.name, "is sent twice")])
        seen.add(name)


def _application(row: dict[str, Any]) -> dict[str, Any]:
    amounts = {name: row.pop(name, None) for name in COSTS}
    costs = {name: amount for name, amount in amounts.items() if amount is not None}
    fields = {name: row.pop(name, None) for name in FIELDS}
    features = {name.removeprefix(PREFIX): value for name, value in row.items()}
    return fields | {"costs": costs or None, "features": features}


def _wanted_outputs(request: InferenceRequest, prediction: _Prediction) -> list[WantedOutput]:
    """Each once. Unasked, an output that may be absent comes only if every decision has it.

    Only declines have offers, so those come if any decision has them.
    """
    if request.outputs:
        return list({output.name: output for output in request.outputs}.values())
    decisions = prediction.decisions
    absent = {name for name in IF_ABSENT if any(name not in decision for decision in decisions)}
    if not any("offers" in decision for decision in decisions):
        absent.add("offers")
    return [WantedOutput(name=name) for name in OUTPUTS if name not in absent]


def _output_value(decision: dict[str, msgspec.Raw], name: str) -> Any:
    if name in (*LISTS, "offers"):
        return str(decision.get(name, b"[]"), "utf-8")
    return msgspec.json.decode(decision[name]) if name in decision else IF_ABSENT[name]
