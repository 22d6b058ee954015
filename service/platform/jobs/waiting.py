"""Answering a request that queues a job."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from service.platform.context import Context
from service.platform.db.engine import OUTAGE_ERRORS
from service.platform.http.bodies import json_body
from service.platform.http.dependencies import idempotency_header, root_path
from service.platform.http.offload import SUBMITTING, offload
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job, Waiting

# The arguments of such a route's decorator.
QUEUES_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "responses": {200: {"model": Job, "description": "The job ended within `wait`."}},
}
WaitQuery = Annotated[Waiting, Query()]


async def submit_and_wait(
    request: Request,
    response: Response,
    submit: Callable[..., Job],
    context: Context,
    *arguments: object,
    shape: type[BaseModel],
    seconds: float,
) -> Job:
    """Queue a job with `submit(context, *arguments, body, idempotency)`, and set the status.

    The body is parsed as `shape`. The job is given once it has ended, or as it is after `seconds`.
    """
    idempotency = idempotency_header(request, context)
    body = await json_body(request, shape)
    deadline = time.monotonic() + seconds
    state = request.app.state
    job = await offload(request, submit, context, *arguments, body, idempotency, limits=SUBMITTING)

    def reload(job: Job) -> Job:
        with state.database.read() as connection:
            return queue.get_job(connection, job.job_id)

    pauses = queue.pauses()
    while (
        job.status in queue.UNFINISHED
        and time.monotonic() < deadline
        and not state.stopping.is_set()
    ):
        await asyncio.sleep(next(pauses))
        with suppress(*OUTAGE_ERRORS):  # the job is stored, so a 503 would invite a second
            job = await run_in_threadpool(reload, job)
    response.headers["Location"] = f"{root_path(request.scope)}/jobs/{job.job_id}"
    response.status_code = 202 if job.status in queue.UNFINISHED else 200
    return job
