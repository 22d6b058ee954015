"""Running a route's slow work in a thread or a child process, from a bounded queue.

Slow work never takes the threads that ordinary routes share, so those always answer.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Literal, NamedTuple, get_args

from fastapi import Request

from service.core.errors import TooLarge, Unavailable
from service.platform.context import Context
from service.platform.processes.limited import run_limited
from service.platform.processes.work import Result, Work

AT_ONCE = 2
# The bounds of each queue. Bodies wait in memory.
MAX_QUEUED = 100
MAX_QUEUED_BATCHES = 2000
MAX_QUEUED_BYTES = 2**30
FULL = "Too many requests of this kind are waiting; try again shortly."
CUT_OFF = (
    "The work was cut off, most likely for lack of memory, and a part of it may be done. "
    "Repeat the request to finish it."
)

# Separate, so that long imports cannot keep decisions or a training waiting.
QueueName = Literal[
    "uploads", "decisions", "others", "batches", "changes", "reports", "audits", "erasures"
]


class WorkLimits(NamedTuple):
    queue: QueueName
    # A child process has the settings' limits on memory and time. A thread has none, but it starts
    # at once, so it suits work that is known to be small.
    in_child: bool = True
    # For work that commits as it goes. Neither the time limit nor a client that leaves stops it.
    runs_to_the_end: bool = False


SMALL_CHANGE = WorkLimits("changes", in_child=False)
LARGE_CHANGE = WorkLimits("others")
# Even a small request for a job may make its checks read a whole data set.
SUBMITTING = WorkLimits("others")
UPLOADING = WorkLimits("uploads")
REPORTING = WorkLimits("reports", in_child=False)
EXPORTING = WorkLimits("reports")
VERIFYING = WorkLimits("audits")
ERASING = WorkLimits("erasures", runs_to_the_end=True)


async def offload(
    request: Request,
    operation: Callable[..., Result],
    context: Context,
    *arguments: object,
    limits: WorkLimits,
) -> Result:
    """Return `operation(context, *arguments)`. A `Body` among the arguments arrives as its content.

    A child process gets pickled arguments, and database connections of its own.
    """
    work = Work(operation, arguments)
    queue = _queues[limits.queue]
    if not limits.in_child:
        return await queue.run(partial(work.run, context), work.body.size)
    stop = threading.Event()
    in_child = partial(run_limited, work, context, stop, not limits.runs_to_the_end)
    watcher = None if limits.runs_to_the_end else asyncio.create_task(_on_disconnect(request, stop))
    try:
        return await queue.run(in_child, work.body.size)
    except TooLarge:
        if limits.runs_to_the_end:  # a 4xx would say that nothing was changed
            raise Unavailable(CUT_OFF) from None
        raise
    finally:
        stop.set()  # in case the server is stopping, and has cancelled the request
        if watcher:
            watcher.cancel()


async def _on_disconnect(request: Request, stop: threading.Event) -> None:
    """Set `stop` when the client leaves. The request's body must have been read."""
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            stop.set()
            return


class _Queue:
    def __init__(self, name: QueueName) -> None:
        self._name = name
        self._threads = ThreadPoolExecutor(AT_ONCE, name)
        self._body_sizes: list[int] = []

    async def run(self, function: Callable[[], Result], body_size: int) -> Result:
        self._check_room(body_size)
        self._body_sizes.append(body_size)
        try:
            running = self._threads.submit(copy_context().run, function)  # keeps the request's id
            return await asyncio.wrap_future(running)
        finally:
            self._body_sizes.remove(body_size)

    def _check_room(self, body_size: int) -> None:
        max_queued = MAX_QUEUED_BATCHES if self._name == "batches" else MAX_QUEUED
        queued_bytes = sum(self._body_sizes) + body_size
        if len(self._body_sizes) >= max_queued or queued_bytes > MAX_QUEUED_BYTES:
            raise Unavailable(FULL)


_queues = {name: _Queue(name) for name in get_args(QueueName)}
