"""cssvm worker and cssvm jobs, and running jobs in the background of other commands."""

import json
import logging
import threading
import time
from contextlib import AbstractContextManager
from functools import partial

import typer
from rich.console import Console
from rich.progress import Progress

from service.cli.common import connect
from service.core.errors import ServiceError
from service.data.imports import delete_discarded_imports
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.paging import every
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job
from service.platform.jobs.worker import POLL_SECONDS, Worker
from service.platform.processes.background import in_background
from service.platform.processes.logs import log_to_stderr
from service.portfolio.backtests.job import BACKTEST
from service.training.job import REVISION, TRAINING

JOB_KINDS = [TRAINING, REVISION, BACKTEST]


def worker() -> None:
    """Run trainings, revisions and back-tests, on any machine that reaches the database."""
    log_to_stderr()
    with background_worker(connect()):
        logging.getLogger(__name__).info("Waiting for jobs")
        threading.Event().wait()


def background_worker(database: Database, only: str | None = None) -> AbstractContextManager[None]:
    """Run jobs in a thread. Leaving the block puts a job under way back in the queue."""
    clean_up = None if only else delete_discarded_imports
    return in_background("worker", Worker(database, JOB_KINDS, clean_up, only).work)


def wait_for(context: Context, job: Job) -> Job:
    """Run the job in this process, unless a worker takes it first. Ctrl-C cancels it."""
    database = context.database
    with background_worker(database, only=job.job_id):
        try:
            job = _follow(database, job)
        except (KeyboardInterrupt, SystemExit):
            with database.write() as connection:
                queue.cancel(context, connection, job.job_id)
            typer.echo("The job was cancelled.", err=True)
            raise
    if job.status != "succeeded":
        problem = job.notices[0] if job.notices else "The job was cancelled."
        raise ServiceError(problem, more=job.notices[1:])
    return job


def _follow(database: Database, job: Job) -> Job:
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(job.kind.capitalize(), total=1)
        while job.status in queue.UNFINISHED:
            time.sleep(POLL_SECONDS)
            with database.read() as connection:
                job = queue.get_job(connection, job.job_id)
            bar.update(task, completed=job.progress)
    return job


def list_jobs() -> None:
    """List the trainings, revisions and back-tests, with their options."""
    with connect().read() as connection:
        for job in every(partial(queue.list_jobs, connection)):
            cells = job.job_id, f"{job.created_at:%Y-%m-%d %H:%M}", job.kind, job.model, job.status
            typer.echo("\t".join([*cells, json.dumps(job.options)]))
