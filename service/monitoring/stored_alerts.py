"""Working the alerts out in the background, so that /metrics only has to read them."""

import logging
import threading
from collections import deque
from contextlib import AbstractContextManager
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from service.db.engine import Database
from service.db.tables import alerts, models, now
from service.domain.errors import ServiceError
from service.models.registry import Registry
from service.models.versions import find_model
from service.monitoring.alerts import find_alerts
from service.operations.background import in_background
from service.processes.limited import run_limited
from service.settings import Settings

POLL_SECONDS = 10
MAX_AGE = timedelta(seconds=25)

logger = logging.getLogger(__name__)


def background_alerts(database: Database, settings: Settings) -> AbstractContextManager[None]:
    def repeat(stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            try:
                with database.read() as connection:
                    is_due = bool(_due(connection))
                if is_due:  # in a child, since here it would hold the GIL against decisions
                    run_limited(store_alerts, deque(), settings, stop)
            except Exception:
                if not stop.is_set():
                    logger.warning("The alerts failed, and will be tried again", exc_info=True)

    return in_background("alerts", repeat)


def store_alerts(database: Database, _: bytes = b"") -> None:
    """Every API process does this. Each leaves out the models that another has just checked."""
    with database.read() as connection:
        due = _due(connection)
    for model in due:
        try:
            found = [each.model_dump() for each in find_alerts(database, Registry(database), model)]
        except ServiceError:  # a damaged version must not stop the other models' alerts
            logger.warning("The alerts of %s failed", model, exc_info=True)
            continue
        with database.write() as connection:
            find_model(connection, model, lock=True)
            connection.execute(delete(alerts).filter_by(model=model))
            connection.execute(insert(alerts).values(model=model, checked_at=now(), alerts=found))


def _due(connection: Connection) -> list[str]:
    is_old = alerts.c.checked_at.is_(None) | (alerts.c.checked_at < now() - MAX_AGE)
    live = select(models.c.name).outerjoin(alerts).where(models.c.active_version.is_not(None))
    return list(connection.scalars(live.where(is_old)))
