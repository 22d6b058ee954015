"""What every route can ask for: the database, paging and a caller with the right scope."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from service.access.keys import Caller, Scope, identify
from service.database import Database
from service.errors import Forbidden
from service.fields import Name
from service.paging import Paging

_bearer = HTTPBearer(auto_error=False, description="An API key from `cssvm keys create`.")


async def _database(request: Request) -> Database:
    return request.app.state.database


Db = Annotated[Database, Depends(_database)]
PageQuery = Annotated[Paging, Query()]
NameInPath = Annotated[Name, Path(examples=["demo"])]


def needs(*scopes: Scope) -> Any:
    """A dependency that gives the caller, who must hold one of `scopes`."""

    def check(
        database: Db, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Caller:
        with database.read() as connection:
            caller = identify(connection, credentials.credentials if credentials else None)
        if caller.scopes.isdisjoint(scopes):
            raise Forbidden(f"This route needs a key with the scope {' or '.join(scopes)}.")
        return caller

    return Depends(check)
