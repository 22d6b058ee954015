"""POST /train."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.access.keys import Caller, Scope
from service.db.engine import OUTAGE_ERRORS
from service.http.auth import needs
from service.http.bodies import in_child, json_body
from service.http.dependencies import Db, idempotency_header
from service.http.openapi import raw_body_docs
from service.jobs import queue
from service.jobs.schemas import Job, Waiting
from service.samples import api_examples
from service.training.schemas import TrainingRequest
from service.training.submission import submit_body

POLL_SECONDS = 0.1

router = APIRouter(tags=["training"])


@router.post(
    "/train",
    status_code=202,
    responses={200: {"model": Job, "description": "The job ended within `wait`."}},
    openapi_extra=raw_body_docs(TrainingRequest, api_examples.TRAIN),
)
async def train(
    database: Db,
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    request: Request,
    response: Response,
    query: Annotated[Waiting, Query()],
) -> Job:
    """Queue the training of a new version, on the data set as it is now."""
    deadline = time.monotonic() + query.wait
    # Always in a child, since even a small request makes the checks read a whole data set.
    submit = partial(submit_body, caller, idempotency_header(request, caller))
    job = await in_child(request, submit, await json_body(request))

    def reload(job: Job) -> Job:
        with database.read() as connection:
            return queue.get_job(connection, job.job_id)

    stopping = request.app.state.stopping
    while job.status in queue.UNFINISHED and time.monotonic() < deadline and not stopping.is_set():
        await asyncio.sleep(POLL_SECONDS)
        with suppress(*OUTAGE_ERRORS):  # the job is stored, so a 503 would invite a second
            job = await run_in_threadpool(reload, job)
    response.headers["Location"] = f"/jobs/{job.job_id}"
    response.status_code = 202 if job.status in queue.UNFINISHED else 200
    return job
