"""All that monitoring works out for a model. A large model's figures are kept and updated."""

import logging
import threading
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import Connection, delete, insert, select

from service.models.registry import Registry
from service.models.versions import find_model
from service.platform.context import Context
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.tables import models, monitoring, now
from service.platform.processes.background import in_background
from service.platform.processes.limited import run_limited
from service.platform.processes.work import Work
from service.portfolio.monitoring.alerts import check_recent
from service.portfolio.monitoring.baselines import KeptBaselines
from service.portfolio.monitoring.challenger import compare_latest
from service.portfolio.monitoring.drift import MAX_ROWS, drift
from service.portfolio.monitoring.schemas import Alert, Comparison, Drift, GroupRates
from service.portfolio.monitoring.totals import Totals

# With fewer decisions, all but the baselines is worked out afresh on each call.
LARGE = 20_000
POLL_SECONDS = 10
# The background renews the alerts at the first age, and a caller at the second.
DUE = timedelta(seconds=25)
STALE = timedelta(seconds=60)
# A drift that comes from a sample is kept until its decisions have grown by this factor.
GROWTH = 1.1

logger = logging.getLogger(__name__)


class ModelFigures(BaseModel):
    totals: Totals = Totals()
    # By month and version, with the number of decisions that there then were.
    drifts: dict[str, dict[int, tuple[int, Drift]]] = {}
    baselines: KeptBaselines = {}
    # When the alerts and the comparison were worked out.
    checked_at: datetime | None = None
    alerts: list[Alert] = []
    fairness: list[GroupRates] = []
    comparison: Comparison | None = None


def current_figures(database: Database, registry: Registry, model: str) -> ModelFigures:
    """The totals are exact, but a large model's alerts may be a minute old."""
    figures = _stored(database, model)
    rows_before = sum(figures.totals.marks)
    checked_before = figures.checked_at
    _update(database, registry, model, figures, STALE)
    was_slow = (
        figures.checked_at != checked_before or sum(figures.totals.marks) > rows_before + MAX_ROWS
    )
    if was_slow and figures.totals.decisions >= LARGE:
        with suppress(*OUTAGE_ERRORS):  # a read-only database can still be monitored
            _store(database, model, figures)
    return figures


def stored_alerts(connection: Connection) -> dict[str, list[Alert]]:
    """The alerts by model, as the background last worked them out."""
    rows = connection.execute(select(*monitoring.c["model", "alerts"]))
    return {model: list(map(Alert.model_validate, alerts)) for model, alerts in rows}


def background_figures(context: Context) -> AbstractContextManager[None]:
    """Update the figures in a thread, so that /metrics and other callers have little left to do."""

    def repeat(stop: threading.Event) -> None:
        while not stop.wait(POLL_SECONDS):
            try:
                with context.database.read() as connection:
                    is_due = bool(_due(connection))
                if is_due:  # in a child, since here it would hold the GIL against decisions
                    run_limited(Work(store_figures), context, stop)
            except Exception:
                if not stop.is_set():
                    logger.warning("Monitoring failed, and will be tried again", exc_info=True)

    return in_background("monitoring", repeat)


def store_figures(context: Context) -> None:
    """Update the models that are due. Every API process does, so each skips what another did."""
    database = context.database
    with database.read() as connection:
        due = _due(connection)
    for model in due:
        try:
            figures = _stored(database, model)
            _update(database, Registry(database), model, figures, DUE)
            _store(database, model, figures)
        except OUTAGE_ERRORS:
            raise
        except Exception:  # one model's fault must not stop the others' alerts
            logger.warning("Monitoring %s failed", model, exc_info=True)


def _update(
    database: Database, registry: Registry, model: str, figures: ModelFigures, max_age: timedelta
) -> None:
    figures.totals.update(database, model)
    for month, by_version in figures.totals.sums.items():
        kept = figures.drifts.setdefault(month, {})
        for version, sums in by_version.items():
            count = round(sums.get("decisions", 0))
            count_then = kept[version][0] if version in kept else 0
            growth = GROWTH if count_then > MAX_ROWS else 1
            if count > count_then * growth:
                kept[version] = count, drift(database, registry, model, version, month, count)
    if figures.checked_at is None or figures.checked_at < now() - max_age:
        figures.checked_at = now()
        figures.alerts, figures.fairness = check_recent(
            database, registry, model, figures.totals, figures.baselines
        )
        with database.snapshot() as connection:
            figures.comparison = compare_latest(connection, model)


def _stored(database: Database, model: str) -> ModelFigures:
    with database.read() as connection:
        find_model(connection, model)
        stored = connection.scalar(select(monitoring.c.figures).filter_by(model=model))
    return ModelFigures.model_validate(stored or {})


def _store(database: Database, model: str, figures: ModelFigures) -> None:
    stored = figures.model_dump(mode="json")
    kept = stored if figures.totals.decisions >= LARGE else {"baselines": stored["baselines"]}
    row = {"model": model, "checked_at": figures.checked_at, "alerts": stored["alerts"]}
    with database.write() as connection:
        find_model(connection, model, lock=True)
        connection.execute(delete(monitoring).filter_by(model=model))
        connection.execute(insert(monitoring).values(**row, figures=kept))


def _due(connection: Connection) -> list[str]:
    """The live models whose alerts are old."""
    is_old = monitoring.c.checked_at.is_(None) | (monitoring.c.checked_at < now() - DUE)
    live = select(models.c.name).outerjoin(monitoring).where(models.c.active_version.is_not(None))
    return list(connection.scalars(live.where(is_old)))
