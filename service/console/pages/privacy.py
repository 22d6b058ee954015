"""Looking a person up, erasing, and retiring versions."""

from typing import Annotated

from fastapi import Query, Response

from service.console.forms import given
from service.console.page_context import INPUT_ERRORS, Done, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import READ_SUBJECT, Scope
from service.core.fields import MAX_INTEGER, Name
from service.core.notices import as_warnings
from service.identity.keys import sha256_of
from service.platform.http.dependencies import download
from service.platform.http.offload import (
    ERASING,
)
from service.privacy import erasure
from service.privacy.retirement import retire, versions_to_retire
from service.privacy.schemas import ErasureRequest, RetirementRequest, SubjectAccess, SubjectQuery
from service.privacy.subject_access import subject_access

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_SUBJECT)]
MayErase = Annotated[PageContext, page_context(Scope.ERASE)]


@router.api_route("/console/privacy", methods=["GET", "POST"])
def privacy(page: Reader) -> Response:
    """An id is posted, so that it stays out of the browser's history."""
    try:
        held = _held(page) if page.form else None
    except INPUT_ERRORS as error:
        return _page(page, error)
    if held and page.form.text("download"):
        return download(held.model_dump_json(indent=2), "application/json", "subject-access.json")
    return _page(page, held=held)


@router.post("/console/privacy/erase")
def erase(page: MayErase) -> Response:
    """The form's first button only counts."""
    if page.is_repeat():  # the id may have new records by now
        return page.done("/console/privacy")
    form = page.form
    fields = {
        "application_ids": form.lines("ids"),
        "before": form.text("before"),
        "reason": form.text("reason"),
        "override_retention": bool(form.text("override_retention")),
    }
    # What was changed since the count is counted again first.
    choice = sha256_of(repr((fields["application_ids"], fields["before"])))
    is_confirmed = form.text("erase") == choice
    try:
        request = ErasureRequest(**given(fields), dry_run=not is_confirmed)
        done = page.offload(erasure.erase, request, limits=ERASING)
    except INPUT_ERRORS as error:
        return _page(page, error)
    if done.dry_run:
        return _page(page, counted=done, choice=choice)
    # This reply is stored, so it must name no id. The count has named the unknown ones.
    notices = [found for found in done.notices if found.code != "nothing_held"]
    message = f"Erased {done.in_words()}."
    if done.unknown_ids:
        message += f" Nothing was held on {len(done.unknown_ids):,} of the ids."
    page.write(lambda _: Done(message=message, **as_warnings(notices)))
    return page.done("/console/privacy")


@router.api_route("/console/privacy/retire", methods=["GET", "POST"])
def retire_version(
    page: MayErase, model: Name, version: Annotated[int, Query(ge=1, le=MAX_INTEGER)]
) -> Response:
    if not page.form:
        return page.render("retire", model=model, version=version)
    try:
        reason = RetirementRequest(reason=page.form.text("reason") or None).reason
        page.offload(retire, model, version, reason, limits=ERASING)
    except INPUT_ERRORS as error:
        return page.render("retire", error, model=model, version=version)
    page.write(lambda _: Done(message=f"Version {version} of {model} is retired."))
    return page.done("/console/privacy")


def _held(page: PageContext) -> SubjectAccess:
    query = SubjectQuery(application_id=page.form.text("application_id"))
    with page.database.snapshot() as connection:
        return subject_access(connection, query.application_id)


def _page(page: PageContext, error: Exception | None = None, **shown: object) -> Response:
    with page.database.read() as connection:
        to_retire = versions_to_retire(connection)
    shown = dict.fromkeys(("held", "counted")) | shown
    return page.render(
        "privacy", error, to_retire=to_retire, months=page.settings.retain_months, **shown
    )
