"""The data set routes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from service import examples
from service.access.keys import Caller, Scope
from service.applications import datasets
from service.applications.files import read_file
from service.applications.imports import import_upload, sweep
from service.applications.schemas import (
    Applications,
    Columns,
    DatasetSummary,
    Stored,
    StoredApplication,
)
from service.applications.snapshots import get_snapshot
from service.applications.uploads import read_json
from service.errors import InvalidInput, UnsupportedFormat
from service.idempotency import unless_repeated
from service.openapi import read_by_hand
from service.paging import Page
from service.web import Db, NameInPath, PageQuery, media_type, needs, once_for

# Windows labels CSV as Excel's, and many clients label any file as bytes.
FILE_TYPES = {
    "text/csv",
    "text/plain",
    "application/csv",
    "application/vnd.ms-excel",
    "application/octet-stream",
}
FORM = {"type": "object", "properties": {"file": {"type": "string", "format": "binary"}}}
FILE_BODIES = {
    "text/csv": {"schema": {"type": "string"}, "examples": examples.UPLOAD_CSV},
    "multipart/form-data": {"schema": FORM},
}

router = APIRouter(tags=["data"])
readers = [needs(Scope.TRAIN, Scope.AUDIT)]


@router.post(
    "/datasets/{name}/applications",
    status_code=201,
    openapi_extra=read_by_hand(Applications, examples.UPLOAD_JSON, FILE_BODIES),
)
async def store_applications(
    database: Db,
    caller: Annotated[Caller, needs(Scope.TRAIN)],
    name: NameInPath,
    columns: Annotated[Columns, Query()],
    request: Request,
) -> Stored:
    """Store all the applications or none. A known id replaces its application."""
    kind = media_type(request)
    if kind == "multipart/form-data":
        data = await _form_file(request)
    elif kind == "application/json" or kind in FILE_TYPES:
        data = await request.body()
    else:
        raise UnsupportedFormat(
            "Send the Content-Type application/json or text/csv, or a form with a CSV file."
        )
    read = read_json if kind == "application/json" else read_file

    def store() -> Stored:
        once = once_for(request, caller, columns, data)

        def act() -> Stored:
            return import_upload(database, name, read(data, columns), caller.name, once)

        return unless_repeated(database, once, Stored, act)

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
        return datasets.list_datasets(connection, paging)


@router.get("/datasets/{name}", dependencies=readers)
def get_dataset(database: Db, name: NameInPath) -> DatasetSummary:
    with database.read() as connection:
        return datasets.describe(get_snapshot(connection, name))


@router.get("/datasets/{name}/applications", dependencies=readers)
def list_applications(database: Db, name: NameInPath, paging: PageQuery) -> Page[StoredApplication]:
    """The latest form of each application, in the order first stored."""
    with database.read() as connection:
        return datasets.list_applications(connection, name, paging)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(
    database: Db, caller: Annotated[Caller, needs(Scope.TRAIN)], name: NameInPath
) -> None:
    """Remove a data set on which no version was trained."""
    with database.write() as connection:
        datasets.delete_dataset(connection, name, caller.name)
    sweep(database)
