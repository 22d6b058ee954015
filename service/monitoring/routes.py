"""The routes of outcomes and monitoring."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.access.keys import Caller, Scope
from service.applications.schemas import Stored
from service.monitoring import feeding, months, outcomes
from service.monitoring.schemas import (
    FeedRequest,
    Monitoring,
    MonthFilters,
    OutcomesRequest,
    Reported,
)
from service.web import Db, NameInPath, needs

router = APIRouter(tags=["monitoring"])

Modeller = Annotated[Caller, needs(Scope.TRAIN)]


@router.post("/outcomes")
def report_outcomes(database: Db, caller: Modeller, body: OutcomesRequest) -> Reported:
    """Say how loans ended, all or none. Each attaches to its id's latest approval."""
    with database.write() as connection:
        return outcomes.report_outcomes(connection, body, caller.name)


@router.post("/datasets/{name}/outcomes", status_code=201)
def feed_outcomes(
    database: Db, caller: Modeller, name: NameInPath, body: FeedRequest, request: Request
) -> Stored:
    """Store a model's loans that have outcomes in a data set, for the next training."""
    return feeding.feed_outcomes(database, request.app.state.registry, name, body, caller.name)


@router.get(
    "/models/{name}/monitoring", dependencies=[needs(Scope.TRAIN, Scope.APPROVE, Scope.AUDIT)]
)
def monitor(
    database: Db, name: NameInPath, filters: Annotated[MonthFilters, Query()], request: Request
) -> Monitoring:
    """Expected against realised cost, rates and drift, by month."""
    return months.monitor(database, request.app.state.registry, name, filters)
