"""The decision flow for small requests, which share each step with those that arrive together.

A request is decided by the versions that served the last one like it, with no query first. The
transaction that stores it confirms them. So the usual request leaves the event loop only once.
"""

import time
from collections.abc import Sequence
from functools import partial

from service.core.errors import ServiceError
from service.decisions.predict import decide_requests, find_versions
from service.decisions.requests import PredictRequest
from service.decisions.writer import Answer, Decided, Writer
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.serving import Asked, Serving
from service.platform.batcher import Batcher
from service.platform.db.engine import Database

# A batch that may take longer than this is decided in a thread, so that it stalls nobody else.
EVENT_LOOP_SECONDS = 0.01
# A decline can cost many times an approval. So the estimate falls by at most this factor a batch.
DECAY = 0.95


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
        answer = await self._by_last_versions(request)
        while answer is None:
            answer = await self._by_current_versions(request)
        return answer

    def close(self) -> None:
        self._finder.close()
        self._writer.close()
        for decider in self._deciders.values():
            decider.close()

    async def _by_last_versions(self, request: PredictRequest) -> Answer | None:
        """None unless it was stored. A dry run stores nothing, so nothing would confirm them."""
        decider = self._deciders.get(request.asked)
        if decider is None or request.dry_run:
            return None
        try:
            decided = await decider.submit(request)
        except Exception:  # the versions may have changed, or this may be a repeat
            return None
        return await self._stored(decided._replace(assumed=decider.serving))

    async def _by_current_versions(self, request: PredictRequest) -> Answer | None:
        """None if its own repeat was stored meanwhile."""
        found = await self._finder.submit(request)
        if isinstance(found, Answer):
            return found
        decided = await self._decider_for(request.asked, found).submit(request)
        return decided.answer if request.dry_run else await self._stored(decided)

    def _decider_for(self, asked: Asked, serving: Serving) -> "_Decider":
        decider = self._deciders.get(asked)
        if decider is None or decider.serving != serving:
            decider = _Decider(self._registry, serving, self._wait_seconds)
            self._deciders[asked] = decider
        return decider

    async def _stored(self, decided: Decided) -> Answer | None:
        is_stored = await self._writer.submit(decided)
        return decided.answer if is_stored else None


class _Decider(Batcher[PredictRequest, Decided]):
    """Decides with one version and its challenger. Loading and slow batches take its own thread."""

    def __init__(self, registry: Registry, serving: Serving, database_seconds: float) -> None:
        super().__init__(self._load_and_decide, database_seconds)
        self.serving = serving
        self._registry = registry
        self._seconds_per_application = 0.0

    async def results_of(self, requests: list[PredictRequest]) -> Sequence[Decided | Exception]:
        artefacts = self._registry.all_if_loaded(self.serving)
        expected_seconds = self._seconds_per_application * _applications_in(requests)
        if artefacts and 0 < expected_seconds < EVENT_LOOP_SECONDS:
            return self._decide(artefacts, requests)
        return await super().results_of(requests)

    def _load_and_decide(self, requests: list[PredictRequest]) -> list[Decided | ServiceError]:
        return self._decide(self._registry.load_all(self.serving), requests)

    def _decide(
        self, artefacts: dict[int, Artefact], requests: list[PredictRequest]
    ) -> list[Decided | ServiceError]:
        start = time.thread_time()
        decided = decide_requests(self.serving, artefacts, requests)
        seconds_per_application = (time.thread_time() - start) / _applications_in(requests)
        remembered = DECAY * self._seconds_per_application
        self._seconds_per_application = max(seconds_per_application, remembered)
        return decided


def _applications_in(requests: list[PredictRequest]) -> int:
    return sum(len(request.applications) for request in requests)
