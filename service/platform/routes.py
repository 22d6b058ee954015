"""The routes that supervisors and scrapers call. They need no key."""

from fastapi import APIRouter, Response
from sqlalchemy import select

from service.platform import metrics
from service.platform.db.tables import api_keys
from service.platform.http.dependencies import Db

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
    with database.read() as connection:
        connection.execute(select(api_keys.c.id).limit(1))
    return {"status": "ready"}


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def scrape(database: Db) -> Response:
    """Prometheus metrics, also while the database is down."""
    return Response(metrics.exposition(database), media_type=metrics.MEDIA_TYPE)
