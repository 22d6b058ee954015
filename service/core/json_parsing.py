"""Reading a JSON body into a request."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from service.core.errors import InvalidInput, invalid, validation_faults

NOT_AN_OBJECT = "Send a JSON object, with 'Content-Type: application/json'."
TOO_DEEP = "The JSON is nested too deeply; no request has more than 4 levels."

Shape = TypeVar("Shape", bound=BaseModel)


def json_object(data: bytes) -> dict[str, Any]:
    try:
        body = json.loads(data)
    except RecursionError:
        raise InvalidInput(TOO_DEEP) from None
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InvalidInput(NOT_AN_OBJECT)
    return body


def parse_json(data: bytes, shape: type[Shape]) -> Shape:
    try:
        return shape.model_validate(json_object(data))
    except ValidationError as error:
        raise invalid(validation_faults(error.errors(include_input=False))) from None
