"""All that monitoring works out for a model. A large model's figures are kept and updated."""

import itertools
import logging
import threading
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import Connection, delete, func, insert, select, update

from service.models.registry import Registry
from service.models.versions import find_model
from service.platform.audit.chain import lock_chain
from service.platform.context import Context
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.tables import decisions, models, monitoring, now, outcomes
from service.platform.processes.background import in_background
from service.platform.processes.limited import run_limited
from service.platform.processes.work import Work
from service.portfolio.monitoring.alerts import check_recent
from service.portfolio.monitoring.baselines import KeptBaselines
from service.portfolio.monitoring.challenger import compare_latest
from service.portfolio.monitoring.changes import Checkpoint, has_changed, has_removed_data
from service.portfolio.monitoring.drift import MAX_ROWS, drift
from service.portfolio.monitoring.raised_alerts import record_alerts
from service.portfolio.monitoring.schemas import Alert, Comparison, Drift, GroupRates
from service.portfolio.monitoring.totals import Marks, Totals, has_new_rows

# With fewer decisions, all but the baselines is worked out afresh on each call.
LARGE = 20_000
POLL_SECONDS = 1
# While few rows arrive, the background looks at the models only on every tenth poll.
FEW_ROWS = 1000
QUIET_POLLS = 10
# It adds up this many new decisions and outcomes at once, so that a caller has few left to add.
BACKLOG = 10_000
# If anything has changed, the background renews the alerts at the first age, and a caller at the
# second.
DUE = timedelta(seconds=25)
STALE = timedelta(seconds=60)
# Likewise for a drift that comes from a sample, by the factor by which its decisions have grown.
DUE_GROWTH = 1.07
STALE_GROWTH = 1.1
ALWAYS_KEPT = ("marks", "baselines", "checkpoint")

logger = logging.getLogger(__name__)


class ModelFigures(BaseModel):
    totals: Totals = Totals()
    # Those of the totals. They are kept for a small model too.
    marks: Marks = Marks()
    # By month and version, with the number of decisions that there then were.
    drifts: dict[str, dict[int, tuple[int, Drift]]] = {}
    baselines: KeptBaselines = {}
    # When the alerts and the comparison were worked out, and from which records.
    checked_at: datetime | None = None
    checkpoint: Checkpoint | None = None
    alerts: list[Alert] = []
    fairness: list[GroupRates] = []
    comparison: Comparison | None = None


def current_figures(database: Database, registry: Registry, model: str) -> ModelFigures:
    """The totals are exact, but a large model's alerts may be a minute old."""
    figures, start = _stored(database, model)
    rows_before = sum(figures.totals.marks)
    checked_before = figures.checked_at
    _add_up(database, registry, model, figures, STALE_GROWTH)
    if _needs_check(database, model, figures, STALE):
        _check(database, registry, model, figures, start)
    was_slow = (
        figures.checked_at != checked_before or sum(figures.totals.marks) > rows_before + MAX_ROWS
    )
    if was_slow and figures.totals.decisions >= LARGE:
        with suppress(*OUTAGE_ERRORS):  # a read-only database can still be monitored
            _store(database, model, figures, start)
    return figures


def stored_alerts(connection: Connection) -> dict[str, list[Alert]]:
    """The alerts by model, as the background last worked them out."""
    rows = connection.execute(select(*monitoring.c["model", "alerts"]))
    return {model: list(map(Alert.model_validate, alerts)) for model, alerts in rows}


def background_figures(context: Context) -> AbstractContextManager[None]:
    """Update the figures in a thread, so that /metrics and other callers have little left to do."""

    def repeat(stop: threading.Event) -> None:
        rows_seen = 0
        for poll in itertools.count(1):
            if stop.wait(POLL_SECONDS):
                return
            try:
                rows = _newest_rows(context.database)
                if poll % QUIET_POLLS and rows < rows_seen + FEW_ROWS:
                    continue
                rows_seen = rows
                if find_outdated(context.database):
                    # In a child, since here it would hold the GIL against decisions.
                    run_limited(Work(store_figures), context, stop)
            except Exception:
                if not stop.is_set():
                    logger.warning("Monitoring failed, and will be tried again", exc_info=True)
                stop.wait(QUIET_POLLS * POLL_SECONDS)  # or an outage would flood the log

    return in_background("monitoring", repeat)


def _newest_rows(database: Database) -> int:
    """A number that grows with each decision and outcome."""
    with database.read() as connection:
        newest = (
            connection.scalar(select(func.max(table.c.id))) for table in (decisions, outcomes)
        )
        return sum(filter(None, newest))


def store_figures(context: Context) -> None:
    """Update the outdated models. Every API process does, so each skips what another did."""
    database = context.database
    for model in find_outdated(database):
        try:
            figures, start = _stored(database, model)
            registry = Registry(database)
            _add_up(database, registry, model, figures, DUE_GROWTH)
            if _needs_check(database, model, figures, DUE):
                _check(database, registry, model, figures, start)
            _store(database, model, figures, start)
        except OUTAGE_ERRORS:
            raise
        except Exception:  # one model's fault must not stop the others' alerts
            logger.warning("Monitoring %s failed", model, exc_info=True)


def find_outdated(database: Database) -> list[str]:
    """The models with a backlog, and those that are due for a check and have changed.

    One that is due and unchanged is marked as checked.
    """
    is_old = monitoring.c.checked_at < now() - DUE
    is_new = monitoring.c.checked_at.is_(None) & models.c.active_version.is_not(None)
    due = select(models.c.name, monitoring.c.figures["checkpoint"]).outerjoin(monitoring)
    unchanged = []
    with database.read() as connection:
        outdated = _with_backlog(connection)
        for model, stored in connection.execute(due.where(is_old | is_new)).all():
            if has_changed(connection, model, Checkpoint(**stored) if stored else None):
                outdated.append(model)
            else:
                unchanged.append(model)
    if unchanged:  # or /metrics would report that monitoring has stopped
        # A row that is locked is being checked, stored or deleted by another process.
        free = select(monitoring.c.model).where(monitoring.c.model.in_(unchanged))
        is_free = monitoring.c.model.in_(free.with_for_update(skip_locked=True).correlate(None))
        with database.write() as connection:
            connection.execute(update(monitoring).where(is_free).values(checked_at=now()))
    return list(dict.fromkeys(outdated))


def _with_backlog(connection: Connection) -> list[str]:
    kept = connection.execute(select(monitoring.c.model, monitoring.c.figures["marks"])).all()
    return [
        model
        for model, marks in kept
        if has_new_rows(connection, model, Marks(*marks or ()), BACKLOG)
    ]


def _add_up(
    database: Database, registry: Registry, model: str, figures: ModelFigures, max_growth: float
) -> None:
    """Bring the totals and the drifts up to date."""
    figures.totals.update(database, model)
    figures.marks = figures.totals.marks
    for month, by_version in figures.totals.sums.items():
        kept = figures.drifts.setdefault(month, {})
        for version, sums in by_version.items():
            count = round(sums.get("decisions", 0))
            count_then = kept[version][0] if version in kept else 0
            growth = max_growth if count_then > MAX_ROWS else 1
            if count > count_then * growth:
                kept[version] = count, drift(database, registry, model, version, month, count)


def _check(
    database: Database, registry: Registry, model: str, figures: ModelFigures, start: Checkpoint
) -> None:
    """Work out the alerts and the comparison."""
    figures.checked_at = now()
    figures.checkpoint = start
    figures.alerts, figures.fairness = check_recent(
        database, registry, model, figures.totals, figures.baselines
    )
    with database.snapshot() as connection:
        figures.comparison = compare_latest(connection, model)


def _needs_check(database: Database, model: str, figures: ModelFigures, max_age: timedelta) -> bool:
    if figures.checked_at and figures.checked_at >= now() - max_age:
        return False
    with database.read() as connection:
        return not figures.checked_at or has_changed(connection, model, figures.checkpoint)


def _stored(database: Database, model: str) -> tuple[ModelFigures, Checkpoint]:
    """The kept figures, and the checkpoint from which work on them starts."""
    with database.read() as connection:
        find_model(connection, model)
        start = Checkpoint.now(connection, model)
        stored = connection.scalar(select(monitoring.c.figures).filter_by(model=model))
        figures = ModelFigures.model_validate(stored or {})
        # An erasure deletes the row only at its end, and may be killed before that.
        if not figures.checkpoint or has_removed_data(connection, model, figures.checkpoint):
            return ModelFigures(), start
    return figures, start


def _store(database: Database, model: str, figures: ModelFigures, start: Checkpoint) -> None:
    stored = figures.model_dump(mode="json")
    is_large = figures.totals.decisions >= LARGE
    kept = stored if is_large else {name: stored[name] for name in ALWAYS_KEPT}
    row = {"model": model, "checked_at": figures.checked_at, "alerts": stored["alerts"]}
    with database.write() as connection:
        find_model(connection, model, lock=True)
        lock_chain(connection)
        if has_removed_data(connection, model, start):  # these figures may still hold some of it
            return
        connection.execute(delete(monitoring).filter_by(model=model))
        connection.execute(insert(monitoring).values(**row, figures=kept))
        record_alerts(connection, model, figures.alerts)
