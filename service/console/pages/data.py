"""Data sets, and uploading a file."""

from functools import partial
from typing import Annotated, get_args, get_origin

from fastapi import Response

from service.access.keys import READ_DATA, Scope
from service.console.forms import given
from service.console.page_context import INPUT_ERRORS, PageContext, page_context, page_router
from service.datasets.catalog import describe, list_applications, list_datasets
from service.datasets.export import application_rows
from service.datasets.schemas import Stored
from service.datasets.snapshots import get_snapshot
from service.datasets.upload import UploadRequest, process_upload_in_server
from service.db.paging import Paging, every
from service.domain.errors import Fault, invalid
from service.domain.fields import checked_name
from service.http.dependencies import NameInPath, csv_reply
from service.ingest.options import DateOrder, DecimalMark, Separator, UploadOptions

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_DATA)]
Modeller = Annotated[PageContext, page_context(Scope.TRAIN)]
CHOICES = {
    "decimal": get_args(DecimalMark),
    "date_order": get_args(DateOrder),
    "separator": get_args(Separator),
}


@router.get("/console/datasets")
def datasets(page: Reader) -> Response:
    with page.database.read() as connection:
        return page.render("datasets", datasets=list(every(partial(list_datasets, connection))))


@router.get("/console/datasets/{name}")
def dataset(page: Reader, name: NameInPath) -> Response:
    with page.database.read() as connection:
        snapshot = get_snapshot(connection, name)
        first = list_applications(connection, name, Paging(limit=3)).items
    feature_warnings = list(snapshot.summary.feature_warnings.values())
    return page.render(
        "dataset", dataset=describe(snapshot), first=first, feature_warnings=feature_warnings
    )


@router.get("/console/datasets/{name}/export")
def export(page: Reader, name: NameInPath) -> Response:
    return csv_reply(application_rows(page.database, name), "applications", excel=True)


@router.get("/console/upload")
def upload_form(page: Modeller, dataset: str = "") -> Response:
    return _upload_page(page, dataset)


@router.post("/console/upload")
def upload(page: Modeller) -> Response:
    name = page.form.text("dataset")
    try:
        result = process_upload_in_server(page.database, _sent(page, name))
    except INPUT_ERRORS as error:
        return _upload_page(page, name, error)
    return _upload_page(page, name, result=result)


def _upload_page(
    page: PageContext, name: str, error: Exception | None = None, result: Stored | None = None
) -> Response:
    return page.render("upload", error, dataset=name, result=result, choices=CHOICES)


def _sent(page: PageContext, name: str) -> UploadRequest:
    """The form's fields are named as the API's options are."""
    form = page.form
    try:
        checked_name(name)
    except ValueError as error:
        raise invalid([Fault(None, "dataset", str(error))]) from None
    if (data := form.file("file")) is None:
        raise invalid([Fault(None, "file", "is required; choose one")])
    options = {
        option: form.lines(option) if get_origin(field.annotation) is list else form.text(option)
        for option, field in UploadOptions.model_fields.items()
    }
    return UploadRequest(name, data, UploadOptions(**given(options)), page.caller_name)
