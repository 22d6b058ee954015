"""POST /train, and what a training or a revision has changed."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.core.callers import READ_MODELS, Scope
from service.data import api_examples
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import Db, NameInPath, VersionInPath, VersionInQuery
from service.platform.http.openapi import raw_body_docs
from service.platform.jobs.schemas import Job
from service.platform.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.training.changes import VersionChanges, list_changes
from service.training.schemas import TrainingRequest
from service.training.submission import submit_training

router = APIRouter(tags=["training"])


@router.post(
    "/train", **QUEUES_A_JOB, openapi_extra=raw_body_docs(TrainingRequest, api_examples.TRAIN)
)
@body_limit(128, advice="upload the applications to a data set")
async def train(
    context: Annotated[Context, needs(Scope.TRAIN)],
    request: Request,
    response: Response,
    query: WaitQuery,
) -> Job:
    """Queue the training of a new version, on the data set as it is now."""
    return await submit_and_wait(
        request, response, submit_training, context, shape=TrainingRequest, seconds=query.wait
    )


@router.get("/models/{name}/versions/{version}/changes", dependencies=[needs(*READ_MODELS)])
def get_changes(
    database: Db, name: NameInPath, version: VersionInPath, against: VersionInQuery = None
) -> VersionChanges:
    """What differs from the version `against`, which is the live one by default."""
    with database.snapshot() as connection:
        return list_changes(connection, name, version, against)
