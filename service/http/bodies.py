"""Working on a request's body away from the event loop: in a thread, or in a child process."""

import asyncio
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Literal, get_args

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from service.domain.errors import InvalidInput
from service.domain.json_parsing import NOT_AN_OBJECT
from service.processes.limited import Result, Work, run_limited

# The most JSON that is parsed in the server's own process.
LARGE_JSON_BYTES = 512_000
CHILDREN_PER_QUEUE = 2
# Separate, so that long imports cannot keep decisions or a training waiting.
Queue = Literal["uploads", "decisions", "others"]
_queues = {name: ThreadPoolExecutor(CHILDREN_PER_QUEUE, name) for name in get_args(Queue)}

# In the parts in which it arrived, since joining a large one would block the event loop.
Body = deque[bytes]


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


async def in_thread(request: Request, work: Work[Result], body: Body) -> Result:
    return await run_in_threadpool(work, request.app.state.database, b"".join(body))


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
        return await asyncio.wrap_future(_queues[queue].submit(copy_context().run, run))
    finally:
        abandoned.set()  # in case the server is stopping, and has cancelled the request
        watcher.cancel()
