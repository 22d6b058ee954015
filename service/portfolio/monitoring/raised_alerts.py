"""Appending each new alert to the audit log once, whichever process finds it."""

import hashlib
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select, update

from service.core.callers import BACKGROUND
from service.data.application_ids import naming_nobody
from service.platform.audit.chain import append_event
from service.platform.db.tables import now, raised_alerts
from service.portfolio.monitoring.schemas import Alert

# A figure near its threshold crosses it again and again. A shorter absence does not end an alert.
CLEARED_AFTER = timedelta(hours=1)

RAISED = raised_alerts.c


def record_alerts(connection: Connection, model: str, alerts: list[Alert]) -> None:
    """`alerts` are all that the model has now. The caller holds the log's lock."""
    current = {_fingerprint(alert): alert for alert in alerts}
    of_model = RAISED.model == model
    has_cleared = RAISED.absent_since <= now() - CLEARED_AFTER
    connection.execute(delete(raised_alerts).where(of_model, has_cleared))

    is_current = RAISED.sha256.in_(current)
    change = update(raised_alerts).where(of_model)
    connection.execute(change.where(is_current).values(absent_since=None))
    has_just_gone = ~is_current & RAISED.absent_since.is_(None)
    connection.execute(change.where(has_just_gone).values(absent_since=now()))

    known = set(connection.scalars(select(RAISED.sha256).where(of_model)))
    for fingerprint, alert in current.items():
        if fingerprint not in known:
            connection.execute(insert(raised_alerts).values(model=model, sha256=fingerprint))
            _append(connection, model, alert)


def _fingerprint(alert: Alert) -> str:
    """The text is left out, since its figures change with every decision."""
    return hashlib.sha256(f"{alert.kind} {alert.subject}".encode()).hexdigest()


def _append(connection: Connection, model: str, alert: Alert) -> None:
    """Without the text, which may quote an input. A rule's name is free text too."""
    is_rule = alert.kind == "rule_input"
    subject = naming_nobody(connection, alert.subject) if is_rule else alert.subject
    append_event(
        connection, "alert.raised", BACKGROUND, model=model, kind=alert.kind, subject=subject
    )
