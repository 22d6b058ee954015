"""Reading a request's body, and queueing slow work for a thread or a child process.

Slow work never takes the threads that ordinary routes share, so those always answer.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Literal, get_args

from fastapi import Request

from service.core.errors import InvalidInput, TooLarge, Unavailable
from service.core.json_parsing import NOT_AN_OBJECT
from service.platform.processes.limited import Result, Work, run_limited

# The most JSON that is parsed in the server's own process.
LARGE_JSON_BYTES = 512_000
AT_ONCE = 2
# Of each queue. Bodies wait in memory.
MAX_QUEUED, MAX_QUEUED_BATCHES, MAX_QUEUED_BYTES = 100, 2000, 2**30
FULL = "Too many requests of this kind are waiting; try again shortly."
CUT_OFF = (
    "The work was cut off, most likely for lack of memory, and a part of it may be done. "
    "Repeat the request to finish it."
)

# In the parts in which it arrived, since joining a large one would block the event loop.
Body = deque[bytes]
# Separate, so that long imports cannot keep decisions or a training waiting.
Queue = Literal[
    "uploads", "decisions", "others", "batches", "changes", "reports", "audits", "erasures"
]


class _Queue:
    def __init__(self, name: str) -> None:
        self._name = name
        self._threads, self._sizes = ThreadPoolExecutor(AT_ONCE, name), list[int]()

    async def run(self, work: Callable[[], Result], size: int) -> Result:
        most = MAX_QUEUED_BATCHES if self._name == "batches" else MAX_QUEUED
        if len(self._sizes) >= most or sum(self._sizes) + size > MAX_QUEUED_BYTES:
            raise Unavailable(FULL)
        self._sizes.append(size)
        try:
            return await asyncio.wrap_future(self._threads.submit(copy_context().run, work))
        finally:
            self._sizes.remove(size)


_queues = {name: _Queue(name) for name in get_args(Queue)}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request) -> Body:
    return deque([part async for part in request.stream() if part])


async def json_body(request: Request) -> Body:
    kind = media_type(request)
    if not (kind.startswith("application/") and kind.endswith(("/json", "+json"))):
        raise InvalidInput(NOT_AN_OBJECT)
    return await read_body(request)


def size_of(body: Body) -> int:
    return sum(map(len, body))


async def in_thread(
    request: Request, work: Work[Result], body: Body | None = None, queue: Queue = "changes"
) -> Result:
    data = b"".join(body or ())
    return await _queues[queue].run(partial(work, request.app.state.database, data), len(data))


async def in_child(
    request: Request, work: Work[Result], body: Body | None = None, queue: Queue = "others"
) -> Result:
    """The child ends if the client leaves. The request's body must have been read."""
    abandoned = threading.Event()

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        abandoned.set()

    run = partial(run_limited, work, body or Body(), request.app.state.settings, abandoned)
    watcher = asyncio.create_task(watch())
    try:
        return await _queues[queue].run(run, size_of(body or Body()))
    finally:
        abandoned.set()  # in case the server is stopping, and has cancelled the request
        watcher.cancel()


async def in_child_to_the_end(request: Request, work: Work[Result]) -> Result:
    """An erasure commits as it goes, so neither the time limit nor a client that leaves ends it."""
    stopping = threading.Event()
    settings = request.app.state.settings
    run = partial(run_limited, work, Body(), settings, stopping, has_time_limit=False)
    try:
        return await _queues["erasures"].run(run, 0)
    except TooLarge:  # a 4xx would say that nothing was changed
        raise Unavailable(CUT_OFF) from None
    finally:
        stopping.set()


async def report_in_thread(work: Callable[[], Result]) -> Result:
    return await _queues["reports"].run(work, 0)
