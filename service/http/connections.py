"""Closing connections on which a client is too slow, which uvicorn would keep for ever."""

import asyncio
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# A request has this long, and a second more for each BYTES_PER_SECOND that it sends.
READ_SECONDS = 20
BYTES_PER_SECOND = 1000
WANTED_FILES = 65_536
# For the database, child processes and the listener.
RESERVED_FILES = 256


class DeadlineProtocol(HttpToolsProtocol):
    # The connections that owe us a request, or the rest of one, with their deadlines. The one
    # that has been silent for longest is first.
    _owing: ClassVar[dict["DeadlineProtocol", float]] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer: asyncio.TimerHandle = self.loop.call_later(READ_SECONDS, self._check)
        if len(self.connections) > _most_connections():
            idle = (each for each in self._owing if not each._is_our_turn())
            if longest := next(idle, None):
                longest._drop()
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._owing.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if deadline := self._owing.pop(self, None):
            earned = deadline + len(data) / BYTES_PER_SECOND
            self._owing[self] = min(earned, time.monotonic() + READ_SECONDS)
        super().data_received(data)

    def on_message_complete(self) -> None:
        if not self.cycle or not self.cycle.response_complete:
            self._owing.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        has_next = self.pipeline and not self.pipeline[-1][0].more_body
        if not has_next and not self.transport.is_closing():
            self._expect_request()
        super().on_response_complete()

    def _expect_request(self) -> None:
        self._owing[self] = time.monotonic() + READ_SECONDS

    def _is_our_turn(self) -> bool:
        """The client is not to blame while we are not reading, or are still sending a reply."""
        return self.flow.read_paused or self.transport.get_write_buffer_size() > 0

    def _check(self) -> None:
        if self in self._owing and self._is_our_turn():
            self._expect_request()
        left = self._owing.get(self, time.monotonic() + READ_SECONDS) - time.monotonic()
        if left > 0:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self._drop()

    def _drop(self) -> None:
        del self._owing[self]
        self.connections.discard(self)
        self.transport.abort()


@cache
def _most_connections() -> int:
    """It first raises the limit on open files, as far as the system allows."""
    if sys.platform == "win32":
        return WANTED_FILES
    import resource

    soft, hard = (WANTED_FILES if n < 0 else n for n in resource.getrlimit(resource.RLIMIT_NOFILE))
    with suppress(ValueError, OSError):
        raised = max(soft, min(hard, WANTED_FILES))
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (raised, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )
        soft = raised
    return max(soft - RESERVED_FILES, soft // 2)
