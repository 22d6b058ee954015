"""POST /train."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.core.callers import Caller, Scope
from service.data import api_examples
from service.platform.http.auth import needs
from service.platform.http.bodies import json_body
from service.platform.http.dependencies import Governed, idempotency_header
from service.platform.http.openapi import raw_body_docs
from service.platform.jobs.schemas import Job
from service.platform.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.training.schemas import TrainingRequest
from service.training.submission import submit_body

router = APIRouter(tags=["training"])


@router.post(
    "/train", **QUEUES_A_JOB, openapi_extra=raw_body_docs(TrainingRequest, api_examples.TRAIN)
)
async def train(
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    governed: Governed,
    request: Request,
    response: Response,
    query: WaitQuery,
) -> Job:
    """Queue the training of a new version, on the data set as it is now."""
    submit = partial(submit_body, caller, governed, idempotency_header(request, caller))
    return await submit_and_wait(request, response, query.wait, submit, await json_body(request))
