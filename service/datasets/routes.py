"""The data set routes."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from service.access.keys import READ_DATA, Caller, Scope
from service.datasets import catalog
from service.datasets.export import application_rows
from service.datasets.imports import delete_discarded_imports
from service.datasets.schemas import DatasetSummary, Preview, Staging, Stored, StoredApplication
from service.datasets.snapshots import get_snapshot
from service.datasets.upload import UploadRequest, process_upload_in_server
from service.db.idempotency import run_idempotently
from service.db.paging import Page
from service.domain.application import Applications
from service.domain.errors import InvalidInput, UnsupportedFormat
from service.http.auth import needs
from service.http.dependencies import (
    CSV_REPLY,
    Db,
    ExcelQuery,
    NameInPath,
    PageQuery,
    csv_reply,
    idempotency_key_of,
    media_type,
)
from service.http.openapi import raw_body_docs
from service.ingest.options import UploadOptions
from service.samples import api_examples

# What a file is shows in its bytes. Windows labels CSV as Excel's, and many clients give no label.
FILE_TYPE = re.compile(
    r"|text/.+|application/(x-)?(csv|octet-stream|parquet|ndjson|jsonl|json-?lines|vnd\..+)"
)
FORM = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}
FILE_BODIES = {
    "text/csv": {"schema": {"type": "string"}, "examples": api_examples.UPLOAD_CSV},
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
    "multipart/form-data": {"schema": FORM},
}

router = APIRouter(tags=["data"])
readers = [needs(*READ_DATA)]


@router.post(
    "/datasets/{name}/applications",
    status_code=201,
    response_model=Stored | Preview,
    responses={200: {"model": Preview, "description": "A dry run."}},
    openapi_extra=raw_body_docs(Applications, api_examples.UPLOAD_JSON, FILE_BODIES),
)
async def store_applications(
    database: Db,
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    name: NameInPath,
    options: Annotated[UploadOptions, Query()],
    request: Request,
    response: Response,
) -> Stored:
    """Store all the applications or none. A known id replaces its application.

    A file is CSV, TSV, xlsx, Parquet or JSON Lines.
    """
    kind = media_type(request)
    if kind == "multipart/form-data":
        data = await _form_file(request)
    elif kind == "application/json" or FILE_TYPE.fullmatch(kind):
        data = await request.body()
    else:
        raise UnsupportedFormat(
            "Send the Content-Type application/json, or for a file text/csv or "
            "application/octet-stream, or send a form with the file."
        )
    upload_request = UploadRequest(
        name, data, options, caller.name, is_json=kind == "application/json"
    )
    if options.dry_run:
        response.status_code = 200
        return await run_in_threadpool(process_upload_in_server, database, upload_request)

    def store() -> Stored:
        idempotency_key = idempotency_key_of(request, caller, options, data)
        return run_idempotently(
            database,
            idempotency_key,
            Stored,
            lambda: process_upload_in_server(database, upload_request, idempotency_key),
        )

    return await run_in_threadpool(store)


async def _form_file(request: Request) -> bytes:
    async with request.form() as form:
        parts = form.multi_items()
        if len(parts) != 1 or not isinstance(file := parts[0][1], UploadFile):
            raise InvalidInput(
                "The form must hold one file and nothing else; put options in the query."
            )
        return await file.read()


@router.get("/datasets", dependencies=readers)
def list_datasets(database: Db, paging: PageQuery) -> Page[DatasetSummary]:
    with database.read() as connection:
        return catalog.list_datasets(connection, paging)


@router.get("/datasets/{name}", dependencies=readers)
def get_dataset(database: Db, name: NameInPath) -> DatasetSummary:
    with database.read() as connection:
        return catalog.describe(get_snapshot(connection, name))


@router.get("/datasets/{name}/applications", dependencies=readers)
def list_applications(database: Db, name: NameInPath, paging: PageQuery) -> Page[StoredApplication]:
    """The latest form of each application, in the order first stored."""
    with database.read() as connection:
        return catalog.list_applications(connection, name, paging)


@router.get("/datasets/{name}/applications.csv", dependencies=readers, **CSV_REPLY)
def export_applications(database: Db, name: NameInPath, excel: ExcelQuery = False) -> Response:
    """All the applications, as a file that can be imported again."""
    return csv_reply(application_rows(database, name), "applications", excel)


@router.get("/imports", dependencies=readers)
def list_imports(database: Db, paging: PageQuery) -> Page[Staging]:
    """How far the uploads have come that are being stored."""
    with database.read() as connection:
        return catalog.list_staging(connection, paging)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(
    database: Db, caller: Annotated[Caller, needs(Scope.TRAIN)], name: NameInPath
) -> None:
    """Remove a data set on which no version was trained."""
    with database.write() as connection:
        catalog.delete_dataset(connection, name, caller.name)
    delete_discarded_imports(database)
