"""The data set routes."""

from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from service.core.application import Applications
from service.core.callers import READ_DATA, Scope
from service.core.fields import MAX_INTEGER
from service.data import api_examples, catalog, removal
from service.data.export import applications_csv
from service.data.imports import delete_discarded_imports
from service.data.reading.options import UploadOptions
from service.data.schemas import DatasetSummary, Preview, Staging, Stored, StoredApplication
from service.data.snapshots import get_snapshot
from service.data.upload import UploadRequest, process_upload
from service.platform.context import Context
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.bodies import body_limit, file_body, media_type, read_body
from service.platform.http.dependencies import (
    CSV_REPLY,
    Db,
    ExcelQuery,
    NameInPath,
    PageQuery,
    csv_reply,
    idempotency_header,
)
from service.platform.http.offload import (
    SMALL_CHANGE,
    UPLOADING,
    offload,
)
from service.platform.http.openapi import file_body_docs, raw_body_docs
from service.platform.processes.work import Body

# A few applications are stored without the cost of starting a process.
SMALL_JSON_BYTES = 64_000
FEW_KEYS = 50
FILE_BODIES = file_body_docs(api_examples.UPLOAD_CSV)

router = APIRouter(tags=["data"])
readers = [needs(*READ_DATA)]
Modeller = Annotated[Context, needs(Scope.TRAIN)]
OverrideRetention = Annotated[
    bool, Query(description="Despite CSSVM_RETAIN_MONTHS. It needs the scope `erase` too.")
]


@router.post(
    "/datasets/{name}/applications",
    status_code=201,
    response_model=Stored | Preview,
    responses={200: {"model": Preview, "description": "A dry run."}},
    openapi_extra=raw_body_docs(Applications, api_examples.UPLOAD_JSON, FILE_BODIES),
)
@body_limit(512)
async def store_applications(
    context: Modeller,
    name: NameInPath,
    options: Annotated[UploadOptions, Query()],
    request: Request,
    response: Response,
) -> Stored:
    """Store all the applications or none. A known id replaces its application.

    A file is CSV, TSV, Excel, Parquet or JSON Lines.
    """
    is_json = media_type(request) == "application/json"
    body = await read_body(request) if is_json else await file_body(request)
    upload = UploadRequest(name, options, is_json, idempotency_header(request, context))
    response.status_code = 200 if options.dry_run else 201
    is_small = is_json and _is_small(body)
    limits = SMALL_CHANGE if is_small else UPLOADING
    return await offload(request, process_upload, context, upload, body, limits=limits)


def _is_small(body: Body) -> bool:
    """Typing takes its time by the column, however few the rows are."""
    if body.size > SMALL_JSON_BYTES:
        return False
    between_quotes = body.joined().split(b'"')
    keys = {text for text, after in pairwise(between_quotes) if after.lstrip().startswith(b":")}
    return len(keys) <= FEW_KEYS


@router.get("/datasets", dependencies=readers)
def list_datasets(database: Db, paging: PageQuery) -> Page[DatasetSummary]:
    with database.read() as connection:
        return catalog.list_datasets(connection, paging)


@router.get("/datasets/{name}", dependencies=readers)
def get_dataset(database: Db, name: NameInPath) -> DatasetSummary:
    with database.read() as connection:
        return catalog.describe(connection, get_snapshot(connection, name))


@router.get("/datasets/{name}/applications", dependencies=readers)
def list_applications(database: Db, name: NameInPath, paging: PageQuery) -> Page[StoredApplication]:
    """The latest form of each application, in the order first stored."""
    with database.read() as connection:
        return catalog.list_applications(connection, name, paging)


@router.get("/datasets/{name}/applications.csv", dependencies=readers, **CSV_REPLY)
def export_applications(database: Db, name: NameInPath, excel: ExcelQuery = False) -> Response:
    """All the applications, as a file that can be imported again."""
    return csv_reply(applications_csv(database, name, excel), "applications")


@router.get("/imports", dependencies=readers)
def list_imports(database: Db, paging: PageQuery) -> Page[Staging]:
    """How far the uploads have come that are being stored."""
    with database.read() as connection:
        return catalog.list_staging(connection, paging)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(
    context: Modeller, name: NameInPath, override_retention: OverrideRetention = False
) -> None:
    """Remove a data set on which no version was trained."""
    with context.database.write() as connection:
        removal.delete_dataset(context, connection, name, override_retention)
    delete_discarded_imports(context.database)


@router.delete("/datasets/{name}/imports/{import_id}", status_code=204)
def withdraw_import(
    context: Modeller,
    name: NameInPath,
    import_id: Annotated[
        int, Path(ge=1, le=MAX_INTEGER, description="The data set's `last_import.id`.")
    ],
    override_retention: OverrideRetention = False,
) -> None:
    """Undo the last import, if no version was trained on it."""
    with context.database.write() as connection:
        removal.withdraw_import(context, connection, name, import_id, override_retention)
    delete_discarded_imports(context.database)
