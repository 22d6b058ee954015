"""Finding out who calls a route, and refusing those without its scope."""

import time
from typing import Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from service.access.keys import Caller, Scope, identify
from service.db.engine import Database
from service.domain.errors import Forbidden, Unauthenticated
from service.http.batcher import Batcher

MAX_REMEMBERED = 1000


class Callers(Batcher[str | None, Caller]):
    """Looks keys up. It has a thread of its own, so that no other work can keep callers out."""

    def __init__(self, database: Database) -> None:
        super().__init__(self._look_up)
        self._database, self._known = database, dict[str | None, tuple[Caller, float]]()

    async def identify(self, key: str | None, max_age: float) -> Caller:
        """A refusal is not remembered, so a new key works at once."""
        known = self._known.get(key)
        return (
            known[0] if known and time.monotonic() < known[1] + max_age else await self.submit(key)
        )

    def _look_up(self, keys: list[str | None]) -> list[Caller | Exception]:
        if len(self._known) >= MAX_REMEMBERED:
            self._known.clear()
        found, asked_at = dict[str | None, Caller | Exception](), time.monotonic()
        with self._database.read() as connection:
            for key in set(keys):
                try:
                    found[key] = caller = identify(connection, key)
                    self._known[key] = caller, asked_at
                except Unauthenticated as error:
                    found[key] = error
        return [found[key] for key in keys]


class KeyCheck(HTTPBearer):
    """Gives the caller, who must hold one of the `scopes`."""

    def __init__(self, *scopes: Scope, max_age: float = 0) -> None:
        """A key may be accepted for `max_age` seconds after it was revoked."""
        about = "An API key from `cssvm keys create`."
        super().__init__(scheme_name="HTTPBearer", description=about, auto_error=False)
        self._scopes, self._max_age = scopes, max_age

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        sent = await super().__call__(request)
        state = request.app.state
        # The guard lets a proxy in once it has seen a key, so "no key is needed" must not linger.
        max_age = 0 if sent is None and state.has_keys else self._max_age
        caller = await state.callers.identify(sent and sent.credentials, max_age)
        return authorise(request, caller, self._scopes)


def needs(*scopes: Scope) -> Any:
    return Depends(KeyCheck(*scopes))


def authorise(request: Request, caller: Caller, scopes: tuple[Scope, ...]) -> Caller:
    request.scope["caller"] = caller.name  # for the log
    if not caller.may(*scopes):
        raise Forbidden(f"This needs a key with the scope {' or '.join(scopes)}.")
    return caller
