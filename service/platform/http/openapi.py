"""OpenAPI entries for the routes that read their own bodies, so as to check the key first."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

REFERENCE = "#/components/schemas/{model}"
MAX_IDEMPOTENCY_KEY_LENGTH = 255
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key gets the first reply, and stores nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_IDEMPOTENCY_KEY_LENGTH},
}
RETRIABLE = {"parameters": [IDEMPOTENCY_KEY]}


def raw_body_docs(
    shape: type[BaseModel], examples: dict[str, Any], other_media: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A route's `openapi_extra`. Name `shape` in `add_schemas` too."""
    body = {"schema": {"$ref": REFERENCE.format(model=shape.__name__)}, "examples": examples}
    content = {"application/json": body, **(other_media or {})}
    return {"requestBody": {"required": True, "content": content}, **RETRIABLE}


def add_schemas(app: FastAPI, *shapes: type[BaseModel]) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        _, found = models_json_schema(
            [(shape, "validation") for shape in shapes], ref_template=REFERENCE
        )
        document["components"]["schemas"].update(found["$defs"])
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def file_body_docs(csv_examples: dict[str, Any]) -> dict[str, Any]:
    """The `other_media` of a route that takes a file."""
    binary = {"type": "string", "format": "binary"}
    return {
        "text/csv": {"schema": {"type": "string"}, "examples": csv_examples},
        "application/octet-stream": {"schema": binary},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": binary}}},
    }
