"""POST /predict and the decision log's routes."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette import types

from service.access.keys import DRY_RUN, READ_DECISIONS, Caller, Scope
from service.db.idempotency import write_idempotently
from service.db.paging import Page
from service.decisions import export, replay, reviews, store
from service.decisions.predict import PredictRequest, predict_body
from service.decisions.schemas import (
    DecisionExport,
    DecisionFilters,
    Prediction,
    PredictionRequest,
    Replay,
    ReviewRequest,
    StoredDecision,
)
from service.domain.errors import InvalidInput
from service.domain.fields import Text
from service.http.auth import cached_caller, needs
from service.http.bodies import LARGE_JSON_BYTES, in_child, json_body, size_of
from service.http.dependencies import CSV_REPLY, Db, csv_reply, idempotency_header
from service.http.openapi import RETRIABLE, raw_body_docs
from service.http.problems import EXPECTED_ERRORS, problem_for
from service.operations.metrics import count_decisions
from service.samples import api_examples

# A body up to this size joins a batch. A larger one is answered by itself.
SMALL_BYTES = 32_000

router = APIRouter(tags=["decisions"])
readers = [needs(*READ_DECISIONS)]


@router.post(
    "/predict",
    response_model=Prediction,
    openapi_extra=raw_body_docs(PredictionRequest, api_examples.PREDICT)
    | {"security": [{"HTTPBearer": []}]},
)
async def predict(request: Request) -> Response:
    """Decide applications. Each decision is stored before it is answered, unless in a dry run."""
    caller, state = await cached_caller(request, Scope.PREDICT, *DRY_RUN), request.app.state
    batcher, governed = state.batcher, state.settings.governed
    if request.scope["query_string"]:
        raise InvalidInput(
            "/predict takes no query options; name the model and version in the body."
        )
    parse = partial(PredictRequest.parse, caller, governed, idempotency_header(request, caller))
    body = await json_body(request)
    if (size := size_of(body)) > LARGE_JSON_BYTES:
        reply, actions = await in_child(request, partial(predict_body, parse), body, "decisions")
    else:
        read = partial(parse, b"".join(body))
        answer = batcher.predict(read()) if size <= SMALL_BYTES else batcher.predict_large(read)
        reply, actions = (await answer).reply_and_actions()
    count_decisions(actions)
    return Response(reply, media_type="application/json")


class PredictFastPathMiddleware:
    """Calls the route `predict` directly, which is why that has no FastAPI dependencies.

    FastAPI's routing would cost about as much as the scoring.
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
        except EXPECTED_ERRORS as error:
            response = problem_for(error)
        await response(scope, receive, send)


@router.get("/decisions", dependencies=readers)
def list_decisions(
    database: Db, filters: Annotated[DecisionFilters, Query()]
) -> Page[StoredDecision]:
    """Stored decisions with their inputs, oldest first."""
    with database.read() as connection:
        return store.list_decisions(connection, filters)


@router.get("/decisions.csv", dependencies=readers, **CSV_REPLY)
def export_decisions(database: Db, query: Annotated[DecisionExport, Query()]) -> Response:
    """Stored decisions with their latest review and outcome, oldest first."""
    return csv_reply(export.decisions_csv(database, query, query.excel), "decisions")


@router.get("/decisions/{decision_id}", dependencies=readers)
def get_decision(database: Db, decision_id: Text) -> StoredDecision:
    with database.read() as connection:
        return store.get_decision(connection, decision_id)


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
