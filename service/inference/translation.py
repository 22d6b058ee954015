"""From an inference request to the body for /predict, and from its reply back."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool
from pydantic_core import from_json, to_json

from service.domain.costs import COST_NAMES
from service.domain.errors import Fault, InvalidInput, invalid
from service.domain.fields import Text, at_most
from service.domain.json_parsing import parse_json
from service.domain.size_limits import MAX_FEATURES
from service.inference.tensors import Tensor, encode
from service.models.artefacts import Artefact

# The inputs that are no features.
FIELDS, COSTS = ("application_id", "applied_at"), ("gain", "loss", *COST_NAMES)
# It marks a feature that has the name of one of those.
PREFIX = "feature."
OUTPUTS = {
    **dict.fromkeys(("decision", "decision_id", "application_id", "rule"), "BYTES"),
    **dict.fromkeys(("probability_bad", "expected_cost", "score"), "FP64"),
    "version": "INT64",
    # Each value is a JSON list.
    **dict.fromkeys(("reasons", "warnings", "notices"), "BYTES"),
}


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


def to_predict(
    model: str, version: int | None, json_bytes: int | None, _: object, data: bytes
) -> tuple[bytes, InferenceRequest]:
    """The body, and the request without its inputs. Binary data follows after `json_bytes`."""
    end = len(data) if json_bytes is None else json_bytes
    request, columns = parse_json(data[:end], InferenceRequest), dict[str, list[Any]]()
    for tensor in request.inputs:
        if tensor.name in columns:
            raise invalid([Fault(None, tensor.name, "is sent twice")])
        start, end = end, end + tensor.binary_size
        columns[tensor.name] = tensor.values(data[start:end])
    if end != len(data):
        raise InvalidInput("The inputs' binary_data_size do not add up to the body's length.")
    if len({len(each) for each in columns.values()}) > 1:
        raise InvalidInput("Every input must have one value for each application.")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    body = {"model": model, "version": version, "applications": list(map(_application, rows))}
    body["dry_run"] = bool(request.parameters and request.parameters.dry_run)
    return json.dumps(body).encode(), request.model_copy(update={"inputs": []})


def from_predict(request: InferenceRequest, reply: bytes) -> tuple[bytes, bytes]:
    """The response's JSON, and the binary data that follows it."""
    prediction, outputs, binary = from_json(reply), [], b""
    in_binary = bool(request.parameters and request.parameters.binary_data_output)
    for wanted in request.outputs or [WantedOutput(name=name) for name in OUTPUTS]:
        found = (each.get(wanted.name, []) for each in prediction["decisions"])
        values = [json.dumps(each) if isinstance(each, list) else each for each in found]
        output = {"name": wanted.name, "datatype": OUTPUTS[wanted.name], "shape": [len(values)]}
        own = wanted.parameters.binary_data if wanted.parameters else None
        if in_binary if own is None else own:
            binary += (content := encode(OUTPUTS[wanted.name], values))
            outputs.append(output | {"parameters": {"binary_data_size": len(content)}})
        else:
            outputs.append(output | {"data": values})
    response = {"model_name": prediction["model"], "model_version": str(prediction["version"])}
    response |= {"id": request.id} if request.id is not None else {}
    return to_json(response | {"outputs": outputs}), binary


def describe_tensors(artefact: Artefact) -> dict[str, list[dict[str, Any]]]:
    """The inputs are the features that the version reads. An id and costs are optional."""
    types = {**artefact.overlay.types, **artefact.formula_inputs, **artefact.scorer.encoder.types}
    inputs = {
        _input_name(name): "FP64" if types[name] == "number" else "BYTES" for name in sorted(types)
    }
    return {
        side: [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in tensors.items()]
        for side, tensors in (("inputs", inputs), ("outputs", OUTPUTS))
    }


def _input_name(feature: str) -> str:
    is_taken = feature in FIELDS + COSTS or feature.startswith(PREFIX)
    return PREFIX + feature if is_taken else feature


def _application(row: dict[str, Any]) -> dict[str, Any]:
    costs = {name: each for name in COSTS if (each := row.pop(name, None)) is not None}
    return {name: row.pop(name, None) for name in FIELDS} | {
        "costs": costs or None,
        "features": {name.removeprefix(PREFIX): each for name, each in row.items()},
    }
