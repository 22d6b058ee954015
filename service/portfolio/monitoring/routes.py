"""The routes of outcomes and monitoring."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import READ_MODELS, Caller, Scope
from service.data.schemas import Stored
from service.platform.http.auth import needs
from service.platform.http.bodies import (
    LARGE_JSON_BYTES,
    in_child,
    in_thread,
    json_body,
    report_in_thread,
    size_of,
)
from service.platform.http.dependencies import Db, NameInPath, idempotency_header
from service.platform.http.openapi import raw_body_docs
from service.portfolio import outcome_import, outcomes
from service.portfolio.monitoring import months
from service.portfolio.monitoring.schemas import (
    FeedRequest,
    Monitoring,
    MonthFilters,
    OutcomesRequest,
    Reported,
    Withdrawal,
)

router = APIRouter(tags=["monitoring"])

Modeller = Annotated[Caller, needs(Scope.TRAIN)]


@router.post("/outcomes", openapi_extra=raw_body_docs(OutcomesRequest, {}))
async def report_outcomes(caller: Modeller, request: Request) -> Reported:
    """Say how loans ended, all or none. Each attaches to the approval that granted it."""
    work = partial(outcomes.report_body, caller.name, idempotency_header(request, caller))
    body = await json_body(request)
    return await (in_child if size_of(body) > LARGE_JSON_BYTES else in_thread)(request, work, body)


@router.delete("/outcomes", status_code=204)
def withdraw_outcome(database: Db, caller: Modeller, loan: Annotated[Withdrawal, Query()]) -> None:
    """Take back a report that was made by mistake. The loan is open again."""
    with database.write() as connection:
        outcomes.withdraw_outcome(connection, loan.model, loan.application_id, caller.name)


@router.post("/datasets/{name}/outcomes", status_code=201)
async def feed_outcomes(
    caller: Modeller, name: NameInPath, body: FeedRequest, request: Request
) -> Stored:
    """Store a model's loans that have outcomes in a data set, for the next training."""
    work = partial(outcome_import.import_outcomes, name, body, caller)
    return await in_child(request, work, queue="uploads")


@router.get("/models/{name}/monitoring", dependencies=[needs(*READ_MODELS)])
async def monitor(
    database: Db, name: NameInPath, filters: Annotated[MonthFilters, Query()], request: Request
) -> Monitoring:
    """Expected against realised cost, rates and drift by month, alerts, and the challenger."""
    registry = request.app.state.registry
    return await report_in_thread(partial(months.monitor, database, registry, name, filters))
