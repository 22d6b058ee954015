"""Remembering for a second who holds a key, so that deciding need not look it up each time."""

import asyncio
import time

from service.access.keys import Caller, identify
from service.db.engine import WAIT_SECONDS, Database
from service.domain.errors import Unavailable

SECONDS = 1
MAX_KEYS = 1000


class CallerCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[str | None, tuple[Caller, float]] = {}
        self._lookups: dict[str | None, asyncio.Future[Caller]] = {}

    async def identify(self, key: str | None) -> Caller:
        """A refusal is not remembered, so a new key works at once."""
        known = self._known.get(key)
        if known and time.monotonic() < known[1]:
            return known[0]
        # Requests share one lookup, or a database that hangs would take a thread from each.
        if key not in self._lookups:
            self._lookups[key] = asyncio.ensure_future(asyncio.to_thread(self._look_up, key))
            self._lookups[key].add_done_callback(lambda _: self._lookups.pop(key))
        try:
            return await asyncio.wait_for(asyncio.shield(self._lookups[key]), WAIT_SECONDS)
        except TimeoutError:
            raise Unavailable("The database is not answering; try again shortly.") from None

    def _look_up(self, key: str | None) -> Caller:
        until = time.monotonic() + SECONDS
        with self._database.read() as connection:
            caller = identify(connection, key)
        if len(self._known) >= MAX_KEYS:
            self._known.clear()
        self._known[key] = caller, until
        return caller
