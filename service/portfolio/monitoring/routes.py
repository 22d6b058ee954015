"""The monitoring route."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import READ_MODELS
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import NameInPath
from service.platform.http.offload import (
    REPORTING,
    offload,
)
from service.portfolio.monitoring import months
from service.portfolio.monitoring.schemas import Monitoring, MonthFilters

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
