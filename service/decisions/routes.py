"""POST /predict and the decision log's routes."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette import types

from service import bodies, examples
from service.access.keys import READ_DECISIONS, Caller, Scope
from service.applications.uploads import listed
from service.decisions import export, log, replay, reviews
from service.decisions.answering import Question
from service.decisions.schemas import (
    DecisionExport,
    DecisionFilters,
    Prediction,
    PredictionRequest,
    Replay,
    ReviewRequest,
    StoredDecision,
)
from service.errors import InvalidInput
from service.fields import Text
from service.idempotency import write_once
from service.openapi import RETRIABLE, read_by_hand
from service.operations.metrics import count_decisions
from service.paging import Page
from service.problems import EXPECTED, problem_for
from service.web import CSV_REPLY, Db, csv_reply, json_body, needs, once_for, recent_caller

# A body up to this size joins other requests. A larger one is answered by itself.
SMALL_BYTES = 32_000

router = APIRouter(tags=["decisions"])
readers = [needs(*READ_DECISIONS)]


@router.post(
    "/predict",
    response_model=Prediction,
    openapi_extra=read_by_hand(PredictionRequest, examples.PREDICT)
    | {"security": [{"HTTPBearer": []}]},
)
async def predict(request: Request) -> Response:
    """Decide applications. Each decision is stored before it is answered."""
    caller, desk = await recent_caller(request, Scope.PREDICT), request.app.state.desk
    if request.scope["query_string"]:
        raise InvalidInput(
            "/predict takes no query options; name the model and version in the body."
        )
    data = await json_body(request)

    def question() -> Question:
        body = bodies.parse(data, PredictionRequest)
        once = once_for(request, caller, body)
        return Question(body.model, body.version, listed(body.applications), caller.name, once)

    is_small = len(data) <= SMALL_BYTES
    answer = await (desk.answer(question()) if is_small else desk.answer_large(question))
    if answer.refusal:
        raise answer.refusal
    if answer.prediction:
        count_decisions(each.decision for each in answer.prediction.decisions)
    return Response(answer.reply, media_type="application/json")


class Shortcut:
    """A middleware that calls `predict` itself, which is why that takes no dependencies.

    FastAPI's way to it costs about as much as the scoring.
    """

    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app
        [self._route] = (
            each for each in router.routes if getattr(each, "endpoint", None) is predict
        )

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope.get("path") != "/predict" or scope.get("method") != "POST":
            await self._app(scope, receive, send)
            return
        scope["route"] = self._route
        try:
            response = await predict(Request(scope, receive))
        except EXPECTED as error:
            response = problem_for(error)
        await response(scope, receive, send)


@router.get("/decisions", dependencies=readers)
def list_decisions(
    database: Db, filters: Annotated[DecisionFilters, Query()]
) -> Page[StoredDecision]:
    """Stored decisions with their inputs, oldest first."""
    with database.read() as connection:
        return log.list_decisions(connection, filters)


@router.get("/decisions.csv", dependencies=readers, **CSV_REPLY)
def export_decisions(database: Db, query: Annotated[DecisionExport, Query()]) -> Response:
    """Stored decisions with their latest review and outcome, oldest first."""
    return csv_reply(export.stored_rows(database, query), "decisions", query.excel)


@router.get("/decisions/{decision_id}", dependencies=readers)
def get_decision(database: Db, decision_id: Text) -> StoredDecision:
    with database.read() as connection:
        return log.get_decision(connection, decision_id)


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
    return write_once(database, once_for(request, caller, body), StoredDecision, change)
