"""cssvm jobs, and waiting for the job that a command has queued."""

import json
import threading
import time
from functools import partial

import typer
from rich.console import Console
from rich.progress import Progress

from service.cli.common import connect, warn
from service.core.errors import ServiceError
from service.models.schemas import Version
from service.models.versions import get_version
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.paging import every
from service.platform.jobs import queue
from service.platform.jobs.queue import JobKind
from service.platform.jobs.schemas import Job
from service.platform.jobs.worker import POLL_SECONDS, Worker
from service.platform.processes.background import in_background

# A running worker has a job's libraries loaded, which takes a command seconds.
# So it gets this long to take a job that may be quick.
HEAD_START_SECONDS = 3 * POLL_SECONDS


def wait_for(
    context: Context, job: Job, kind: JobKind, head_start: float = HEAD_START_SECONDS
) -> Job:
    """Run the job here, unless a worker takes it within its `head_start`. Ctrl-C cancels it."""
    database = context.database

    def work(stop: threading.Event) -> None:
        if not stop.wait(head_start):
            Worker(database, [kind], only=job.job_id).work(stop)

    with in_background("worker", work):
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
        pauses = queue.pauses()
        while job.status in queue.UNFINISHED:
            time.sleep(next(pauses))
            with database.read() as connection:
                job = queue.get_job(connection, job.job_id)
            bar.update(task, completed=job.progress)
    return job


def version_made_by(database: Database, job: Job) -> Version:
    """The job's notices are shown as warnings."""
    warn(job.notices)
    assert job.version
    with database.read() as connection:
        return get_version(connection, job.model, job.version)


def list_jobs() -> None:
    with connect().read() as connection:
        for job in every(partial(queue.list_jobs, connection)):
            cells = job.job_id, f"{job.created_at:%Y-%m-%d %H:%M}", job.kind, job.model, job.status
            typer.echo("\t".join([*cells, json.dumps(job.options)]))
