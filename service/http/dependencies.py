"""What routes take from a request, and the CSV reply that several give."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from service.access.keys import Caller
from service.db.engine import Database
from service.db.idempotency import IdempotencyKey
from service.db.paging import Paging
from service.domain.csv_writer import EXCEL, MEDIA_TYPE, csv_chunks
from service.domain.errors import InvalidInput
from service.domain.fields import MAX_INTEGER, Name
from service.domain.json_parsing import NOT_AN_OBJECT
from service.http.openapi import MAX_IDEMPOTENCY_KEY_LENGTH


async def _database(request: Request) -> Database:
    return request.app.state.database


Db = Annotated[Database, Depends(_database)]
PageQuery = Annotated[Paging, Query()]
NameInPath = Annotated[Name, Path(examples=["demo"])]
VersionInPath = Annotated[int, Path(ge=1, le=MAX_INTEGER, examples=[1])]
VersionInQuery = Annotated[int | None, Query(ge=1, le=MAX_INTEGER)]
ExcelQuery = Annotated[bool, Query(description=EXCEL)]
CSV_REPLY: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def json_body(request: Request) -> bytes:
    kind = media_type(request)
    if not (kind.startswith("application/") and kind.endswith(("/json", "+json"))):
        raise InvalidInput(NOT_AN_OBJECT)
    return await request.body()


def idempotency_key_of(
    request: Request, caller: Caller, *content: bytes | BaseModel
) -> IdempotencyKey | None:
    """None unless the request has an Idempotency-Key."""
    if "idempotency-key" not in request.headers:
        return None
    key = request.headers["idempotency-key"]
    if not 0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH:
        raise InvalidInput(f"An Idempotency-Key has 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} characters.")
    return IdempotencyKey.of(caller.name, request.scope["path"], key, *content)


def csv_reply(rows: Iterable[Iterable[object]], name: str, excel: bool) -> StreamingResponse:
    pieces = csv_chunks(rows, excel)
    first = next(pieces)  # an early error must be raised before the status is sent
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chain([first], pieces), headers=headers, media_type=MEDIA_TYPE)
