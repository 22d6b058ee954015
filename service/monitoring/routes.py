"""The routes of outcomes and monitoring."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.access.keys import READ_MODELS, Caller, Scope
from service.applications.replies import Stored
from service.idempotency import write_once
from service.monitoring import feeding, months, outcomes
from service.monitoring.schemas import (
    FeedRequest,
    Monitoring,
    MonthFilters,
    OutcomesRequest,
    Reported,
)
from service.openapi import RETRIABLE
from service.web import Db, NameInPath, needs, once_for

router = APIRouter(tags=["monitoring"])

Modeller = Annotated[Caller, needs(Scope.TRAIN)]


@router.post("/outcomes", openapi_extra=RETRIABLE)
def report_outcomes(
    database: Db, caller: Modeller, body: OutcomesRequest, request: Request
) -> Reported:
    """Say how loans ended, all or none. Each attaches to its id's latest approval."""
    change = partial(outcomes.report_outcomes, request=body, caller=caller.name)
    return write_once(database, once_for(request, caller, body), Reported, change)


@router.post("/datasets/{name}/outcomes", status_code=201)
def feed_outcomes(
    database: Db, caller: Modeller, name: NameInPath, body: FeedRequest, request: Request
) -> Stored:
    """Store a model's loans that have outcomes in a data set, for the next training."""
    return feeding.feed_outcomes(database, request.app.state.registry, name, body, caller.name)


@router.get("/models/{name}/monitoring", dependencies=[needs(*READ_MODELS)])
def monitor(
    database: Db, name: NameInPath, filters: Annotated[MonthFilters, Query()], request: Request
) -> Monitoring:
    """Expected against realised cost, rates and drift, by month."""
    return months.monitor(database, request.app.state.registry, name, filters)
