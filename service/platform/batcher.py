"""Handing concurrent requests' database work to one thread, so that they share queries and commits.

No request waits for a batch to fill. A batch is whatever arrived while the last one was running.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, NamedTuple, TypeVar

from service.core.errors import Unavailable
from service.platform.db.engine import OUTAGE_ERRORS

MAX_BATCH = 128
MAX_WAITING = 2000
# Beyond the database's own timeout, whose error says more.
GRACE_SECONDS = 2
BUSY = "The service is overloaded, or its database is not answering; try again shortly."

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Waiting(NamedTuple, Generic[Item, Result]):
    item: Item
    future: asyncio.Future[Result]
    deadline: asyncio.TimerHandle


class Batcher(Generic[Item, Result]):
    def __init__(
        self,
        run: Callable[[list[Item]], Sequence[Result | Exception]],
        database_seconds: float,
        on_close: Callable[[], None] | None = None,
    ) -> None:
        """`run` gets a thread of its own. It gives a result or an error for each item.

        `on_close` is that thread's last task.
        """
        self._run = run
        self._on_close = on_close
        self._timeout_seconds = database_seconds + GRACE_SECONDS
        # None ends the thread.
        self._queue = SimpleQueue[_Waiting[Item, Result] | None]()
        self._thread = threading.Thread(target=self._run_batches, name="batcher", daemon=True)
        self._thread.start()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if self._queue.qsize() >= MAX_WAITING:
            raise Unavailable(BUSY)
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        deadline = loop.call_later(self._timeout_seconds, _give_up, future)
        self._queue.put(_Waiting(item, future, deadline))
        return future

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(GRACE_SECONDS)

    def _run_batches(self) -> None:
        while True:
            taken = [self._queue.get()]
            while len(taken) < MAX_BATCH and not self._queue.empty():
                taken.append(self._queue.get())
            self._run_batch([waiting for waiting in taken if waiting and not waiting.future.done()])
            if None in taken:
                break
        if self._on_close:
            self._on_close()

    def _run_batch(self, batch: list[_Waiting[Item, Result]]) -> None:
        if not batch:
            return
        results = run_together_or_alone(self._run, [waiting.item for waiting in batch])
        with suppress(RuntimeError):  # the event loop has ended
            batch[0].future.get_loop().call_soon_threadsafe(_deliver, batch, results)


def run_together_or_alone(
    run: Callable[[list[Item]], Sequence[Result | Exception]], items: list[Item]
) -> Sequence[Result | Exception]:
    """It never raises. If the batch fails, one item may be to blame, and must fail alone."""
    try:
        return run(items)
    except Exception as error:
        if len(items) == 1 or isinstance(error, OUTAGE_ERRORS):
            return [error] * len(items)
    return [run_together_or_alone(run, [item])[0] for item in items]


def settle(future: asyncio.Future[Result], result: Result | Exception) -> None:
    if future.done():  # it was cancelled, or has timed out
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)


def _deliver(batch: list[_Waiting[Item, Result]], results: Sequence[Result | Exception]) -> None:
    for waiting, result in zip(batch, results, strict=True):
        waiting.deadline.cancel()
        settle(waiting.future, result)


def _give_up(future: asyncio.Future[Result]) -> None:
    settle(future, Unavailable(BUSY))
