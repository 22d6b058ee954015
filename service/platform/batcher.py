"""Batching concurrent requests, so that they share their queries, their scoring and their commit.

No request waits for a batch to fill. A batch is whatever arrived while the last one was running.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from service.core.errors import Unavailable
from service.platform.db.engine import OUTAGE_ERRORS

MAX_BATCH = 128
MAX_WAITING = 2000
# Turns of the event loop in which a reply goes out and the client's next request reaches the queue.
TURNS_TO_ARRIVE = 4
# Beyond the database's own timeout, whose error says more.
GRACE_SECONDS = 2
BUSY = "The service is overloaded, or its database is not answering; try again shortly."

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        self._thread = ThreadPoolExecutor(1, "batcher")
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._runner: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if len(self._waiting) >= MAX_WAITING:
            raise Unavailable(BUSY)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run_batches())
        return future

    def close(self) -> None:
        if self._on_close:
            wait([self._thread.submit(self._on_close)], self._timeout_seconds)
        self._thread.shutdown(wait=False)

    async def results_of(self, items: list[Item]) -> Sequence[Result | Exception]:
        async with asyncio.timeout(self._timeout_seconds):
            return await asyncio.wrap_future(self._thread.submit(self._run, items))

    async def _run_batches(self) -> None:
        while self._waiting:
            await self._collect_arrivals()
            batch = self._waiting[:MAX_BATCH]
            del self._waiting[:MAX_BATCH]
            await self._run_batch(batch)

    async def _run_batch(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        batch = [(item, future) for item, future in batch if not future.cancelled()]
        if not batch:
            return
        results: Sequence[Result | Exception]
        try:
            results = await self.results_of([item for item, _ in batch])
        except TimeoutError:  # those behind it would wait for the same thread
            batch += self._waiting
            self._waiting = []
            results = [Unavailable(BUSY) for _ in batch]
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, OUTAGE_ERRORS):
                for waiting in batch:  # one item may be to blame, and must fail alone
                    await self._run_batch([waiting])
                return
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            _settle(future, result)

    async def _collect_arrivals(self) -> None:
        """Let the loop send the last replies and read what it has been sent, without any timer.

        A batch's fixed cost is that of several requests, so one large batch beats two small.
        """
        counted = 0
        while counted < len(self._waiting) < MAX_BATCH:
            counted = len(self._waiting)
            for _ in range(TURNS_TO_ARRIVE):
                await asyncio.sleep(0)


def _settle(future: asyncio.Future[Result], result: Result | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
