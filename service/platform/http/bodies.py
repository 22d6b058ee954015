"""Reading a request's body, and the limit on its size that each route declares."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from fastapi import Request
from pydantic import BaseModel
from starlette.datastructures import Headers, UploadFile
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.core.errors import InvalidInput, TooLarge, UnsupportedFormat
from service.core.json_parsing import NOT_AN_OBJECT
from service.platform.processes.work import Body

MEGABYTE = 2**20
# The most JSON that is parsed in the server's own process.
LARGE_JSON_BYTES = 512_000
# What a file is shows in its bytes. Windows labels CSV as Excel's, and many clients give no label.
FILE_TYPE = re.compile(
    r"|text/.+|application/(x-)?(csv|gzip|octet-stream|parquet|ndjson|jsonl|json-?lines|vnd\..+)"
)

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


class BodyLimit(NamedTuple):
    # The default is small, since FastAPI parses a route's JSON on the event loop.
    megabytes: int = 1
    advice: str = "send it in parts"
    # A lower limit for JSON, where the route also takes files.
    json_megabytes: int | None = None


def body_limit(
    megabytes: int, advice: str = BodyLimit().advice, json_megabytes: int | None = None
) -> Callable[[Endpoint], Endpoint]:
    """A decorator for a route that takes more than 1 MB, and so reads its body itself."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["body_limit"] = BodyLimit(megabytes, advice, json_megabytes)
        return endpoint

    return declare


class BodyLimitMiddleware:
    """Raises when a route reads a body that is, or claims to be, larger than the route's limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared = declared_size(scope)
        if declared is not None and declared <= MEGABYTE:
            return await self._app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            _check_size(scope, declared or 0)
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(scope, received)
            return message

        return await self._app(scope, receive_within_limit, send)


async def check_declared_size(request: Request) -> None:
    """A dependency of every route, so that a limit holds even where no body is read."""
    _check_size(request.scope, declared_size(request.scope) or 0)


def declared_size(scope: Scope) -> int | None:
    length = Headers(scope=scope).get("content-length", "")
    return int(length) if length.isdecimal() else None


def _check_size(scope: Scope, size: int) -> None:
    endpoint = getattr(scope.get("route"), "endpoint", None)
    limit = getattr(endpoint, "body_limit", BodyLimit())
    if limit.json_megabytes and size > limit.json_megabytes * MEGABYTE and is_json(Request(scope)):
        raise TooLarge(f"This route takes at most {limit.json_megabytes} MB of JSON; send a file.")
    if size > limit.megabytes * MEGABYTE:
        raise TooLarge(f"This route takes at most {limit.megabytes} MB; {limit.advice}.")


def media_type(request: Request) -> str:
    content_type = request.headers.get("content-type", "")
    return content_type.partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    kind = media_type(request)
    return kind.startswith("application/") and kind.endswith(("/json", "+json"))


async def read_body(request: Request, shape: type[BaseModel] | None = None) -> Body:
    return Body(deque([part async for part in request.stream() if part]), shape)


async def json_body(request: Request, shape: type[BaseModel] | None = None) -> Body:
    """The body is parsed as `shape` only later, by the thread or process that works on it."""
    if not is_json(request):
        raise InvalidInput(NOT_AN_OBJECT)
    return await read_body(request, shape)


async def file_body(request: Request) -> Body:
    """A file that is the whole body, or the one part of a form."""
    kind = media_type(request)
    if kind == "multipart/form-data":
        return await _form_file(request)
    if not FILE_TYPE.fullmatch(kind):
        raise UnsupportedFormat(
            "Send the Content-Type application/json, or for a file text/csv or "
            "application/octet-stream, or send a form with the file."
        )
    return await read_body(request)


async def _form_file(request: Request) -> Body:
    async with request.form() as form:
        parts = form.multi_items()
        file = parts[0][1] if len(parts) == 1 else None
        if not isinstance(file, UploadFile):
            raise InvalidInput(
                "The form must hold one file and nothing else; put options in the query."
            )
        return Body.of(await file.read())
