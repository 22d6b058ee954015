"""The model routes."""

from typing import Annotated

from fastapi import APIRouter

from service.access.keys import READ_MODELS, Caller, Scope
from service.db.paging import Page
from service.http.auth import needs
from service.http.dependencies import Db, NameInPath, PageQuery, VersionInPath
from service.models import versions
from service.models.schemas import Activation, ActivationRequest, Model, ModelSummary, Version

router = APIRouter(tags=["models"])
readers = [needs(*READ_MODELS)]


@router.get("/models", dependencies=readers)
def list_models(database: Db, paging: PageQuery) -> Page[ModelSummary]:
    with database.read() as connection:
        return versions.list_models(connection, paging)


@router.get("/models/{name}", dependencies=readers)
def get_model(database: Db, name: NameInPath) -> Model:
    """The full record of every version."""
    with database.read() as connection:
        return versions.get_model(connection, name)


@router.get("/models/{name}/versions/{version}", dependencies=readers)
def get_version(database: Db, name: NameInPath, version: VersionInPath) -> Version:
    with database.read() as connection:
        return versions.get_version(connection, name, version)


@router.post("/models/{name}/versions/{version}/activate")
def activate_version(
    database: Db,
    caller: Annotated[Caller, needs(Scope.APPROVE)],
    name: NameInPath,
    version: VersionInPath,
    request: ActivationRequest | None = None,
) -> Activation:
    """Make a version live. To roll back, activate an earlier one."""
    with database.write() as connection:
        return versions.activate(
            connection, name, version, caller.name, request.reason if request else None
        )


@router.get("/models/{name}/activations", dependencies=readers)
def list_activations(database: Db, name: NameInPath, paging: PageQuery) -> Page[Activation]:
    """Which version went live when, and on whose word, oldest first."""
    with database.read() as connection:
        return versions.list_activations(connection, name, paging)
