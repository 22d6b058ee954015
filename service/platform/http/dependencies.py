"""What routes take from a request, and the CSV reply that several give."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.responses import StreamingResponse
from starlette.types import Scope

from service.core.csv_writer import EXCEL, MEDIA_TYPE
from service.core.errors import InvalidInput
from service.core.fields import MAX_INTEGER, Name
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import IdempotencyHeader
from service.platform.db.paging import Paging
from service.platform.http.openapi import MAX_IDEMPOTENCY_KEY_LENGTH


async def _database(request: Request) -> Database:
    return request.app.state.database


Db = Annotated[Database, Depends(_database)]
PageQuery = Annotated[Paging, Query()]
NameInPath = Annotated[Name, Path(examples=["demo"])]
VersionInPath = Annotated[int, Path(ge=1, le=MAX_INTEGER, examples=[1])]
ChallengeInPath = Annotated[int, Path(ge=1, le=MAX_INTEGER, examples=[1])]
VersionInQuery = Annotated[int | None, Query(ge=1, le=MAX_INTEGER)]
ExcelQuery = Annotated[bool, Query(description=EXCEL)]
CSV_REPLY: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}


def idempotency_header(request: Request, context: Context) -> IdempotencyHeader | None:
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if not 0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH:
        raise InvalidInput(f"An Idempotency-Key has 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} characters.")
    return IdempotencyHeader(context.caller.credential, own_path(request.scope), key)


def csv_reply(pieces: Iterator[str], name: str) -> StreamingResponse:
    opening = list(islice(pieces, 2))  # an early error must be raised before the status is sent
    return download(chain(opening, pieces), MEDIA_TYPE, f"{name}.csv")


def download(content: str | bytes | Iterator[str], media_type: str, name: str) -> StreamingResponse:
    pieces = [content] if isinstance(content, str | bytes) else content
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(pieces, headers=headers, media_type=media_type)


def root_path(scope: Scope) -> str:
    return scope.get("root_path", "")


def own_path(scope: Scope) -> str:
    return scope["path"].removeprefix(root_path(scope))
