"""Data sets, and uploading a file."""

from functools import partial
from typing import Annotated

from fastapi import Response
from sqlalchemy import Connection

from service.console.option_fields import OptionFields
from service.console.page_context import INPUT_ERRORS, Done, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import READ_DATA, Scope
from service.core.errors import Fault, InvalidInput, invalid
from service.core.fields import checked_name
from service.core.options import nested
from service.data.catalog import describe, list_applications, list_datasets
from service.data.export import applications_csv
from service.data.imports import delete_discarded_imports
from service.data.reading.options import UploadOptions
from service.data.removal import delete_dataset, withdraw_import
from service.data.schemas import Stored
from service.data.snapshots import get_snapshot
from service.data.upload import UploadRequest, process_upload
from service.models.versions import list_models
from service.platform.db.paging import Paging, every
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import NameInPath, VersionInQuery, csv_reply
from service.platform.http.offload import (
    UPLOADING,
)
from service.platform.processes.work import Body
from service.portfolio.outcome_import import import_outcomes
from service.portfolio.schemas import FeedRequest

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_DATA)]
Modeller = Annotated[PageContext, page_context(Scope.TRAIN)]
UPLOAD_FIELDS = OptionFields(UploadOptions)


@router.get("/console/datasets")
def datasets(page: Reader) -> Response:
    with page.database.read() as connection:
        return page.render("datasets", datasets=list(every(partial(list_datasets, connection))))


@router.get("/console/datasets/{name}")
def dataset(page: Reader, name: NameInPath) -> Response:
    return _dataset_page(page, name)


@router.post("/console/datasets/{name}")
def remove(page: Modeller, name: NameInPath, withdraw: VersionInQuery = None) -> Response:
    """Withdraws that import, or else deletes the whole data set."""
    override = bool(page.form.text("override_retention"))

    def change(connection: Connection) -> Done:
        if withdraw:
            withdraw_import(page.context, connection, name, withdraw, override)
            return Done(message=f"The last upload to {name} was withdrawn.")
        if page.form.text("confirm") != name:
            raise InvalidInput(f"To delete the data set, type its name: {name}")
        delete_dataset(page.context, connection, name, override)
        return Done(message=f"The data set {name} was deleted.")

    try:
        page.write(change)
    except INPUT_ERRORS as error:
        return _dataset_page(page, name, error)
    delete_discarded_imports(page.database)
    return page.done("/console/datasets")


@router.post("/console/datasets/{name}/outcomes")
def import_loans(page: Modeller, name: NameInPath) -> Response:
    form = page.form
    try:
        ignore = form.lines("ignore")
        ended_only = bool(form.text("ended_only"))
        request = FeedRequest(model=form.text("model"), ignore=ignore, ended_only=ended_only)
        page.offload(import_outcomes, name, request, page.idempotency, limits=UPLOADING)
    except INPUT_ERRORS as error:
        return _dataset_page(page, name, error)
    return page.done(f"/console/datasets/{name}")


def _dataset_page(page: PageContext, name: str, error: Exception | None = None) -> Response:
    with page.database.read() as connection:
        snapshot = get_snapshot(connection, name)
        first = list_applications(connection, name, Paging(limit=3)).items
        summary = describe(connection, snapshot)
        models = [model.name for model in every(partial(list_models, connection))]
    stored = page.reply(Stored)
    warnings = [*(stored.notices if stored else ()), *snapshot.summary.feature_warnings.values()]
    shown = {"first": first, "stored": stored, "warnings": list(dict.fromkeys(warnings))}
    return page.render("dataset", error, dataset=summary, models=models, **shown)


@router.get("/console/datasets/{name}/export")
def export(page: Reader, name: NameInPath) -> Response:
    return csv_reply(applications_csv(page.database, name, excel=True), "applications")


@router.get("/console/upload")
def upload_form(page: Modeller, dataset: str = "") -> Response:
    return _upload_page(page, dataset)


@router.post("/console/upload")
@body_limit(512)
def upload(page: Modeller) -> Response:
    name = page.form.text("dataset")
    try:
        request, data = _read_upload(page, name)
        result = page.offload(process_upload, request, Body.of(data), limits=UPLOADING)
    except INPUT_ERRORS as error:
        return _upload_page(page, name, error)
    if request.options.dry_run:
        return _upload_page(page, name, result=result)
    return page.done(f"/console/datasets/{name}")


def _upload_page(
    page: PageContext, name: str, error: Exception | None = None, result: Stored | None = None
) -> Response:
    return page.render("upload", error, dataset=name, result=result, option_fields=UPLOAD_FIELDS)


def _read_upload(page: PageContext, name: str) -> tuple[UploadRequest, bytes]:
    """The form's request, and its file."""
    form = page.form
    try:
        checked_name(name)
    except ValueError as error:
        raise invalid([Fault(None, "dataset", str(error))]) from None
    data = form.required_file("file")
    # "See how it is read" is the button that sends dry_run.
    values = UPLOAD_FIELDS.read(form) | {"dry_run": form.text("dry_run") or None}
    checked = UploadOptions(**nested(values))
    return UploadRequest(name, checked, idempotency=page.idempotency), data
