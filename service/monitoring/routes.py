"""The routes of outcomes and monitoring."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.access.keys import READ_MODELS, Caller, Scope
from service.datasets.schemas import Stored
from service.db.idempotency import write_idempotently
from service.http.auth import needs
from service.http.dependencies import Db, NameInPath, idempotency_key_of
from service.http.openapi import RETRIABLE
from service.monitoring import months, outcome_import, outcomes
from service.monitoring.schemas import (
    FeedRequest,
    Monitoring,
    MonthFilters,
    OutcomesRequest,
    Reported,
)

router = APIRouter(tags=["monitoring"])

Modeller = Annotated[Caller, needs(Scope.TRAIN)]


@router.post("/outcomes", openapi_extra=RETRIABLE)
def report_outcomes(
    database: Db, caller: Modeller, body: OutcomesRequest, request: Request
) -> Reported:
    """Say how loans ended, all or none. Each attaches to its id's latest approval."""
    change = partial(outcomes.report_outcomes, request=body, caller=caller.name)
    return write_idempotently(database, idempotency_key_of(request, caller, body), Reported, change)


@router.post("/datasets/{name}/outcomes", status_code=201)
def feed_outcomes(
    database: Db, caller: Modeller, name: NameInPath, body: FeedRequest, request: Request
) -> Stored:
    """Store a model's loans that have outcomes in a data set, for the next training."""
    return outcome_import.import_outcomes(
        database, request.app.state.registry, name, body, caller.name
    )


@router.get("/models/{name}/monitoring", dependencies=[needs(*READ_MODELS)])
def monitor(
    database: Db, name: NameInPath, filters: Annotated[MonthFilters, Query()], request: Request
) -> Monitoring:
    """Expected against realised cost, rates and drift, by month."""
    return months.monitor(database, request.app.state.registry, name, filters)
