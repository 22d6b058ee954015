"""The privacy routes."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import READ_SUBJECT, Caller, Scope
from service.platform.http.auth import needs
from service.platform.http.bodies import in_child_to_the_end
from service.platform.http.dependencies import Db, NameInPath, VersionInPath
from service.privacy.erasure import erase_in_child
from service.privacy.retirement import retire
from service.privacy.schemas import (
    Erasure,
    ErasureRequest,
    Retirement,
    RetirementRequest,
    SubjectAccess,
    SubjectQuery,
)
from service.privacy.subject_access import subject_access

router = APIRouter(tags=["privacy"])
MayErase = Annotated[Caller, needs(Scope.ERASE)]


@router.post("/erasures")
async def erase(caller: MayErase, body: ErasureRequest, request: Request) -> Erasure:
    """Remove these people's ids, inputs, reasons and notes everywhere. It is safe to repeat."""
    months = request.app.state.settings.retain_months
    work = partial(erase_in_child, body, caller.name, months)
    return await in_child_to_the_end(request, work)


@router.post("/models/{name}/versions/{version}/retire")
async def retire_version(
    caller: MayErase,
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    body: RetirementRequest | None = None,
) -> Retirement:
    """Drop the artefact for good, and keep the record. A 409 while it is live or challenging."""
    work = partial(retire, name, version, body.reason if body else None, caller.name)
    return await in_child_to_the_end(request, work)


@router.get("/subject-access", dependencies=[needs(*READ_SUBJECT)])
def export_subject(database: Db, query: Annotated[SubjectQuery, Query()]) -> SubjectAccess:
    """Everything that is held on one application id."""
    with database.snapshot() as connection:
        return subject_access(connection, query.application_id)
