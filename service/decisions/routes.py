"""POST /predict and the decision log's routes."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette import types

from service.core import xlsx_writer
from service.core.callers import DRY_RUN, READ_DECISIONS, Caller, Scope
from service.core.errors import InvalidInput
from service.core.fields import Text
from service.data import api_examples
from service.decisions import export, referrals, replay, reviews, store
from service.decisions.predict import answer_body
from service.decisions.requests import PredictRequest, parse_request
from service.decisions.schemas import (
    Claim,
    DamagedDecision,
    DecisionExport,
    DecisionFilters,
    DecisionQuery,
    Prediction,
    PredictionRequest,
    Replay,
    ReviewRequest,
    StoredDecision,
)
from service.platform.db.idempotency import write_idempotently
from service.platform.db.paging import Page
from service.platform.http.auth import KeyCheck, needs
from service.platform.http.bodies import (
    LARGE_JSON_BYTES,
    Body,
    in_child,
    in_thread,
    json_body,
    size_of,
)
from service.platform.http.dependencies import (
    CSV_REPLY,
    Db,
    csv_reply,
    download,
    idempotency_header,
    own_path,
)
from service.platform.http.openapi import RETRIABLE, raw_body_docs
from service.platform.http.problems import EXPECTED_ERRORS, problem_for
from service.platform.metrics import count_decisions

SMALL_BYTES = 32_000

router = APIRouter(tags=["decisions"])
may_decide = KeyCheck(Scope.PREDICT, *DRY_RUN, max_age=1)
readers = [needs(*READ_DECISIONS)]


@router.post(
    "/predict",
    response_model=Prediction,
    openapi_extra=raw_body_docs(PredictionRequest, api_examples.PREDICT)
    | {"security": [{"HTTPBearer": []}]},
)
async def predict(request: Request) -> Response:
    """Decide applications. Each decision is stored before it is answered, unless in a dry run."""
    caller, governed = await may_decide(request), request.app.state.settings.governed
    if request.scope["query_string"]:
        raise InvalidInput(
            "/predict takes no query options; name the model and version in the body."
        )
    parse = partial(parse_request, caller, governed, idempotency_header(request, caller))
    reply = await answer(request, parse, await json_body(request))
    return Response(reply, media_type="application/json")


async def answer(request: Request, parse: Callable[[bytes], PredictRequest], body: Body) -> bytes:
    """A small request joins a batch. A larger one would hold the others up, so it goes alone."""
    if (size := size_of(body)) <= SMALL_BYTES:
        found = await request.app.state.predictions.submit(partial(parse, b"".join(body)))
    elif size <= LARGE_JSON_BYTES:
        work = partial(answer_body, parse, request.app.state.registry)
        found = await in_thread(request, work, body, "batches")
    else:
        found = await in_child(request, partial(answer_body, parse, None), body, "decisions")
    count_decisions(found.stored)
    return found.reply


class PredictFirstMiddleware:
    """Calls the route `predict` directly. FastAPI's own layers would take a quarter of its time."""

    def __init__(self, app: types.ASGIApp) -> None:
        self._app, self._route = app, router.routes[0]

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope.get("method") != "POST" or own_path(scope) != "/predict":
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        try:
            response = await predict(Request(scope, receive))
        except EXPECTED_ERRORS as error:
            response = problem_for(error)
        return await response(scope, receive, send)


@router.get("/decisions", dependencies=readers)
def list_decisions(
    database: Db, filters: Annotated[DecisionFilters, Query()]
) -> Page[StoredDecision]:
    """Stored decisions with their inputs, oldest first."""
    with database.read() as connection:
        found = store.list_decisions(connection, filters)
    return Page(
        items=[each for each in found.items if isinstance(each, StoredDecision)],
        damaged=[each.decision_id for each in found.items if isinstance(each, DamagedDecision)],
        next=found.next,
    )


@router.get("/decisions.csv", dependencies=readers, **CSV_REPLY)
def export_decisions(database: Db, query: Annotated[DecisionExport, Query()]) -> Response:
    """Stored decisions with their inputs, latest review and outcome, oldest first."""
    return csv_reply(export.decisions_csv(database, query, query.excel), "decisions")


@router.get(
    "/decisions.xlsx",
    dependencies=readers,
    response_class=Response,
    responses={200: {"content": {xlsx_writer.MEDIA_TYPE: {}}}},
)
async def export_workbook(query: Annotated[DecisionQuery, Query()], request: Request) -> Response:
    """The same as a workbook, in which no spreadsheet takes an id for a date or a number."""
    file = await in_child(request, partial(export.decisions_xlsx, query), queue="reports")
    return download(file, xlsx_writer.MEDIA_TYPE, "decisions.xlsx")


@router.post("/referrals/next")
def claim_referral(
    database: Db,
    caller: Annotated[Caller, needs(Scope.REVIEW)],
    skip: Annotated[Text | None, Query(description="Start after this decision id.")] = None,
) -> Claim:
    """Claim the oldest referral that nobody else has. A repeat gives the same one."""
    with database.write() as connection:
        return referrals.claim_next(connection, caller.name, skip)


@router.get("/decisions/{decision_id}", dependencies=readers)
async def get_decision(decision_id: Text, request: Request) -> StoredDecision:
    return await request.app.state.lookups.submit(decision_id)


@router.post("/decisions/{decision_id}/replay", dependencies=readers)
def replay_decision(database: Db, decision_id: Text, request: Request) -> Replay:
    """Score the stored inputs with the stored version. Nothing is stored."""
    return replay.replay(database, request.app.state.registry, decision_id)


@router.post("/decisions/{decision_id}/review", openapi_extra=RETRIABLE)
def review_decision(
    database: Db,
    caller: Annotated[Caller, needs(Scope.REVIEW)],
    decision_id: Text,
    body: ReviewRequest,
    request: Request,
) -> StoredDecision:
    """Settle a referral, or override a decision. The record keeps both."""
    change = partial(reviews.review, decision_id=decision_id, request=body, caller=caller.name)
    header = idempotency_header(request, caller)
    return write_idempotently(database, header and header.key_for(body), StoredDecision, change)
