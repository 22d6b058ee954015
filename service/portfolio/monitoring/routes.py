"""The monitoring routes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import READ_MODELS
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import ChallengeInPath, NameInPath
from service.platform.http.offload import (
    REPORTING,
    offload,
)
from service.portfolio.monitoring import months
from service.portfolio.monitoring.challenger import read_comparison
from service.portfolio.monitoring.schemas import Comparison, Monitoring, MonthFilters

router = APIRouter(tags=["monitoring"])


@router.get("/models/{name}/monitoring")
async def monitor(
    context: Annotated[Context, needs(*READ_MODELS)],
    name: NameInPath,
    filters: Annotated[MonthFilters, Query()],
    request: Request,
) -> Monitoring:
    """Expected against realised cost, rates and drift by month, alerts, and the challenger."""
    registry = request.app.state.registry
    return await offload(
        request, months.monitor, context, registry, name, filters, limits=REPORTING
    )


@router.get("/models/{name}/challenges/{number}")
async def get_comparison(
    context: Annotated[Context, needs(*READ_MODELS)],
    name: NameInPath,
    number: ChallengeInPath,
    request: Request,
) -> Comparison:
    """A challenge's comparison. Reviews and outcomes still count in it after it has ended."""
    return await offload(request, read_comparison, context, name, number, limits=REPORTING)
