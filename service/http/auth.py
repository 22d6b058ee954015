"""Finding out who calls a route, and refusing those without its scope."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from service.access.keys import Caller, Scope, identify
from service.domain.errors import Forbidden
from service.http.dependencies import Db

_bearer = HTTPBearer(auto_error=False, description="An API key from `cssvm keys create`.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def needs(*scopes: Scope) -> Any:
    """A dependency that gives the caller, who must hold one of `scopes`."""

    def check(request: Request, database: Db, credentials: Credentials) -> Caller:
        with database.read() as connection:
            caller = identify(connection, credentials.credentials if credentials else None)
        return authorise(request, caller, scopes)

    return Depends(check)


async def cached_caller(request: Request, *scopes: Scope) -> Caller:
    """The quick form of `needs`, for /predict. It may accept a key for a second after revoking."""
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    sent = key.strip() if scheme.lower() == "bearer" else None
    return authorise(request, await request.app.state.caller_cache.identify(sent), scopes)


def authorise(request: Request, caller: Caller, scopes: tuple[Scope, ...]) -> Caller:
    request.scope["caller"] = caller.name  # for the log
    if not caller.may(*scopes):
        raise Forbidden(f"This route needs a key with the scope {' or '.join(scopes)}.")
    return caller
