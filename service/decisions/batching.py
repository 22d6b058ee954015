"""The decision flow for small requests, which share each step with those that arrive together.

A request is decided by the versions that served the last one like it, with no query first. The
transaction that stores it confirms them. So the usual request leaves the event loop only once.
"""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from service.core.errors import ServiceError, Unavailable
from service.decisions.predict import decide_requests, find_versions
from service.decisions.requests import PredictRequest
from service.decisions.writer import Answer, Decided, Writer
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.serving import Asked, Serving
from service.platform.batcher import (
    BUSY,
    GRACE_SECONDS,
    MAX_BATCH,
    MAX_WAITING,
    Batcher,
    run_together_or_alone,
    settle,
)
from service.platform.db.engine import OUTAGE_ERRORS, Database

# A batch that may take longer, or is larger, is decided in a thread, where it stalls nobody else.
EVENT_LOOP_SECONDS = 0.02
EVENT_LOOP_APPLICATIONS = 32
# A decline can cost many times an approval. So the estimate falls by at most this factor a batch.
DECAY = 0.95
# Turns of the event loop in which a reply goes out and the client's next request reaches the queue.
TURNS_TO_ARRIVE = 4
UNAVAILABLE = (Unavailable, *OUTAGE_ERRORS)

# Each version uses one at a time.
_threads = ThreadPoolExecutor(16, "decider")


class BatchedDecisions:
    def __init__(self, database: Database, registry: Registry) -> None:
        self._registry = registry
        self._wait_seconds = database.wait_seconds
        self._finder = Batcher[PredictRequest, Serving | Answer](
            partial(find_versions, database), database.wait_seconds
        )
        writer = Writer(database)
        self._writer = Batcher(writer.store, database.wait_seconds, on_close=writer.close)
        # That of the versions which were last found for each kind of request.
        self._deciders: dict[Asked, _Decider] = {}

    async def answer(self, request: PredictRequest) -> Answer:
        answer = None
        decider = self._deciders.get(request.asked)
        if decider and not request.dry_run:  # which has no transaction to confirm the versions
            answer = await self._by_last_versions(decider, request)
        while answer is None:
            answer = await self._by_current_versions(request)
        return answer

    def close(self) -> None:
        self._finder.close()
        self._writer.close()

    async def _by_last_versions(
        self, decider: "_Decider", request: PredictRequest
    ) -> Answer | None:
        try:
            return await decider.submit(request, is_confirmed=False)
        except UNAVAILABLE:
            # A repeat has a right to its first reply, even while nothing can be written.
            first = await self._first_answer(request)
            if first is None:
                raise
            return first

    async def _first_answer(self, request: PredictRequest) -> Answer | None:
        if request.idempotency_key is None:
            return None
        with suppress(TimeoutError, *UNAVAILABLE):
            found = await asyncio.wait_for(self._finder.submit(request), GRACE_SECONDS)
            return found if isinstance(found, Answer) else None
        return None

    async def _by_current_versions(self, request: PredictRequest) -> Answer | None:
        found = await self._finder.submit(request)
        if isinstance(found, Answer):
            return found
        decider = self._deciders.get(request.asked)
        if decider is None or decider.serving != found:
            decider = _Decider(found, self._registry, self._writer, self._wait_seconds)
            self._deciders[request.asked] = decider
        return await decider.submit(request, is_confirmed=True)


class _Call(NamedTuple):
    request: PredictRequest
    # Whether the versions were looked up after the request arrived.
    is_confirmed: bool
    future: asyncio.Future[Answer | None]


class _Decider:
    """Decides and stores one batch after another, with one version and its challenger."""

    def __init__(
        self,
        serving: Serving,
        registry: Registry,
        writer: Batcher[list[Decided], list[bool]],
        database_seconds: float,
    ) -> None:
        self.serving = serving
        self._registry = registry
        self._writer = writer
        self._timeout_seconds = database_seconds + GRACE_SECONDS
        self._waiting: list[_Call] = []
        self._runner: asyncio.Task[None] | None = None
        self._seconds_per_application = 0.0

    def submit(self, request: PredictRequest, is_confirmed: bool) -> asyncio.Future[Answer | None]:
        """The result is None if nothing was stored, and the request must be looked up again."""
        if len(self._waiting) >= MAX_WAITING:
            raise Unavailable(BUSY)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append(_Call(request, is_confirmed, future))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run_batches())
        return future

    async def _run_batches(self) -> None:
        while self._waiting:
            await self._collect_arrivals()
            batch = self._waiting[:MAX_BATCH]
            del self._waiting[:MAX_BATCH]
            try:
                await self._answer(batch)
            except Exception as error:
                if isinstance(error, Unavailable):  # those behind it would wait as long again
                    batch += self._waiting
                    self._waiting = []
                for call in batch:
                    settle(call.future, error)

    async def _collect_arrivals(self) -> None:
        """Let the loop send the last replies and read what it has been sent, without any timer.

        A batch's fixed cost is that of several requests, so one large batch beats two small.
        """
        counted = 0
        while counted < len(self._waiting) < MAX_BATCH:
            counted = len(self._waiting)
            for _ in range(TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    async def _answer(self, batch: list[_Call]) -> None:
        results = await self._decide([call.request for call in batch])
        storing: list[_Call] = []
        to_store: list[Decided] = []
        for call, result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                # Other versions may accept it, or it may be a repeat.
                settle(call.future, result if call.is_confirmed else None)
            elif call.request.dry_run:
                settle(call.future, result.answer)
            else:
                storing.append(call)
                to_store.append(result._replace(is_confirmed=call.is_confirmed))
        if not to_store:
            return
        are_stored = await self._writer.submit(to_store)
        for call, decided, is_stored in zip(storing, to_store, are_stored, strict=True):
            settle(call.future, decided.answer if is_stored else None)

    async def _decide(self, requests: list[PredictRequest]) -> Sequence[Decided | Exception]:
        artefacts = self._registry.all_if_loaded(self.serving)
        if artefacts and self._is_quick(requests):
            return run_together_or_alone(partial(self._timed_decide, artefacts), requests)
        in_thread = _threads.submit(run_together_or_alone, self._load_and_decide, requests)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(in_thread), self._timeout_seconds)
        except TimeoutError:
            raise Unavailable(BUSY) from None

    def _is_quick(self, requests: list[PredictRequest]) -> bool:
        """The first batch is not, since it prepares the version."""
        applications = _applications_in(requests)
        expected_seconds = self._seconds_per_application * applications
        return applications <= EVENT_LOOP_APPLICATIONS and 0 < expected_seconds < EVENT_LOOP_SECONDS

    def _load_and_decide(self, requests: list[PredictRequest]) -> list[Decided | ServiceError]:
        return self._timed_decide(self._registry.load_all(self.serving), requests)

    def _timed_decide(
        self, artefacts: dict[int, Artefact], requests: list[PredictRequest]
    ) -> list[Decided | ServiceError]:
        start = time.perf_counter()
        decided = decide_requests(self.serving, artefacts, requests)
        seconds_per_application = (time.perf_counter() - start) / _applications_in(requests)
        remembered = DECAY * self._seconds_per_application
        self._seconds_per_application = max(seconds_per_application, remembered)
        return decided


def _applications_in(requests: list[PredictRequest]) -> int:
    return sum(len(request.applications) for request in requests)
