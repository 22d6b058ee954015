"""Running queued jobs, one at a time."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

from service.core.errors import ServiceError
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.jobs import child, queue
from service.platform.jobs.child import RunResult
from service.platform.jobs.queue import ClaimedJob, JobKind
from service.platform.processes.children import PROCESSES, child_process, preload
from service.platform.processes.temporary_folders import remove_abandoned_folders
from service.settings import Settings

POLL_SECONDS = 0.1
HEARTBEAT_SECONDS = 0.5
CLEAN_UP_SECONDS = 600
RETRY_SECONDS = 2
KILLED = "The {kind} process was killed, most likely for lack of memory; try with fewer rows."

logger = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        database: Database,
        kinds: Iterable[JobKind],
        clean_up: Callable[[Database], None] | None = None,
        only: str | None = None,
    ) -> None:
        """A worker for these kinds of job. With `only`, it takes just the job with that id.

        `clean_up` is called now and then, when no job is waiting.
        """
        self._database = database
        self._clean_up = clean_up
        self._only = only
        self._kinds = {kind.name: kind for kind in kinds}
        modules = [kind.run.partition(":")[0] for kind in self._kinds.values()]
        preload(child.__name__, *modules)

    def work(self, stop: threading.Event) -> None:
        """Run jobs until `stop` is set. A job under way then goes back in the queue."""
        remove_abandoned_folders()
        next_clean_up = 0.0
        while not stop.is_set():
            try:
                if claim := self._claim_next():
                    self._run(claim, stop)
                elif self._clean_up and time.monotonic() >= next_clean_up:
                    next_clean_up = time.monotonic() + CLEAN_UP_SECONDS
                    self._clean_up(self._database)
                else:
                    stop.wait(POLL_SECONDS)
            except Exception:
                # A job that was under way is claimed again when its lease ends.
                logger.warning("The worker will retry", exc_info=True)
                stop.wait(RETRY_SECONDS)

    def _claim_next(self) -> ClaimedJob | None:
        with self._database.read() as connection:
            job_id = queue.next_waiting(connection, list(self._kinds), self._only)
        if job_id is None:
            return None
        with self._database.write() as connection:
            return queue.claim_job(connection, job_id)

    def _run(self, claim: ClaimedJob, stop: threading.Event) -> None:
        logger.info("Job %s started", claim.job_id)
        result = self._run_in_child(claim, stop)
        if stop.is_set() and result.status == "failed":
            result = RunResult("queued")  # the signal that stops us may have hit the child first
        status = self._store(claim, result, stop)
        logger.info("Job %s: %s", claim.job_id, status)
        if status == "queued":
            stop.wait(RETRY_SECONDS)

    def _run_in_child(self, claim: ClaimedJob, stop: threading.Event) -> RunResult:
        progress = PROCESSES.RawValue("d", 0.0)
        receiver, sender = PROCESSES.Pipe(duplex=False)
        settings = Settings(database_url=self._database.url.render_as_string(hide_password=False))
        arguments = self._kinds[claim.kind].run, claim, settings, progress, sender
        with receiver, sender, child_process(child.run, *arguments):
            sender.close()
            return self._await_result(claim, progress, receiver, stop)

    def _await_result(
        self, claim: ClaimedJob, progress: Any, receiver: Connection, stop: threading.Event
    ) -> RunResult:
        """Renew the lease until the child answers."""
        while not receiver.poll(HEARTBEAT_SECONDS):
            try:
                with self._database.write() as connection:
                    is_held = queue.renew(connection, claim, round(progress.value, 3))
            except OUTAGE_ERRORS:
                is_held = True  # the work can go on, and the lease is checked again at its end
            if stop.is_set() or not is_held:
                return RunResult("queued")
        try:
            return receiver.recv()
        except (EOFError, OSError):
            return RunResult("failed", ServiceError(KILLED.format(kind=claim.kind)))

    def _store(self, claim: ClaimedJob, result: RunResult, stop: threading.Event) -> str:
        """Store the result and return the job's status. An outage is waited out."""
        while True:
            try:
                with self._database.write() as connection:
                    if result.status == "succeeded":
                        store = self._kinds[claim.kind].store
                        queue.succeed(connection, claim, store, result.value)
                    elif result.status == "failed":
                        queue.fail(connection, claim, result.value)
                    else:
                        queue.release(connection, claim)
                    return queue.get_job(connection, claim.job_id).status
            except OUTAGE_ERRORS:
                logger.warning("Job %s is waiting for the database", claim.job_id, exc_info=True)
                if stop.wait(RETRY_SECONDS):
                    raise
