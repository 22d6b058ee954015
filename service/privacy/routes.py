"""The privacy routes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import READ_SUBJECT, Scope
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import Db, NameInPath, VersionInPath
from service.platform.http.offload import (
    ERASING,
    offload,
)
from service.privacy import erasure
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
MayErase = Annotated[Context, needs(Scope.ERASE)]


@router.post("/erasures")
async def erase(context: MayErase, body: ErasureRequest, request: Request) -> Erasure:
    """Remove these people's ids, inputs, reasons and notes everywhere. It is safe to repeat."""
    return await offload(request, erasure.erase, context, body, limits=ERASING)


@router.post("/models/{name}/versions/{version}/retire")
async def retire_version(
    context: MayErase,
    name: NameInPath,
    version: VersionInPath,
    request: Request,
    body: RetirementRequest | None = None,
) -> Retirement:
    """Drop the artefact for good, and keep the record. A 409 while it is live or challenging."""
    reason = body.reason if body else None
    return await offload(request, retire, context, name, version, reason, limits=ERASING)


@router.get("/subject-access", dependencies=[needs(*READ_SUBJECT)])
def export_subject(database: Db, query: Annotated[SubjectQuery, Query()]) -> SubjectAccess:
    """Everything that is held on one application id."""
    with database.snapshot() as connection:
        return subject_access(connection, query.application_id)
