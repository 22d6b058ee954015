"""POST /predict and the decision log's routes."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse
from starlette import types

from service.core import xlsx_writer
from service.core.callers import DRY_RUN, READ_DECISIONS, Scope
from service.core.errors import InvalidInput
from service.core.fields import Text
from service.data import api_examples
from service.decisions import export, letters, referrals, replay, reviews, store
from service.decisions.predict import answer_body
from service.decisions.requests import parse_request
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
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, write_idempotently
from service.platform.db.paging import Page
from service.platform.http.auth import KeyCheck, needs
from service.platform.http.bodies import (
    LARGE_JSON_BYTES,
    body_limit,
    json_body,
)
from service.platform.http.dependencies import (
    CSV_REPLY,
    Db,
    csv_reply,
    download,
    idempotency_header,
    own_path,
)
from service.platform.http.offload import (
    EXPORTING,
    WorkLimits,
    offload,
)
from service.platform.http.openapi import RETRIABLE, raw_body_docs
from service.platform.http.problems import EXPECTED_ERRORS, problem_for
from service.platform.metrics import count_decisions
from service.platform.processes.work import Body

# A request up to this size is decided in a batch with others.
SMALL_BYTES = 32_000
IN_THREAD = WorkLimits("batches", in_child=False)
IN_CHILD = WorkLimits("decisions")

router = APIRouter(tags=["decisions"])
may_decide = KeyCheck(Scope.PREDICT, *DRY_RUN, max_age=1)
readers = [needs(*READ_DECISIONS)]


@router.post(
    "/predict",
    response_model=Prediction,
    openapi_extra=raw_body_docs(PredictionRequest, api_examples.PREDICT)
    | {"security": [{"HTTPBearer": []}]},
)
@body_limit(512)
async def predict(request: Request) -> Response:
    """Decide applications. Each decision is stored before it is answered, unless in a dry run."""
    context = await may_decide(request)
    if request.scope["query_string"]:
        raise InvalidInput(
            "/predict takes no query options; name the model and version in the body."
        )
    idempotency = idempotency_header(request, context)
    reply = await answer(request, context, idempotency, await json_body(request))
    return Response(reply, media_type="application/json")


async def answer(
    request: Request, context: Context, idempotency: IdempotencyHeader | None, body: Body
) -> bytes:
    """A small request joins a batch. A larger one would hold the others up, so it goes alone."""
    state = request.app.state
    if body.size <= SMALL_BYTES:
        found = await state.predictions.answer(parse_request(context, idempotency, body.joined()))
    elif body.size <= LARGE_JSON_BYTES:
        found = await offload(
            request, answer_body, context, state.registry, idempotency, body, limits=IN_THREAD
        )
    else:
        found = await offload(
            request, answer_body, context, None, idempotency, body, limits=IN_CHILD
        )
    count_decisions(found.stored)
    return found.reply


class PredictFirstMiddleware:
    """Calls the route `predict` directly. FastAPI's own layers would take a quarter of its time."""

    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app
        self._route = router.routes[0]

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
        items=[item for item in found.items if isinstance(item, StoredDecision)],
        damaged=[item.decision_id for item in found.items if isinstance(item, DamagedDecision)],
        next=found.next,
    )


@router.get("/decisions.csv", dependencies=readers, **CSV_REPLY)
def export_decisions(database: Db, query: Annotated[DecisionExport, Query()]) -> Response:
    """Stored decisions with their inputs, latest review and outcome, oldest first."""
    return csv_reply(export.decisions_csv(database, query, query.excel), "decisions")


@router.get(
    "/decisions.xlsx",
    response_class=Response,
    responses={200: {"content": {xlsx_writer.MEDIA_TYPE: {}}}},
)
async def export_workbook(
    context: Annotated[Context, needs(*READ_DECISIONS)],
    query: Annotated[DecisionQuery, Query()],
    request: Request,
) -> Response:
    """The same as a workbook, in which no spreadsheet takes an id for a date or a number."""
    file = await offload(request, export.decisions_xlsx, context, query, limits=EXPORTING)
    return download(file, xlsx_writer.MEDIA_TYPE, "decisions.xlsx")


@router.post("/referrals/next")
def claim_referral(
    context: Annotated[Context, needs(Scope.REVIEW)],
    skip: Annotated[
        Text | None, Query(description="Pass over this decision id, to a later one.")
    ] = None,
) -> Claim:
    """Claim the oldest referral that nobody else has. A repeat gives the same one."""
    with context.database.write() as connection:
        return referrals.claim_next(context, connection, skip)


@router.post("/decisions/{decision_id}/claim")
def claim_decision(context: Annotated[Context, needs(Scope.REVIEW)], decision_id: Text) -> Claim:
    """Claim this referral, unless somebody else has it. A repeat renews the claim."""
    with context.database.write() as connection:
        return referrals.claim_referral(context, connection, decision_id)


@router.get("/decisions/{decision_id}", dependencies=readers)
async def get_decision(decision_id: Text, request: Request) -> StoredDecision:
    return await request.app.state.lookups.submit(decision_id)


@router.get(
    "/decisions/{decision_id}/letter", dependencies=readers, response_class=PlainTextResponse
)
def get_letter(database: Db, decision_id: Text, request: Request) -> Response:
    """The notice to a declined applicant (adverse action notice), as printable text."""
    letter = letters.write_letter(database, request.app.state.letter_template, decision_id)
    # It holds users' text, which no browser may take for a page.
    return PlainTextResponse(letter, headers={"X-Content-Type-Options": "nosniff"})


@router.post("/decisions/{decision_id}/replay", dependencies=readers)
def replay_decision(database: Db, decision_id: Text, request: Request) -> Replay:
    """Score the stored inputs with the stored version. Nothing is stored."""
    return replay.replay(database, request.app.state.registry, decision_id)


@router.post("/decisions/{decision_id}/review", openapi_extra=RETRIABLE)
def review_decision(
    context: Annotated[Context, needs(Scope.REVIEW)],
    decision_id: Text,
    body: ReviewRequest,
    request: Request,
) -> StoredDecision:
    """Settle a referral, override a decision, or correct a decline's reasons. All are kept."""
    change = partial(reviews.review, context, decision_id=decision_id, request=body)
    idempotency = idempotency_header(request, context)
    key = idempotency and idempotency.key_for(body)
    return write_idempotently(context.database, key, StoredDecision, change)
