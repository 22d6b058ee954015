"""Looking decisions up, and reviewing them."""

from typing import Annotated, Literal

from fastapi import Query, Response
from sqlalchemy import Connection

from service.console.forms import Form, given
from service.console.page_context import INPUT_ERRORS, Done, PageContext, go_to
from service.console.page_route import page_context, page_router
from service.console.pages.referrals import as_claimant
from service.core import xlsx_writer
from service.core.callers import READ_DECISIONS, Scope
from service.core.errors import Fault, NotFound, invalid
from service.core.fields import Text
from service.decisions import export, letters, reviews, store
from service.decisions.referrals import current_claims
from service.decisions.replay import replay
from service.decisions.schemas import DecisionFilters, DecisionQuery, ReviewRequest, StoredDecision
from service.models.versions import get_version
from service.platform.db.paging import Page
from service.platform.http.dependencies import csv_reply, download
from service.platform.http.offload import (
    EXPORTING,
)

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_DECISIONS)]
ROWS = 50
OTHERS_SHOWN = 10


@router.get("/console/decisions")
def decisions(page: Reader, cursor: str | None = None) -> Response:
    """One field finds decisions by a part of the application's id, or one by its own id."""
    try:
        filters = DecisionFilters(**_query(page).model_dump(), limit=ROWS, cursor=cursor)
        with page.database.read() as connection:
            found = store.list_decisions(connection, filters, latest=True)
            if filters.search and not found.items:
                decision_id = filters.search.lower()
                [own] = store.get_decisions(connection, [decision_id])
                if not isinstance(own, NotFound):
                    return go_to(f"/console/decisions/{decision_id}")
            ids = [listed.application_id for listed in found.items]
            counts = store.count_by_application(connection, ids)
    except INPUT_ERRORS as error:
        return page.render("decisions", error, found=None)
    return page.render("decisions", found=found, counts=counts, whole_id=filters.application_id)


@router.get("/console/decisions/export")
def export_decisions(
    page: Reader, form: Annotated[Literal["csv", "xlsx"], Query(alias="format")] = "csv"
) -> Response:
    if form == "csv":
        return csv_reply(export.decisions_csv(page.database, _query(page), False), "decisions")
    file = page.offload(export.decisions_xlsx, _query(page), limits=EXPORTING)
    return download(file, xlsx_writer.MEDIA_TYPE, "decisions.xlsx")


@router.get("/console/decisions/{decision_id}")
def decision(page: Reader, decision_id: Text, again: bool = False) -> Response:
    return _decision_page(page, decision_id, again=again)


@router.get("/console/decisions/{decision_id}/letter")
def letter(page: Reader, decision_id: Text) -> Response:
    text = letters.write_letter(page.database, page.request.app.state.letter_template, decision_id)
    return page.render("letter", letter=text)


@router.post("/console/decisions/{decision_id}")
def review(
    page: Annotated[PageContext, page_context(Scope.REVIEW)],
    decision_id: Text,
    seen: int | None = None,
) -> Response:
    """Replaying is a button of the same form, so that a note survives it."""
    if page.form.text("replay"):
        return _decision_page(page, decision_id, again=True)

    def change(connection: Connection) -> Done:
        before = store.get_decision(connection, decision_id)
        request = _review_request(page.form)
        # If somebody has reviewed it meanwhile, `reviews.review` reports that conflict instead.
        if seen is None or seen >= len(before.reviews):
            _check_override(before, request)
        reviews.review(page.context, connection, decision_id, request, seen)
        return Done(message=f"Your review was stored: {request.decision}.")

    try:
        page.write(change)
    except INPUT_ERRORS as error:
        return _decision_page(page, decision_id, error)
    if page.form.text("from_queue"):
        return page.done("/console/referrals", **given({"cursor": page.query.text("cursor")}))
    return page.done(f"/console/decisions/{decision_id}")


def other_decisions(page: PageContext, application_id: str, own: str) -> Page[store.Listed]:
    filters = DecisionFilters(application_id=application_id, limit=OTHERS_SHOWN)
    with page.database.read() as connection:
        found = store.list_decisions(connection, filters, latest=True)
    others = [listed for listed in found.items if listed.decision_id != own]
    return Page(items=others, next=found.next)


def _review_request(form: Form) -> ReviewRequest:
    reasons = form.lines("reasons") if form.text("decision") == "decline" else None
    fields = {"decision": form.text("decision"), "note": form.text("note"), "reasons": reasons}
    return ReviewRequest(**given(fields))


def _check_override(before: StoredDecision, request: ReviewRequest) -> None:
    if before.final_decision in ("refer", request.decision):
        return
    faults = [] if request.note else [Fault(None, "note", "is needed for an override")]
    if request.decision == "decline" and not request.reasons:
        faults.append(Fault(None, "reasons", "are needed, since they go into the letter"))
    if faults:
        raise invalid(faults)


def _query(page: PageContext) -> DecisionQuery:
    """A search for a whole id finds only that person, unless `part` asks for the others too."""
    typed = {name: page.query.text(name) for name in DecisionQuery.model_fields}
    query = DecisionQuery(**given(typed))
    if not query.search or query.application_id or page.query.text("part"):
        return query
    exactly = DecisionFilters(application_id=query.search, limit=1)
    with page.database.read() as connection:
        if not store.list_decisions(connection, exactly).items:
            return query
    return query.model_copy(update={"application_id": query.search, "search": None})


def _decision_page(
    page: PageContext, decision_id: str, error: Exception | None = None, again: bool = False
) -> Response:
    with page.database.read() as connection:
        stored = store.get_decision(connection, decision_id)
        claim = current_claims(connection).get(stored.application_id)
        labels = get_version(connection, stored.model, stored.version).options.get("labels")
        unfit = letters.unfit_reasons(connection, stored)
    return page.render(
        "decision",
        error,
        decision=stored,
        labels=labels or {},
        claim=claim,
        claimant=as_claimant(page).caller.name,
        why_no_letter=letters.why_no_letter(stored, unfit),
        reasons_to_edit=letters.reasons_to_edit(stored, unfit),
        others=other_decisions(page, stored.application_id, decision_id),
        replay=replay(page.database, page.registry, decision_id) if again else None,
    )
