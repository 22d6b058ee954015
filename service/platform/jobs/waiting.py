"""Answering a request that queues a job."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.platform.db.engine import OUTAGE_ERRORS
from service.platform.http.bodies import Body, in_child
from service.platform.http.dependencies import root_path
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job, Waiting
from service.platform.processes.limited import Work

POLL_SECONDS = 0.1
# The arguments of such a route's decorator.
QUEUES_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "responses": {200: {"model": Job, "description": "The job ended within `wait`."}},
}
WaitQuery = Annotated[Waiting, Query()]


async def submit_and_wait(
    request: Request, response: Response, wait: float, submit: Work[Job], body: Body | None = None
) -> Job:
    """`submit` runs in a child, since even a small request may make it read a whole data set."""
    deadline, state = time.monotonic() + wait, request.app.state
    job = await in_child(request, submit, body)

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
