"""POST /train and the job routes."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response
from fastapi.concurrency import run_in_threadpool

from service import examples
from service.access.keys import Caller, Scope
from service.fields import Text
from service.paging import Page
from service.training import jobs
from service.training.schemas import Job, TrainingRequest, Waiting
from service.training.submission import submit
from service.web import Db, PageQuery, needs

POLL_SECONDS = 0.1

router = APIRouter(tags=["training"])
readers = [needs(Scope.TRAIN, Scope.AUDIT)]


@router.post(
    "/train",
    status_code=202,
    responses={200: {"model": Job, "description": "The job ended within `wait`."}},
)
async def train(
    database: Db,
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    request: Annotated[TrainingRequest, Body(openapi_examples=examples.TRAIN)],
    response: Response,
    query: Annotated[Waiting, Query()],
) -> Job:
    """Queue the training of a new version, on the data set as it is now."""
    deadline = time.monotonic() + query.wait
    job = await run_in_threadpool(submit, database, request, caller)
    while job.status in jobs.UNFINISHED and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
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


@router.post("/jobs/{job_id}/cancel", dependencies=[needs(Scope.TRAIN)])
def cancel_job(database: Db, job_id: Text) -> Job:
    """Stop a queued or running job. It leaves no version."""
    with database.write() as connection:
        return jobs.cancel(connection, job_id)
