"""The model routes."""

from typing import Annotated

from fastapi import APIRouter, Query

from service.core.callers import READ_MODELS, Scope
from service.core.fields import MAX_INTEGER
from service.models import approval, versions
from service.models.schemas import (
    IF_RUNNING,
    Activation,
    ActivationRequest,
    Challenge,
    ChallengePeriod,
    ChallengeRequest,
    Model,
    ModelSummary,
    Version,
    VersionSummary,
)
from service.platform.context import Context
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.dependencies import Db, NameInPath, PageQuery, VersionInPath

router = APIRouter(tags=["models"])
readers = [needs(*READ_MODELS)]
MayApprove = Annotated[Context, needs(Scope.APPROVE)]

# Built now, so that threads do not race to build them, and each child process need not.
for schema in (VersionSummary, Version, ModelSummary, Model):
    schema.model_rebuild()


@router.get("/models", dependencies=readers)
def list_models(database: Db, paging: PageQuery) -> Page[ModelSummary]:
    with database.read() as connection:
        return versions.list_models(connection, paging)


@router.get("/models/{name}", dependencies=readers)
def get_model(
    database: Db,
    name: NameInPath,
    evidence: Annotated[bool, Query(description="False leaves out the plots' data.")] = True,
) -> Model:
    """The full record of every version."""
    with database.read() as connection:
        return versions.get_model(connection, name, evidence)


@router.get("/models/{name}/versions/{version}", dependencies=readers)
def get_version(database: Db, name: NameInPath, version: VersionInPath) -> Version:
    with database.read() as connection:
        return versions.get_version(connection, name, version)


@router.post("/models/{name}/versions/{version}/activate")
def activate_version(
    context: MayApprove,
    name: NameInPath,
    version: VersionInPath,
    request: ActivationRequest | None = None,
) -> Activation:
    """Make a version live. To roll back, activate an earlier one."""
    request = request or ActivationRequest()
    with context.database.write() as connection:
        return approval.activate(context, connection, name, version, request)


@router.get("/models/{name}/activations", dependencies=readers)
def list_activations(database: Db, name: NameInPath, paging: PageQuery) -> Page[Activation]:
    """Which version went live when, and on whose word, oldest first."""
    with database.read() as connection:
        return versions.list_activations(connection, name, paging)


@router.put("/models/{name}/challenger")
def set_challenger(
    context: MayApprove,
    name: NameInPath,
    body: ChallengeRequest,
) -> Challenge:
    """Let a version decide a share of the applications that name no version.

    That ends the challenge of any other version, as the reply then says.
    """
    with context.database.write() as connection:
        return approval.set_challenger(context, connection, name, body)


@router.get("/models/{name}/challenger", dependencies=readers)
def read_challenger(database: Db, name: NameInPath) -> Challenge:
    """404 if there is none."""
    with database.read() as connection:
        return approval.get_challenger(connection, name)


@router.delete("/models/{name}/challenger", status_code=204)
def delete_challenger(
    context: MayApprove,
    name: NameInPath,
    if_running: Annotated[int | None, Query(ge=0, le=MAX_INTEGER, description=IF_RUNNING)] = None,
) -> None:
    """Give all applications back to the live version."""
    with context.database.write() as connection:
        approval.end_challenger(context, connection, name, if_running)


@router.get("/models/{name}/challenges", dependencies=readers)
def list_challenges(database: Db, name: NameInPath, paging: PageQuery) -> Page[ChallengePeriod]:
    """Every challenge, running or ended, oldest first."""
    with database.read() as connection:
        return approval.list_challenges(connection, name, paging)
