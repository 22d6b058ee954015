"""A model's alerts and its rates by group, from its decisions and outcomes of the last 30 days."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
from sqlalchemy import Row, func, select

from cssvm.limits import Rate
from service.db.engine import Database
from service.db.tables import decisions, now, outcomes
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import find_model, get_version
from service.monitoring import alert_tests
from service.monitoring.drift import binned, sample_decisions
from service.monitoring.groups import group_rates, watched_features
from service.monitoring.schemas import Alert, GroupRates
from service.monitoring.totals import MONTH, Totals

PERIOD = timedelta(days=30)


def check_recent(
    database: Database, registry: Registry, model: str, totals: Totals
) -> tuple[list[Alert], list[GroupRates]]:
    """The live version is the yardstick. A model that has none has neither alerts nor rates."""
    start = now() - PERIOD
    recent = (decisions.c.model == model) & (decisions.c.created_at >= start)
    with database.read() as connection:
        found = find_model(connection, model)
        if found.active_version is None:
            return [], []
        numbers = filter(None, (found.active_version, found.challenger_version))
        serving = [get_version(connection, model, number) for number in numbers]
        count = connection.scalar(select(func.count()).where(recent)) or 0
        # An application that was sent many times is still one applicant.
        sample = sample_decisions(connection, recent, count)
        rows = list({row.application_id: row for row in sample}.values())
        reported = select(MONTH.label("month")).join_from(outcomes, decisions).distinct()
        months = connection.scalars(
            reported.where(outcomes.c.model == model, outcomes.c.created_at >= start)
        ).all()
    live, artefact = serving[0], registry.load(model, found.active_version)
    approved = np.array([row.decision == "approve" for row in rows], bool)
    bad_like_these = live.data["bad"] * (live.metrics.get("bad_approved") or 1)
    watched = watched_features(live, artefact, rows)
    alerts = [
        *alert_tests.drift_alerts(binned(artefact, rows), live.convergence["rows"]),
        *alert_tests.bad_rate_alerts(
            {m: totals.of(m) for m in sorted(months) if m in totals.sums}, bad_like_these
        ),
        *(alert for version in serving for alert in _approval_alerts(version, rows)),
        *alert_tests.adverse_impact_alerts(watched, approved),
    ]
    return alerts, [group_rates(name, values, rows) for name, values in watched.items()]


def _approval_alerts(version: Version, rows: Sequence[Row]) -> Iterator[Alert]:
    if own := [row.decision for row in rows if row.version == version.version]:
        tested, rate = version.metrics["rows"], version.metrics["approval_rate"] or 0
        recent = Rate(own.count("approve"), len(own))
        yield from alert_tests.approval_alerts(version.version, recent, Rate(rate * tested, tested))
