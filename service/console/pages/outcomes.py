"""Reporting outcomes from a file."""

from typing import Annotated

from fastapi import Response

from service.console.option_fields import OptionFields
from service.console.page_context import INPUT_ERRORS, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import Scope
from service.core.options import nested
from service.models.versions import find_model
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import NameInPath
from service.platform.http.offload import UPLOADING
from service.platform.processes.work import Body
from service.portfolio.outcome_files import report_file
from service.portfolio.schemas import OutcomeFileOptions, Reported

router = page_router()
Modeller = Annotated[PageContext, page_context(Scope.TRAIN)]
FIELDS = OptionFields(OutcomeFileOptions)


@router.get("/console/models/{name}/outcomes")
def outcomes_form(page: Modeller, name: NameInPath) -> Response:
    return _page(page, name)


@router.post("/console/models/{name}/outcomes")
@body_limit(512)
def report(page: Modeller, name: NameInPath) -> Response:
    form = page.form
    try:
        file = Body.of(form.required_file("file"))
        values = FIELDS.read(form) | {"model": name, "dry_run": form.text("dry_run") or None}
        options = OutcomeFileOptions(**nested(values))
        result = page.offload(report_file, options, file, page.idempotency, limits=UPLOADING)
    except INPUT_ERRORS as error:
        return _page(page, name, error)
    if options.dry_run:
        return _page(page, name, preview=result)
    return page.done(f"/console/models/{name}/outcomes")


def _page(
    page: PageContext, name: str, error: Exception | None = None, preview: Reported | None = None
) -> Response:
    with page.database.read() as connection:
        find_model(connection, name)
    results = {"preview": preview, "reported": page.reply(Reported)}
    return page.render("outcomes", error, model=name, option_fields=FIELDS, **results)
