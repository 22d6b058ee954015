"""Finding out who calls a route, and refusing those without its scope."""

from typing import Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from service.core.callers import Caller, Scope
from service.core.errors import Forbidden
from service.platform.context import Context


class KeyCheck(HTTPBearer):
    """A dependency that gives the `Context`. The caller must hold one of the `scopes`."""

    def __init__(self, *scopes: Scope, max_age: float = 0) -> None:
        """A key may be accepted for `max_age` seconds after it was revoked."""
        about = "An API key from `cssvm keys create`, or the identity provider's access token."
        super().__init__(scheme_name="HTTPBearer", description=about, auto_error=False)
        self._scopes = scopes
        self._max_age = max_age

    async def __call__(self, request: Request) -> Context:  # type: ignore[override]
        sent = await super().__call__(request)
        state = request.app.state
        caller = None
        if sent and state.token_lookup:
            caller = await state.token_lookup.identify(sent.credentials)
        if caller is None:
            # Once a key exists, proxies are let in. So a cached "no key is needed" must not count.
            max_age = 0 if sent is None and state.is_closed else self._max_age
            caller = await state.key_lookup.identify(sent and sent.credentials, max_age)
        authorise(request, caller, self._scopes)
        return Context(state.database, caller, state.settings)


def needs(*scopes: Scope) -> Any:
    return Depends(KeyCheck(*scopes))


def authorise(request: Request, caller: Caller, scopes: tuple[Scope, ...]) -> None:
    request.scope["caller"] = caller  # for the log
    if not caller.may(*scopes):
        raise Forbidden(f"This needs {caller.wording_of(*scopes)}.")
