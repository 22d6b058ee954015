"""The route that revises a version."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.core.callers import Caller, Scope
from service.data import api_examples
from service.models.approval import Approver
from service.platform.http.auth import needs
from service.platform.http.bodies import json_body
from service.platform.http.dependencies import (
    Governed,
    NameInPath,
    VersionInPath,
    idempotency_header,
)
from service.platform.http.openapi import raw_body_docs
from service.platform.jobs.schemas import Job
from service.platform.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_body

router = APIRouter(tags=["policy"])


@router.post(
    "/models/{name}/versions/{version}/revise",
    **QUEUES_A_JOB,
    openapi_extra=raw_body_docs(RevisionRequest, api_examples.REVISE),
)
async def revise(
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    governed: Governed,
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    response: Response,
    query: WaitQuery,
) -> Job:
    """Queue a new version that has this one's fitted model, and another policy."""
    approver, idempotency = Approver(caller, governed), idempotency_header(request, caller)
    submit = partial(submit_body, name, version, approver, idempotency)
    return await submit_and_wait(request, response, query.wait, submit, await json_body(request))
