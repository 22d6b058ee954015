"""Batching concurrent requests for decisions, so that they share their scoring and their commit.

No request waits for a batch to fill. A batch is whatever arrived while the last one was running.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from service.db.engine import Database
from service.decisions.predict import PredictRequest, PredictResult, try_batch
from service.domain.errors import Unavailable
from service.models.registry import Registry

MAX_BATCH_REQUESTS = 128
# Turns of the event loop in which a reply goes out and the client's next request reaches the queue.
TURNS_TO_ARRIVE = 4
MAX_WAITING = 2000
TIMEOUT_SECONDS = 20
BUSY = "The service is overloaded, or its database is not answering; try again shortly."


class MicroBatcher:
    def __init__(self, database: Database, registry: Registry) -> None:
        self._predict_now = partial(try_batch, database, registry)
        self._waiting: list[tuple[PredictRequest, asyncio.Future[PredictResult]]] = []
        self._thread = ThreadPoolExecutor(1, "batcher")
        # More threads would only compete for the GIL, and slow the small requests.
        self._for_large = ThreadPoolExecutor(2, "large")
        self._runner: asyncio.Task[None] | None = None

    async def predict(self, request: PredictRequest) -> PredictResult:
        """Add a small request to the next batch. A large one would hold up the others."""
        if len(self._waiting) >= MAX_WAITING:
            raise Unavailable(BUSY)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run_batches())
        return await future

    async def predict_large(self, read: Callable[[], PredictRequest]) -> PredictResult:
        """Answer a large request by itself. Parsing it is slow too, so `read` runs in a thread."""
        job = self._for_large.submit(lambda: self._predict_now([read()])[0])
        return await asyncio.wrap_future(job)

    def close(self) -> None:
        for threads in (self._thread, self._for_large):
            threads.shutdown(wait=False)

    async def _run_batches(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._collect_arrivals()
            batch = [each for each in self._waiting[:MAX_BATCH_REQUESTS] if not each[1].cancelled()]
            del self._waiting[:MAX_BATCH_REQUESTS]
            requests = [request for request, _ in batch]
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    results = await loop.run_in_executor(self._thread, self._predict_now, requests)
            except TimeoutError:
                batch, self._waiting = batch + self._waiting, []
                results = [PredictResult(request, error=Unavailable(BUSY)) for request, _ in batch]
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)

    async def _collect_arrivals(self) -> None:
        """Let the loop send the last replies and read what it has been sent, without any timer.

        A batch's fixed cost is that of about ten decisions, so one large batch beats two small.
        """
        counted = 0
        while counted < len(self._waiting) < MAX_BATCH_REQUESTS:
            counted = len(self._waiting)
            for _ in range(TURNS_TO_ARRIVE):
                await asyncio.sleep(0)
