"""The protocol's REST routes."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from cssvm import __version__
from service.core.callers import Scope
from service.core.errors import NotFound, UnsupportedFormat
from service.decisions.inference import metadata
from service.decisions.inference.calls import (
    Call,
    InferenceAnswer,
    answer_checked,
    answer_in_child,
    check_call,
)
from service.decisions.inference.translation import (
    InferenceRequest,
    from_predict,
    read_tensors,
    to_predict,
)
from service.decisions.routes import IN_CHILD, IN_THREAD, SMALL_BYTES, answer, may_decide
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.bodies import (
    LARGE_JSON_BYTES,
    body_limit,
    read_body,
)
from service.platform.http.dependencies import Db, NameInPath, VersionInPath, idempotency_header
from service.platform.http.offload import offload
from service.platform.http.openapi import raw_body_docs
from service.platform.http.problems import INFERENCE_PREFIX
from service.platform.metrics import count_decisions
from service.platform.processes.work import Body
from service.platform.routes import ready

# A request up to this size is translated on the event loop.
TINY_BYTES = 8000
JSON_LENGTH = "Inference-Header-Content-Length"
ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
REFUSED = {"description": "Refused.", "content": {"application/json": {"schema": ERROR}}}
INFER = raw_body_docs(InferenceRequest, {})


router = APIRouter(
    prefix=INFERENCE_PREFIX,
    tags=["Open Inference Protocol"],
    responses={"4XX": REFUSED, 503: REFUSED},
)
Reader = Annotated[Context, needs(*Scope)]
Decider = Annotated[Context, Depends(may_decide)]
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
    ready(database)
    return {"ready": True}


@router.get("/models/{name}")
def model_metadata(context: Reader, name: NameInPath, request: Request) -> dict[str, Any]:
    """Of the live version and its challenger."""
    return metadata.model_metadata(context, request.app.state.registry, name, None)


@router.get("/models/{name}/versions/{version}")
def version_metadata(
    context: Reader, name: NameInPath, version: VersionInPath, request: Request
) -> dict[str, Any]:
    return metadata.model_metadata(context, request.app.state.registry, name, version)


@router.get("/models/{name}/ready")
def model_ready(context: Reader, name: NameInPath, request: Request) -> dict[str, Any]:
    """A 4xx unless the model has a live version."""
    return _ready(context, name, None, request)


@router.get("/models/{name}/versions/{version}/ready")
def version_ready(
    context: Reader, name: NameInPath, version: VersionInPath, request: Request
) -> dict[str, Any]:
    """A 4xx unless the version may make a decision that is stored."""
    return _ready(context, name, version, request)


@router.post("/models/{name}/infer", openapi_extra=INFER)
@body_limit(128)
async def infer(
    context: Decider, name: NameInPath, request: Request, json_bytes: JsonBytes = None
) -> Response:
    """Decide as /predict does, with the live version or its challenger."""
    return await _infer(request, context, name, None, json_bytes)


@router.post("/models/{name}/versions/{version}/infer", openapi_extra=INFER)
@body_limit(128)
async def infer_with_version(
    context: Decider,
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    json_bytes: JsonBytes = None,
) -> Response:
    return await _infer(request, context, name, version, json_bytes)


@router.api_route("/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
async def no_such_route() -> None:
    raise NotFound("There is no such route. The protocol's only extension here is binary data.")


def _ready(context: Context, name: str, version: int | None, request: Request) -> dict[str, Any]:
    metadata.deciding_artefacts(context, request.app.state.registry, name, version, dry_run=False)
    return {"name": name, "ready": True}


async def _infer(
    request: Request, context: Context, name: str, version: int | None, json_bytes: int | None
) -> Response:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise UnsupportedFormat("Send the request without compression.")
    call = Call(name, version, json_bytes, idempotency_header(request, context))
    head, binary = await _answer(request, context, call, await read_body(request))
    if not binary:
        return Response(head, media_type="application/json")
    return Response(head + binary, 200, {JSON_LENGTH: str(len(head))}, "application/octet-stream")


async def _answer(
    request: Request, context: Context, call: Call, body: Body
) -> tuple[bytes, bytes]:
    """As for /predict, but it is the size as rows that chooses a batch, a thread or a child."""
    if body.size <= TINY_BYTES:
        inputs = read_tensors(body.joined(), call.json_bytes)
        if inputs.bytes_as_rows <= SMALL_BYTES:
            rows = to_predict(call.model, call.version, inputs.request.dry_run, inputs.columns())
            reply = await answer(request, context, call.idempotency, Body.of(rows))
            return from_predict(inputs.request, reply)
    answered = await _answer_alone(request, context, call, body)
    count_decisions(answered.stored)
    return answered.head, answered.binary


async def _answer_alone(
    request: Request, context: Context, call: Call, body: Body
) -> InferenceAnswer:
    """A small body is checked first, so that no child is started only to refuse it."""
    if body.size <= LARGE_JSON_BYTES:
        registry = request.app.state.registry
        checked = await offload(
            request, check_call, context, call, registry, body, limits=IN_THREAD
        )
        if checked.inputs.bytes_as_rows <= LARGE_JSON_BYTES:
            return await offload(
                request, answer_checked, context, call, checked, registry, limits=IN_THREAD
            )
    return await offload(request, answer_in_child, context, call, body, limits=IN_CHILD)
