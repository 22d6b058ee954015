"""POST /train."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from service.access.keys import Caller, Scope
from service.db.engine import OUTAGE_ERRORS
from service.db.idempotency import run_idempotently
from service.domain.json_parsing import parse_json
from service.http.auth import needs
from service.http.dependencies import Db, idempotency_key_of, json_body
from service.http.openapi import raw_body_docs
from service.jobs import queue
from service.jobs.schemas import Job, Waiting
from service.samples import api_examples
from service.training.schemas import TrainingRequest
from service.training.submission import submit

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
    deadline, data = time.monotonic() + query.wait, await json_body(request)

    def submit_once() -> Job:
        body = parse_json(data, TrainingRequest)
        idempotency_key = idempotency_key_of(request, caller, body)
        return run_idempotently(
            database, idempotency_key, Job, lambda: submit(database, body, caller, idempotency_key)
        )

    def reload(job: Job) -> Job:
        with database.read() as connection:
            return queue.get_job(connection, job.job_id)

    job, stopping = await run_in_threadpool(submit_once), request.app.state.stopping
    while job.status in queue.UNFINISHED and time.monotonic() < deadline and not stopping.is_set():
        await asyncio.sleep(POLL_SECONDS)
        with suppress(*OUTAGE_ERRORS):  # the job is stored, so a 503 would invite a second
            job = await run_in_threadpool(reload, job)
    response.headers["Location"] = f"/jobs/{job.job_id}"
    response.status_code = 202 if job.status in queue.UNFINISHED else 200
    return job
