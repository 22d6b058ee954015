"""POST /train and the job routes."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service import bodies, examples
from service.access.keys import READ_DATA, Caller, Scope
from service.database import OUTAGES
from service.fields import Text
from service.idempotency import unless_repeated
from service.openapi import read_by_hand
from service.paging import Page
from service.training import jobs
from service.training.schemas import Job, TrainingRequest, Waiting
from service.training.submission import submit
from service.web import Db, PageQuery, json_body, needs, once_for

POLL_SECONDS = 0.1

router = APIRouter(tags=["training"])
readers = [needs(*READ_DATA)]


@router.post(
    "/train",
    status_code=202,
    responses={200: {"model": Job, "description": "The job ended within `wait`."}},
    openapi_extra=read_by_hand(TrainingRequest, examples.TRAIN),
)
async def train(
    database: Db,
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    request: Request,
    response: Response,
    query: Annotated[Waiting, Query()],
) -> Job:
    """Queue the training of a new version, on the data set as it is now."""
    deadline, data = time.monotonic() + query.wait, await json_body(request)

    def queue() -> Job:
        body = bodies.parse(data, TrainingRequest)
        once = once_for(request, caller, body)
        return unless_repeated(database, once, Job, lambda: submit(database, body, caller, once))

    job, stopping = await run_in_threadpool(queue), request.app.state.stopping
    while job.status in jobs.UNFINISHED and time.monotonic() < deadline and not stopping.is_set():
        await asyncio.sleep(POLL_SECONDS)
        with suppress(*OUTAGES):  # the job is stored, so a 503 would invite a second
            job = await run_in_threadpool(get_job, database, job.job_id)
    response.headers["Location"] = f"/jobs/{job.job_id}"
    response.status_code = 202 if job.status in jobs.UNFINISHED else 200
    return job


@router.get("/jobs", dependencies=readers)
def list_jobs(database: Db, paging: PageQuery) -> Page[Job]:
    with database.read() as connection:
        return jobs.list_jobs(connection, paging)


@router.get("/jobs/{job_id}", dependencies=readers)
def get_job(database: Db, job_id: Text) -> Job:
    with database.read() as connection:
        return jobs.get_job(connection, job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(database: Db, caller: Annotated[Caller, needs(Scope.TRAIN)], job_id: Text) -> Job:
    """Stop a queued or running job. It leaves no version."""
    with database.write() as connection:
        return jobs.cancel(connection, job_id, caller.name)
