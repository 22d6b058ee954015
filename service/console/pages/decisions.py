"""Looking decisions up, and reviewing them."""

from typing import Annotated

from fastapi import Response

from service.access.keys import READ_DECISIONS, Scope
from service.console.forms import given
from service.console.page_context import INPUT_ERRORS, PageContext, go_to, page_context, page_router
from service.db.paging import Page, Paging
from service.decisions import export, replay, reviews, store
from service.decisions.schemas import DecisionFilters, DecisionQuery, ReviewRequest
from service.domain.errors import NotFound
from service.domain.fields import Text
from service.http.dependencies import csv_reply

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_DECISIONS)]
ROWS = 50


@router.get("/console/decisions")
def decisions(page: Reader, cursor: str | None = None) -> Response:
    """One field finds an application's decisions, or a decision by its own id."""
    try:
        filters = DecisionFilters(**_query(page).model_dump(), limit=ROWS, cursor=cursor)
        with page.database.read() as connection:
            found = store.list_decisions(connection, filters, latest=True)
            if filters.application_id and not found.items:
                own = store.get_decision(connection, filters.application_id)
                return go_to(f"/console/decisions/{own.decision_id}")
    except NotFound:
        found = Page(items=[], next=None)
    except INPUT_ERRORS as error:
        return page.render("decisions", error, found=None)
    return page.render("decisions", found=found)


@router.get("/console/decisions/export")
def export_decisions(page: Reader) -> Response:
    return csv_reply(export.decisions_csv(page.database, _query(page), excel=True), "decisions")


@router.get("/console/referrals")
def referrals(page: Reader, cursor: str | None = None, settled: Text | None = None) -> Response:
    with page.database.read() as connection:
        found = store.waiting_referrals(connection, Paging(limit=ROWS, cursor=cursor))
        last = store.get_decision(connection, settled) if settled else None
    return page.render("referrals", found=found, settled=last)


@router.get("/console/decisions/{decision_id}")
def decision(page: Reader, decision_id: Text, again: bool = False) -> Response:
    replayed = replay.replay(page.database, page.registry, decision_id) if again else None
    return _decision_page(page, decision_id, None, replayed)


@router.post("/console/decisions/{decision_id}")
def review(
    page: Annotated[PageContext, page_context(Scope.REVIEW)],
    decision_id: Text,
    seen: int | None = None,
) -> Response:
    try:
        request = ReviewRequest(
            **given({name: page.form.text(name) for name in ("decision", "note")})
        )
        with page.database.write() as connection:
            stored = reviews.review(connection, decision_id, request, page.caller_name, seen)
    except INPUT_ERRORS as error:
        return _decision_page(page, decision_id, error)
    if stored.decision == "refer" and len(stored.reviews) == 1:
        return go_to("/console/referrals", settled=stored.decision_id)
    return go_to(f"/console/decisions/{stored.decision_id}")


def _query(page: PageContext) -> DecisionQuery:
    sent = page.request.query_params
    return DecisionQuery(**given({n: sent.get(n, "").strip() for n in DecisionQuery.model_fields}))


def _decision_page(
    page: PageContext, decision_id: str, error: Exception | None, replayed: object = None
) -> Response:
    with page.database.read() as connection:
        stored = store.get_decision(connection, decision_id)
    return page.render("decision", error, decision=stored, replay=replayed)
