"""POST /train."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.access.keys import Caller, Scope
from service.http.auth import needs
from service.http.bodies import json_body
from service.http.dependencies import Governed, idempotency_header
from service.http.openapi import raw_body_docs
from service.jobs.schemas import Job
from service.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.samples import api_examples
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
