"""Running queued jobs, one at a time."""

import logging
import multiprocessing
import sys
import threading
import time
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from typing import Any

from service.datasets.imports import delete_discarded_imports
from service.db.engine import OUTAGE_ERRORS, Database
from service.jobs import child, queue
from service.models.versions import NewVersion
from service.operations.background import in_background
from service.settings import Settings

POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 0.5
SWEEP_SECONDS = 600
RETRY_SECONDS = 2
DIED = "The training process was killed, most likely for lack of memory; train on fewer rows."

logger = logging.getLogger(__name__)

# A fork server starts each job with the libraries loaded, but without this process's threads.
_processes: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_processes.set_forkserver_preload([child.__name__])


def work(database: Database, stop: threading.Event, only: str | None = None) -> None:
    """Run jobs, or just the job `only`, until `stop` is set."""
    next_sweep = 0.0
    while not stop.is_set():
        try:
            if job := _claim_next(database, only):
                _run(database, job, stop)
            elif not only and time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + SWEEP_SECONDS
                delete_discarded_imports(database)
            else:
                stop.wait(POLL_SECONDS)
        except Exception:
            # A job that was under way is claimed again when its lease ends.
            logger.warning("The worker will retry", exc_info=True)
            stop.wait(RETRY_SECONDS)


def working(database: Database, only: str | None = None) -> AbstractContextManager[None]:
    """Work in a background thread. Leaving the block puts a job under way back in the queue."""
    return in_background("trainer", lambda stop: work(database, stop, only))


def _claim_next(database: Database, only: str | None) -> queue.Claim | None:
    with database.read() as connection:
        job_id = queue.next_waiting(connection, only)
    if job_id is None:
        return None
    with database.write() as connection:
        return queue.claim(connection, job_id)


def _run(database: Database, job: queue.Claim, stop: threading.Event) -> None:
    logger.info("Job %s started", job.job_id)
    progress = _processes.RawValue("d", 0.0)
    results, sender = _processes.Pipe(duplex=False)
    url = database.url.render_as_string(hide_password=False)
    arguments = url, Settings().dask_scheduler, job, progress, sender
    process = _processes.Process(target=child.run, args=arguments, daemon=True)
    with results:
        with sender:
            process.start()
        try:
            result = _await_result(database, job, progress, results, stop)
        finally:
            process.kill()
            process.join()
    if stop.is_set() and isinstance(result, str):
        result = None  # the signal that stops the worker may have reached the fit first
    status = _record(database, job, result, stop)
    logger.info("Job %s: %s", job.job_id, status)
    if status == "queued":
        stop.wait(RETRY_SECONDS)


def _record(
    database: Database, job: queue.Claim, result: NewVersion | str | None, stop: threading.Event
) -> str:
    """Store how the fit ended, waiting out an outage rather than losing it; return the status."""
    while True:
        try:
            with database.write() as connection:
                if isinstance(result, NewVersion):
                    queue.succeed(connection, job, result)
                elif result is None:
                    queue.release(connection, job)
                else:
                    queue.fail(connection, job, result)
                return queue.get_job(connection, job.job_id).status
        except OUTAGE_ERRORS:
            logger.warning("Job %s is waiting for the database", job.job_id, exc_info=True)
            if stop.wait(RETRY_SECONDS):
                raise


def _await_result(
    database: Database, job: queue.Claim, progress: Any, results: Connection, stop: threading.Event
) -> NewVersion | str | None:
    while not results.poll(HEARTBEAT_SECONDS):
        try:
            with database.write() as connection:
                held = queue.renew(connection, job, round(progress.value, 3))
        except OUTAGE_ERRORS:
            held = True  # the fit needs no database, and the lease is checked again at its end
        if stop.is_set() or not held:
            return None
    try:
        return results.recv()
    except (EOFError, OSError):
        return DIED
