"""The scorecard's route."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from service.core.callers import READ_MODELS
from service.models.evidence import PointsTable
from service.models.exports.export import (
    DIALECT_HELP,
    MEDIA_TYPES,
    ExportFormat,
    SqlDialect,
    export_scorecard,
)
from service.platform.http.auth import needs
from service.platform.http.dependencies import Db, NameInPath, VersionInPath, download

router = APIRouter(tags=["models"])


@router.get(
    "/models/{name}/versions/{version}/scorecard",
    dependencies=[needs(*READ_MODELS)],
    response_model=PointsTable,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
def get_scorecard(
    database: Db,
    request: Request,
    name: NameInPath,
    version: VersionInPath,
    form: Annotated[ExportFormat, Query(alias="format")] = "json",
    dialect: Annotated[SqlDialect | None, Query(description=DIALECT_HELP)] = None,
) -> Response:
    """The table of points, or a program that computes them. A 409 for any other kernel."""
    text = export_scorecard(database, request.app.state.registry, name, version, form, dialect)
    if form == "json":
        return Response(text, media_type=MEDIA_TYPES[form])
    return download(text, MEDIA_TYPES[form], f"{name}-{version}.{form}")
