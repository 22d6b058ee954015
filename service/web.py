"""What every route can ask for: the database, paging, its body and an admitted caller."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from service.access.keys import Caller, Scope, identify
from service.bodies import NOT_AN_OBJECT
from service.database import Database
from service.errors import Forbidden, InvalidInput
from service.fields import MAX_INTEGER, Name
from service.idempotency import Once
from service.openapi import MAX_IDEMPOTENCY_KEY_LENGTH
from service.paging import Paging
from service.spreadsheets import EXCEL, MEDIA_TYPE, csv_pieces

_bearer = HTTPBearer(auto_error=False, description="An API key from `cssvm keys create`.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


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


def needs(*scopes: Scope) -> Any:
    """A dependency that gives the caller, who must hold one of `scopes`."""

    def check(request: Request, database: Db, credentials: Credentials) -> Caller:
        with database.read() as connection:
            caller = identify(connection, credentials.credentials if credentials else None)
        return admitted(request, caller, scopes)

    return Depends(check)


async def recent_caller(request: Request, scope: Scope) -> Caller:
    """Like `needs`, but a key's state may be a second old."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    sent = key.strip() if scheme.lower() == "bearer" else None
    return admitted(request, await request.app.state.recent_callers.identify(sent), (scope,))


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def json_body(request: Request) -> bytes:
    kind = media_type(request)
    if not (kind.startswith("application/") and kind.endswith(("/json", "+json"))):
        raise InvalidInput(NOT_AN_OBJECT)
    return await request.body()


def once_for(request: Request, caller: Caller, *content: bytes | BaseModel) -> Once | None:
    """None unless the request has an Idempotency-Key."""
    if "idempotency-key" not in request.headers:
        return None
    key = request.headers["idempotency-key"]
    if not 0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH:
        raise InvalidInput(f"An Idempotency-Key has 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} characters.")
    return Once.of(caller.name, request.scope["path"], key, *content)


def csv_reply(rows: Iterable[Iterable[object]], name: str, excel: bool) -> StreamingResponse:
    pieces = csv_pieces(rows, excel)
    first = next(pieces)  # what goes wrong at once must do so before the status is sent
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chain([first], pieces), headers=headers, media_type=MEDIA_TYPE)


def admitted(request: Request, caller: Caller, scopes: tuple[Scope, ...]) -> Caller:
    request.scope["caller"] = caller.name  # for the log
    if not caller.may(*scopes):
        raise Forbidden(f"This route needs a key with the scope {' or '.join(scopes)}.")
    return caller
