"""cssvm jobs, and waiting for the job that a command has queued."""

import json
import time
from functools import partial

import typer
from rich.console import Console
from rich.progress import Progress

from service.cli.common import connect
from service.cli.worker import background_worker
from service.core.errors import ServiceError
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.paging import every
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job
from service.platform.jobs.worker import POLL_SECONDS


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
    with connect().read() as connection:
        for job in every(partial(queue.list_jobs, connection)):
            cells = job.job_id, f"{job.created_at:%Y-%m-%d %H:%M}", job.kind, job.model, job.status
            typer.echo("\t".join([*cells, json.dumps(job.options)]))
