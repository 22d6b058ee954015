"""Gathering concurrent requests for decisions, so that they share their scoring and their commit.

Nobody waits for a group to fill: a group is whatever arrived while the last was being answered.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from service.database import OUTAGES, Database
from service.decisions.answering import Answer, Question, answer_together
from service.errors import Unavailable
from service.models.registry import Registry

MAX_BATCH_REQUESTS = 128
# Of the event loop: a reply goes out, a request is read, and its task reaches the queue.
TURNS_TO_ARRIVE = 4
MAX_WAITING = 2000
TIMEOUT_SECONDS = 20
BUSY = "The service is overloaded, or its database is not answering; try again shortly."


class Desk:
    def __init__(self, database: Database, registry: Registry) -> None:
        self._database, self._registry = database, registry
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._thread = ThreadPoolExecutor(1, "desk")
        # More would only take turns at the interpreter, and slow the small requests.
        self._for_large = ThreadPoolExecutor(2, "large")
        self._serving: asyncio.Task[None] | None = None

    async def answer(self, question: Question) -> Answer:
        """For a small request: a large one would hold up the others."""
        if len(self._waiting) >= MAX_WAITING:
            raise Unavailable(BUSY)
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((question, future))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await future

    async def answer_large(self, read: Callable[[], Question]) -> Answer:
        """Reading it takes long too, so that is done in its thread."""
        job = self._for_large.submit(lambda: self._answer_now([read()])[0])
        return await asyncio.wrap_future(job)

    def close(self) -> None:
        for threads in (self._thread, self._for_large):
            threads.shutdown(wait=False)

    def _answer_now(self, questions: list[Question], tries: int = 3) -> list[Answer]:
        """Every failure becomes a refusal."""
        try:
            return answer_together(self._database, self._registry, questions)
        except Exception as error:
            if isinstance(error, OUTAGES) or tries == 1:
                return [Answer(question, refusal=error) for question in questions]
        # One request failed them all, most likely by racing its own repeat. Alone, each may still
        # lose such a race, but then its last try finds the winner's reply.
        return [self._answer_now([question], tries - 1)[0] for question in questions]

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            await self._take_arrivals()
            group = [each for each in self._waiting[:MAX_BATCH_REQUESTS] if not each[1].cancelled()]
            del self._waiting[:MAX_BATCH_REQUESTS]
            questions = [question for question, _ in group]
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    answers = await loop.run_in_executor(self._thread, self._answer_now, questions)
            except TimeoutError:
                group, self._waiting = group + self._waiting, []
                answers = [Answer(question, refusal=Unavailable(BUSY)) for question, _ in group]
            for (_, future), answer in zip(group, answers, strict=True):
                if not future.cancelled():
                    future.set_result(answer)

    async def _take_arrivals(self) -> None:
        """Let the loop send the last replies and read what it has been sent, without any timer.

        Starting a group costs as much as about ten decisions, so two small ones are dear.
        """
        counted = 0
        while counted < len(self._waiting) < MAX_BATCH_REQUESTS:
            counted = len(self._waiting)
            for _ in range(TURNS_TO_ARRIVE):
                await asyncio.sleep(0)
