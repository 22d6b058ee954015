"""A model's alerts and its rates by group, from its decisions and outcomes of the last 30 days."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
from sqlalchemy import Row, func, select

from cssvm.limits import Rate
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import find_model, get_version
from service.platform.db.engine import Database
from service.platform.db.tables import decisions, now, outcomes
from service.portfolio.monitoring import alert_tests
from service.portfolio.monitoring.drift import binned, sample_decisions
from service.portfolio.monitoring.groups import group_rates, protected_groups
from service.portfolio.monitoring.schemas import Alert, GroupRates
from service.portfolio.monitoring.totals import MONTH, Totals
from service.portfolio.monitoring.unchecked import rule_input_alerts, was_referred_in_doubt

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
    protected = protected_groups(live, artefact, rows)
    alerts = [
        *alert_tests.drift_alerts(binned(artefact, rows), live.convergence["rows"]),
        *alert_tests.bad_rate_alerts(
            {m: totals.of(m) for m in sorted(months) if m in totals.sums}, bad_like_these
        ),
        *alert_tests.adverse_impact_alerts(protected, approved),
    ]
    for version in serving:
        if own := [row for row in rows if row.version == version.version]:
            alerts += _rate_alerts(version, own)
            alerts += rule_input_alerts(version, registry.load(model, version.version), own)
    return alerts, [group_rates(name, groups, rows) for name, groups in protected.items()]


def _rate_alerts(version: Version, rows: Sequence[Row]) -> Iterator[Alert]:
    """The version's own decisions, against those on its test rows."""

    def tested(rate: float | None) -> Rate:
        return Rate((rate or 0) * version.metrics["rows"], version.metrics["rows"])

    approved = Rate(sum(row.decision == "approve" for row in rows), len(rows))
    in_doubt = Rate(sum(map(was_referred_in_doubt, rows)), len(rows))
    number, metrics = version.version, version.metrics
    yield from alert_tests.approval_alerts(number, approved, tested(metrics["approval_rate"]))
    yield from alert_tests.doubt_alerts(number, in_doubt, tested(metrics.get("doubt_rate")))
