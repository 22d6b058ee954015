"""The protocol's REST routes."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from cssvm import __version__
from service.access.keys import Caller, Scope, has_keys
from service.db.engine import Database
from service.decisions.requests import parse_request
from service.decisions.routes import answer, may_decide
from service.domain.errors import NotFound, UnsupportedFormat
from service.http.auth import needs
from service.http.bodies import LARGE_JSON_BYTES, Body, in_child, in_thread, read_body, size_of
from service.http.dependencies import Db, NameInPath, VersionInPath, idempotency_header
from service.http.openapi import raw_body_docs
from service.http.problems import EXPECTED_ERRORS, HEADERS, as_service_error
from service.inference.translation import (
    InferenceRequest,
    describe_tensors,
    from_predict,
    to_predict,
)
from service.models.versions import find_model
from service.processes.limited import Work

# A request up to this size is translated on the event loop.
TINY_BYTES = 8000
JSON_LENGTH = "Inference-Header-Content-Length"
ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
REFUSED = {"description": "Refused.", "content": {"application/json": {"schema": ERROR}}}
INFER = raw_body_docs(InferenceRequest, {})


class ProtocolRoute(APIRoute):
    """Answers an error as the protocol's clients expect it."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except (*EXPECTED_ERRORS, RequestValidationError) as error:
                refusal = as_service_error(error)
            status = 400 if refusal.status == 422 else refusal.status
            # A misspelt tensor is the same fault in every row.
            distinct = {(each.field, each.message): each for each in refusal.faults[::-1]}
            others = (
                f"{each}." for each in [*distinct.values()][::-1] if each != refusal.faults[0]
            )
            text = " ".join([refusal.detail, *others])
            return Response(
                json.dumps({"error": text}), status, HEADERS.get(status), "application/json"
            )

        return handle


router = APIRouter(
    prefix="/v2",
    tags=["Open Inference Protocol"],
    route_class=ProtocolRoute,
    responses={"4XX": REFUSED, 503: REFUSED},
)
readers = [needs(*Scope)]
Decider = Annotated[Caller, Depends(may_decide)]
JsonBytes = Annotated[int | None, Header(alias=JSON_LENGTH, ge=0)]


@router.get("")
@router.get("/", include_in_schema=False)
async def server_metadata() -> dict[str, Any]:
    return {"name": "cssvm", "version": __version__, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
def server_ready(database: Db) -> dict[str, bool]:
    has_keys(database)
    return {"ready": True}


@router.get("/models/{name}", dependencies=readers)
def model_metadata(database: Db, name: NameInPath, request: Request) -> dict[str, Any]:
    """Of the live version."""
    return _metadata(database, name, None, request)


@router.get("/models/{name}/versions/{version}", dependencies=readers)
def version_metadata(
    database: Db, name: NameInPath, version: VersionInPath, request: Request
) -> dict[str, Any]:
    return _metadata(database, name, version, request)


@router.get("/models/{name}/ready", dependencies=readers)
def model_ready(name: NameInPath, request: Request) -> dict[str, Any]:
    """A 4xx unless the model has a live version."""
    request.app.state.registry.get(name, None)
    return {"name": name, "ready": True}


@router.get("/models/{name}/versions/{version}/ready", dependencies=readers)
def version_ready(name: NameInPath, version: VersionInPath, request: Request) -> dict[str, Any]:
    request.app.state.registry.get(name, version)
    return {"name": name, "ready": True}


@router.post("/models/{name}/infer", openapi_extra=INFER)
async def infer(
    caller: Decider, name: NameInPath, request: Request, json_bytes: JsonBytes = None
) -> Response:
    """Decide as /predict does, with the live version or its challenger."""
    return await _infer(request, caller, partial(to_predict, name, None, json_bytes))


@router.post("/models/{name}/versions/{version}/infer", openapi_extra=INFER)
async def infer_with_version(
    caller: Decider,
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    json_bytes: JsonBytes = None,
) -> Response:
    return await _infer(request, caller, partial(to_predict, name, version, json_bytes))


@router.api_route("/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
async def no_such_route() -> None:
    raise NotFound("There is no such route. The protocol's only extension here is binary data.")


def _metadata(
    database: Database, name: str, version: int | None, request: Request
) -> dict[str, Any]:
    _, artefact = request.app.state.registry.get(name, version)
    with database.read() as connection:
        versions = [str(each + 1) for each in range(find_model(connection, name).last_version)]
    return {"name": name, "versions": versions, "platform": "cssvm", **describe_tensors(artefact)}


async def _infer(
    request: Request, caller: Caller, translate: Work[tuple[bytes, InferenceRequest]]
) -> Response:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise UnsupportedFormat("Send the request without compression.")
    body = await read_body(request)
    if (size := size_of(body)) <= TINY_BYTES:
        data, asked = translate(request.app.state.database, b"".join(body))
    elif size <= LARGE_JSON_BYTES // 4:  # tensors grow as JSON
        data, asked = await in_thread(request, translate, body, "batches")
    else:
        data, asked = await in_child(request, translate, body, "decisions")
    governed, idempotency = request.app.state.settings.governed, idempotency_header(request, caller)
    reply = await answer(
        request, partial(parse_request, caller, governed, idempotency), Body([data])
    )
    # Not in a queue, which could refuse the request although its decisions are stored.
    head, binary = await run_in_threadpool(from_predict, asked, reply)
    if not binary:
        return Response(head, media_type="application/json")
    return Response(head + binary, 200, {JSON_LENGTH: str(len(head))}, "application/octet-stream")
