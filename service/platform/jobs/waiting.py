"""Answering a request that queues a job."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.platform.db.engine import OUTAGE_ERRORS
from service.platform.http.dependencies import root_path
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job, Waiting

POLL_SECONDS = 0.1
# The arguments of such a route's decorator.
QUEUES_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "responses": {200: {"model": Job, "description": "The job ended within `wait`."}},
}
WaitQuery = Annotated[Waiting, Query()]


async def submit_and_wait(
    request: Request, response: Response, submitting: Awaitable[Job], seconds: float
) -> Job:
    """Give the job once it has ended, or as it is after `seconds`. It sets the reply's status."""
    deadline = time.monotonic() + seconds
    state = request.app.state
    job = await submitting

    def reload(job: Job) -> Job:
        with state.database.read() as connection:
            return queue.get_job(connection, job.job_id)

    while (
        job.status in queue.UNFINISHED
        and time.monotonic() < deadline
        and not state.stopping.is_set()
    ):
        await asyncio.sleep(POLL_SECONDS)
        with suppress(*OUTAGE_ERRORS):  # the job is stored, so a 503 would invite a second
            job = await run_in_threadpool(reload, job)
    response.headers["Location"] = f"{root_path(request.scope)}/jobs/{job.job_id}"
    response.status_code = 202 if job.status in queue.UNFINISHED else 200
    return job
