"""Read and write timeouts, which uvicorn lacks. They close the connections of slow clients."""

import asyncio
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

from service.platform.http.parsing import ParsingProtocol
from service.settings import Settings

# A request has CSSVM_READ_SECONDS, and a second more for this many bytes that it sends.
BYTES_PER_SECOND = 1000
WANTED_FILES = 65_536
# For the database, child processes and the listener.
RESERVED_FILES = 256


class DeadlineProtocol(ParsingProtocol):
    # The connections that owe us a request, or the rest of one, with their deadlines. The one
    # that has been silent for longest is first.
    _owing: ClassVar[dict["DeadlineProtocol", float]] = {}

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._read_seconds = _settings().read_seconds
        self._write_seconds = _settings().write_seconds
        self._timer: asyncio.TimerHandle = self.loop.call_later(self._read_seconds, self._check)
        # The bytes of replies that the client had not taken at the last check, and since when.
        self._untaken = 0
        self._untaken_since = 0.0
        if len(self.connections) > _max_connections():
            idle = (other for other in self._owing if not other._is_our_turn())
            if longest := next(idle, None):
                longest._drop()
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._owing.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.takes_requests and self in self._owing:
            earned = self._owing.pop(self) + len(data) / BYTES_PER_SECOND
            self._owing[self] = min(earned, time.monotonic() + self._read_seconds)
        super().data_received(data)

    def on_request_complete(self) -> None:
        if not self.cycle or not self.cycle.response_complete:
            self._owing.pop(self, None)
        super().on_request_complete()

    def on_response_complete(self) -> None:
        has_next = self.pipeline and not self.pipeline[-1][0].more_body
        if not has_next and not self.transport.is_closing():
            self._expect_request()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._untaken = 0  # a stream could fill the buffers again to the very same size
        super().resume_writing()

    def _expect_request(self) -> None:
        self._owing[self] = time.monotonic() + self._read_seconds

    def _is_our_turn(self) -> bool:
        """The client is not to blame while we are not reading, or are still sending a reply."""
        return self.flow.read_paused or self.transport.get_write_buffer_size() > 0

    def _check(self) -> None:
        if self in self._owing and self._is_our_turn():
            self._expect_request()
        left = self._owing.get(self, time.monotonic() + self._read_seconds) - time.monotonic()
        if left > 0 and not self._has_stopped_reading():
            self._timer = self.loop.call_later(left, self._check)
        else:
            self._drop()

    def _has_stopped_reading(self) -> bool:
        untaken = _untaken_bytes(self.transport)
        if not untaken or untaken != self._untaken:
            self._untaken = untaken
            self._untaken_since = time.monotonic()
        return time.monotonic() - self._untaken_since >= self._write_seconds

    def _drop(self) -> None:
        self._owing.pop(self, None)
        self.connections.discard(self)
        if self.transport.get_write_buffer_size():
            _fail_writes(self.transport)
        self.transport.abort()


def _untaken_bytes(transport: asyncio.Transport) -> int:
    """0 if the system has taken all that we wrote, since it can then finish without us.

    Linux holds megabytes, and takes more only when a third has gone. So our own buffer can stand
    still for minutes while a slow client reads.
    """
    buffered = transport.get_write_buffer_size()
    if not buffered or sys.platform != "linux":
        return buffered
    import fcntl
    import termios

    answer = fcntl.ioctl(transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
    return buffered + struct.unpack("i", answer)[0]


def _fail_writes(transport: asyncio.Transport) -> None:
    """uvloop ignores `abort` after `close`, and would go on waiting to send the rest."""
    with suppress(OSError):
        descriptor = transport.get_extra_info("socket").fileno()
        with socket.socket(fileno=socket.dup(descriptor)) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)


@cache
def _settings() -> Settings:
    """uvicorn makes a protocol for each connection, and cannot pass it anything of ours."""
    return Settings()


@cache
def _max_connections() -> int:
    """It first raises the limit on open files, as far as the system allows."""
    if sys.platform == "win32":
        return WANTED_FILES
    import resource

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = WANTED_FILES if soft_limit == resource.RLIM_INFINITY else soft_limit
    allowed = WANTED_FILES if hard_limit == resource.RLIM_INFINITY else hard_limit
    with suppress(ValueError, OSError):
        raised = max(files, min(allowed, WANTED_FILES))
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard_limit))
        files = raised
    return max(files - RESERVED_FILES, files // 2)
