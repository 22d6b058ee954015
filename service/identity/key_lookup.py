"""Finding the callers behind the API keys of concurrent requests, with one query a key."""

import time
from typing import NamedTuple

from service.core.callers import Caller
from service.core.errors import Unauthenticated
from service.identity.keys import identify
from service.platform.batcher import Batcher
from service.platform.db.engine import Database
from service.settings import Settings

MAX_CACHED = 1000


class _Cached(NamedTuple):
    caller: Caller
    looked_up_at: float


class KeyLookup(Batcher[str | None, Caller]):
    """It has a thread of its own, so that no other work can keep callers out."""

    def __init__(self, database: Database, settings: Settings) -> None:
        super().__init__(self._look_up, database.wait_seconds)
        self._database = database
        self._settings = settings
        self._cache: dict[str | None, _Cached] = {}

    async def identify(self, key: str | None, max_age: float) -> Caller:
        """A refusal is not cached, so a new key works at once."""
        cached = self._cache.get(key)
        if cached and time.monotonic() < cached.looked_up_at + max_age:
            return cached.caller
        return await self.submit(key)

    def _look_up(self, keys: list[str | None]) -> list[Caller | Exception]:
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        found: dict[str | None, Caller | Exception] = {}
        looked_up_at = time.monotonic()
        with self._database.read() as connection:
            for key in set(keys):
                try:
                    caller = identify(connection, key, self._settings)
                except Unauthenticated as error:
                    found[key] = error
                else:
                    found[key] = caller
                    self._cache[key] = _Cached(caller, looked_up_at)
        return [found[key] for key in keys]
