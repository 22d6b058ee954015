"""The routes that supervisors and scrapers call. They need no key."""

from fastapi import APIRouter, Response

from service.access.keys import has_keys
from service.http.dependencies import Db
from service.operations import metrics

router = APIRouter(tags=["status"])


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "alive"}


@router.head("/ready", include_in_schema=False)
@router.get("/ready")
def ready(database: Db) -> dict[str, str]:
    """The database answers; otherwise 503."""
    has_keys(database)
    return {"status": "ready"}


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def scrape(database: Db) -> Response:
    """Prometheus metrics, also while the database is down."""
    return Response(metrics.exposition(database), media_type=metrics.MEDIA_TYPE)
