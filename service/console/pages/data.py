"""Data sets, and uploading a file."""

from functools import partial
from typing import Annotated, get_args, get_origin

from fastapi import Response

from service.access.keys import READ_DATA, Scope
from service.applications.datasets import describe, list_applications, list_datasets
from service.applications.export import application_rows
from service.applications.receiving import Sent, receive
from service.applications.replies import Stored
from service.applications.schemas import DateOrder, DecimalMark, Separator, UploadOptions
from service.applications.snapshots import get_snapshot
from service.console.forms import given
from service.console.visits import REFUSALS, Visit, page_router, visitor
from service.errors import Fault, invalid
from service.fields import checked_name
from service.paging import Paging, every
from service.web import NameInPath, csv_reply

router = page_router()
Reader = Annotated[Visit, visitor(*READ_DATA)]
Modeller = Annotated[Visit, visitor(Scope.TRAIN)]
CHOICES = {
    "decimal": get_args(DecimalMark),
    "date_order": get_args(DateOrder),
    "separator": get_args(Separator),
}


@router.get("/console/datasets")
def datasets(visit: Reader) -> Response:
    with visit.database.read() as connection:
        return visit.page("datasets", datasets=list(every(partial(list_datasets, connection))))


@router.get("/console/datasets/{name}")
def dataset(visit: Reader, name: NameInPath) -> Response:
    with visit.database.read() as connection:
        snapshot = get_snapshot(connection, name)
        first = list_applications(connection, name, Paging(limit=3)).items
    doubts = list(snapshot.summary.doubts.values())
    return visit.page("dataset", dataset=describe(snapshot), first=first, doubts=doubts)


@router.get("/console/datasets/{name}/export")
def export(visit: Reader, name: NameInPath) -> Response:
    return csv_reply(application_rows(visit.database, name), "applications", excel=True)


@router.get("/console/upload")
def upload_form(visit: Modeller, dataset: str = "") -> Response:
    return _upload_page(visit, dataset)


@router.post("/console/upload")
def upload(visit: Modeller) -> Response:
    name = visit.form.text("dataset")
    try:
        result = receive(visit.database, _sent(visit, name))
    except REFUSALS as error:
        return _upload_page(visit, name, error)
    return _upload_page(visit, name, result=result)


def _upload_page(
    visit: Visit, name: str, error: Exception | None = None, result: Stored | None = None
) -> Response:
    return visit.page("upload", error, dataset=name, result=result, choices=CHOICES)


def _sent(visit: Visit, name: str) -> Sent:
    """The form's fields are named as the API's options are."""
    form = visit.form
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
    return Sent(name, data, UploadOptions(**given(options)), visit.name)
