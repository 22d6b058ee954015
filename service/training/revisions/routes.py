"""The route that revises a version."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.core.callers import Scope
from service.data import api_examples
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import (
    NameInPath,
    VersionInPath,
)
from service.platform.http.openapi import raw_body_docs
from service.platform.jobs.schemas import Job
from service.platform.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision

router = APIRouter(tags=["policy"])


@router.post(
    "/models/{name}/versions/{version}/revise",
    **QUEUES_A_JOB,
    openapi_extra=raw_body_docs(RevisionRequest, api_examples.REVISE),
)
async def revise(
    context: Annotated[Context, needs(Scope.TRAIN)],
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    response: Response,
    query: WaitQuery,
) -> Job:
    """Queue a new version that has this one's fitted model, and another policy."""
    return await submit_and_wait(
        request,
        response,
        submit_revision,
        context,
        name,
        version,
        shape=RevisionRequest,
        seconds=query.wait,
    )
