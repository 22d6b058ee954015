"""Every error as RFC 9457 problem details, or under /v2 in the Open Inference Protocol's form."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPMethod, HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match
from starlette.types import Scope

from service.core.errors import (
    Fault,
    InvalidInput,
    NotFound,
    ServiceError,
    Unreadable,
    invalid,
    validation_faults,
)
from service.core.json_parsing import NOT_AN_OBJECT, TOO_DEEP
from service.platform.db.engine import OUTAGE_ERRORS, outage
from service.platform.http.dependencies import own_path

EXPECTED_ERRORS = (ServiceError, ClientDisconnect, *OUTAGE_ERRORS)
FAILED = "The service failed; its log has the cause under {}."
MEDIA_TYPE = "application/problem+json"
INFERENCE_PREFIX = "/v2"
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
ADVICE = {
    400: "The body could not be read; send it as UTF-8 JSON, or as a well-formed upload.",
    404: "There is no such route; /docs lists them.",
    405: "This route does not take that method; /docs lists the ones it does.",
}
CODES = {404: NotFound.general_code, 405: "wrong_method"}
FAULT_SCHEMA = {
    "type": "object",
    "properties": {
        "row": {"type": ["integer", "null"]},
        "field": {"type": ["string", "null"]},
        "message": {"type": "string"},
        "code": {"type": "string"},
    },
}
SCHEMA = {
    "type": "object",
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string"},
        "code": {"type": "string"},
        "errors": {"type": "array", "items": FAULT_SCHEMA},
    },
}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {MEDIA_TYPE: {"schema": SCHEMA}}}
    for status, description in (
        ("4XX", "The request is at fault, and nothing was stored."),
        (503, "The database or identity provider is down; retry after `Retry-After` seconds."),
    )
}


def problem(
    status: int,
    code: str,
    detail: str,
    faults: Sequence[Fault] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "code": code,
        "errors": [
            {
                "row": fault.row,
                "field": fault.field,
                "message": fault.message,
                "code": fault.notice.code,
            }
            for fault in faults
        ],
    }
    # ASCII escapes can carry any text that a faulty request held.
    return Response(json.dumps(body), status, headers or HEADERS.get(status), MEDIA_TYPE)


def _protocol_error(
    status: int,
    detail: str,
    faults: Sequence[Fault] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    """The protocol's clients read one text, and know a faulty request as a 400."""
    # A misspelt tensor is the same fault in every row.
    distinct: dict[tuple[str | None, str], Fault] = {}
    for fault in faults:
        distinct.setdefault((fault.field, fault.message), fault)
    further = list(distinct.values())[1:]  # the detail has the first
    text = " ".join([detail, *(f"{fault}." for fault in further)])
    status = 400 if status == InvalidInput.status else status
    body = json.dumps({"error": text})
    return Response(body, status, headers or HEADERS.get(status), "application/json")


def _is_inference(path: str) -> bool:
    return path == INFERENCE_PREFIX or path.startswith(f"{INFERENCE_PREFIX}/")


def as_service_error(error: Exception) -> ServiceError:
    """What to tell the user about one of the EXPECTED_ERRORS, or about a failed validation."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, ClientDisconnect):
        return Unreadable("The connection closed before the body had arrived.")
    if isinstance(error, RequestValidationError):
        # FastAPI starts each location with "body", "query" or "path".
        errors = ({**found, "loc": found["loc"][1:]} for found in error.errors())
        return invalid(validation_faults(errors))
    if isinstance(error, ValidationError):
        return invalid(validation_faults(error.errors()))
    return outage(error)


def problem_for(error: Exception) -> Response:
    refusal = as_service_error(error)
    return problem(refusal.status, refusal.code, refusal.detail, refusal.faults)


def error_reply(path: str, error: Exception) -> Response:
    """In the form that the callers of this path expect."""
    if not _is_inference(path):
        return problem_for(error)
    refusal = as_service_error(error)
    return _protocol_error(refusal.status, refusal.detail, refusal.faults)


def internal_error(scope: Scope) -> Response:
    return error_reply(own_path(scope), ServiceError(FAILED.format(scope.get("request_id"))))


def _allowed_methods(request: Request) -> str:
    """The router names only those of the first route with this path."""

    def has_route(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)

    return ", ".join(filter(has_route, sorted(HTTPMethod)))


def handle_errors(app: FastAPI) -> None:
    for kind in EXPECTED_ERRORS:
        app.exception_handler(kind)(_on_expected_error)
    app.exception_handler(RequestValidationError)(_on_invalid_request)
    app.exception_handler(HTTPException)(_on_http_error)
    app.exception_handler(Exception)(_on_unexpected_error)


async def _on_expected_error(request: Request, error: Exception) -> Response:
    return error_reply(own_path(request.scope), error)


async def _on_invalid_request(request: Request, error: RequestValidationError) -> Response:
    path = own_path(request.scope)
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        cause = f"{first['ctx']['error']} at character {first['loc'][-1]}"
        return error_reply(path, InvalidInput(f"The body is not valid JSON: {cause}."))
    if tuple(first["loc"]) == ("body",) and not isinstance(error.body, dict):
        return error_reply(path, InvalidInput(NOT_AN_OBJECT))
    return error_reply(path, error)


async def _on_http_error(request: Request, error: HTTPException) -> Response:
    path = own_path(request.scope)
    # FastAPI reports whatever stopped it from reading a body as a 400.
    if isinstance(error.__cause__, ServiceError):
        return error_reply(path, error.__cause__)
    if isinstance(error.__cause__, RecursionError):
        return error_reply(path, InvalidInput(TOO_DEEP))
    detail = ADVICE.get(error.status_code, error.detail)
    allowed = error.status_code == 405 and _allowed_methods(request)
    headers = {"Allow": allowed} if allowed else error.headers
    if _is_inference(path):
        return _protocol_error(error.status_code, detail, headers=headers)
    code = CODES.get(error.status_code, Unreadable.general_code)
    return problem(error.status_code, code, detail, headers=headers)


async def _on_unexpected_error(request: Request, _: Exception) -> Response:
    return internal_error(request.scope)
