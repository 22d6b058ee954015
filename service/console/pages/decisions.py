"""Looking decisions up, and reviewing them."""

from typing import Annotated

from fastapi import Response

from service.access.keys import READ_DECISIONS, Scope
from service.console.forms import given
from service.console.visits import REFUSALS, Visit, go_to, page_router, visitor
from service.decisions import export, log, replay, reviews
from service.decisions.schemas import DecisionFilters, DecisionQuery, ReviewRequest
from service.errors import NotFound
from service.fields import Text
from service.paging import Page, Paging
from service.web import csv_reply

router = page_router()
Reader = Annotated[Visit, visitor(*READ_DECISIONS)]
ROWS = 50


@router.get("/console/decisions")
def decisions(visit: Reader, cursor: str | None = None) -> Response:
    """One field finds an application's decisions, or a decision by its own id."""
    try:
        filters = DecisionFilters(**_query(visit).model_dump(), limit=ROWS, cursor=cursor)
        with visit.database.read() as connection:
            found = log.list_decisions(connection, filters, latest=True)
            if filters.application_id and not found.items:
                own = log.get_decision(connection, filters.application_id)
                return go_to(f"/console/decisions/{own.decision_id}")
    except NotFound:
        found = Page(items=[], next=None)
    except REFUSALS as error:
        return visit.page("decisions", error, found=None)
    return visit.page("decisions", found=found)


@router.get("/console/decisions/export")
def export_decisions(visit: Reader) -> Response:
    return csv_reply(export.stored_rows(visit.database, _query(visit)), "decisions", excel=True)


@router.get("/console/referrals")
def referrals(visit: Reader, cursor: str | None = None, settled: Text | None = None) -> Response:
    with visit.database.read() as connection:
        found = log.waiting_referrals(connection, Paging(limit=ROWS, cursor=cursor))
        last = log.get_decision(connection, settled) if settled else None
    return visit.page("referrals", found=found, settled=last)


@router.get("/console/decisions/{decision_id}")
def decision(visit: Reader, decision_id: Text, again: bool = False) -> Response:
    replayed = replay.replay(visit.database, visit.registry, decision_id) if again else None
    return _decision_page(visit, decision_id, None, replayed)


@router.post("/console/decisions/{decision_id}")
def review(
    visit: Annotated[Visit, visitor(Scope.REVIEW)], decision_id: Text, seen: int | None = None
) -> Response:
    try:
        request = ReviewRequest(
            **given({name: visit.form.text(name) for name in ("decision", "note")})
        )
        with visit.database.write() as connection:
            stored = reviews.review(connection, decision_id, request, visit.name, seen)
    except REFUSALS as error:
        return _decision_page(visit, decision_id, error)
    if stored.decision == "refer" and len(stored.reviews) == 1:
        return go_to("/console/referrals", settled=stored.decision_id)
    return go_to(f"/console/decisions/{stored.decision_id}")


def _query(visit: Visit) -> DecisionQuery:
    sent = visit.request.query_params
    return DecisionQuery(**given({n: sent.get(n, "").strip() for n in DecisionQuery.model_fields}))


def _decision_page(
    visit: Visit, decision_id: str, error: Exception | None, replayed: object = None
) -> Response:
    with visit.database.read() as connection:
        stored = log.get_decision(connection, decision_id)
    return visit.page("decision", error, decision=stored, replay=replayed)
