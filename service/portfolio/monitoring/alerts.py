"""A model's alerts and its rates by group, from its loans and its last 30 days' decisions."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta

import numpy as np
from sqlalchemy import Connection, Row, func, select

from cssvm.limits import Rate
from service.core.notices import Notice
from service.decisions.inputs import read_feature
from service.decisions.store import unindexed
from service.models.artefacts import Artefact
from service.models.metrics import ActionRates
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import find_model, get_version
from service.platform.db.engine import Database
from service.platform.db.tables import decisions, now
from service.portfolio.monitoring import alert_tests
from service.portfolio.monitoring.bad_rate_alerts import bad_rate_alerts
from service.portfolio.monitoring.baselines import (
    KeptBaselines,
    baseline_rates,
    unseen_approval_rate,
)
from service.portfolio.monitoring.cost_alerts import cost_alerts
from service.portfolio.monitoring.drift import binned, sample_decisions, sampled_from
from service.portfolio.monitoring.groups import group_rates, protected_groups
from service.portfolio.monitoring.schemas import Alert, GroupRates
from service.portfolio.monitoring.totals import Totals

PERIOD = timedelta(days=30)
# With fewer applications, it says little that most of them lack an input.
MIN_ROWS = 10


def check_recent(
    database: Database, registry: Registry, model: str, totals: Totals, kept: KeptBaselines
) -> tuple[list[Alert], list[GroupRates]]:
    """The alerts and the group rates, against the live version. Without one there are none."""
    start = now() - PERIOD
    with database.read() as connection:
        found = find_model(connection, model)
        if found.active_version is None:
            return [], []
        numbers = filter(None, (found.active_version, found.challenger_version))
        serving = [get_version(connection, model, number) for number in numbers]
        rows, population = _recent_decisions(connection, model, start, totals)
    live = serving[0]
    artefact = registry.load(model, live.version)
    approved = np.array([row.decision == "approve" for row in rows], bool)
    protected = protected_groups(live, artefact, rows)
    alerts = [
        *bad_rate_alerts(database, registry, serving, totals),
        *alert_tests.adverse_impact_alerts(protected, approved),
    ]
    for version in serving:
        if own := [row for row in rows if row.version == version.version]:
            own_artefact = registry.load(model, version.version)
            if baseline := baseline_rates(database, version, own_artefact, kept):
                alerts += _rate_alerts(version, baseline, own)
            alerts += _rule_input_alerts(version, own_artefact, own)
            alerts += cost_alerts(database, version, own_artefact, own)
    # Last, since one shift can move dozens of features, which would hide the other alerts.
    alerts += alert_tests.drift_alerts(binned(artefact, rows), live.convergence["rows"])
    rates = [group_rates(name, groups, rows) for name, groups in protected.items()]
    if population:
        _mark_as_sampled(alerts, rates, population)
    return alerts, rates


def _mark_as_sampled(alerts: list[Alert], rates: list[GroupRates], population: int) -> None:
    for alert in alerts:
        if alert.kind != "bad_rate":  # which counts every loan
            alert.sampled_from = population
            alert.text += (
                f" The figures are from a random sample of the {population:,} decisions of the "
                f"last {PERIOD.days} days."
            )
    for by_group in rates:
        by_group.sampled_from = population


def _recent_decisions(
    connection: Connection, model: str, start: datetime, totals: Totals
) -> tuple[list[Row], int | None]:
    """One for each application id. If they are a sample, also the count of all decisions."""
    recent = (decisions.c.model == model) & (decisions.c.created_at >= start)
    next_day = datetime.combine(start + timedelta(days=1), time(), UTC)
    on_first_day = select(func.count()).where(
        unindexed(decisions.c.model) == model,
        decisions.c.created_at >= start,
        decisions.c.created_at < next_day,
    )
    count = connection.execute(on_first_day).scalar_one() + totals.decisions_since(next_day.date())
    sample = sample_decisions(connection, recent, count)
    return list({row.application_id: row for row in sample}.values()), sampled_from(count)


def _rate_alerts(version: Version, baseline: ActionRates, rows: Sequence[Row]) -> Iterator[Alert]:
    """The version's own decisions, against the same model's on its test rows."""
    test_rows = version.metrics["rows"]

    def tested(rate: float) -> Rate:
        return Rate(rate * test_rows, test_rows)

    approved = Rate(sum(row.decision == "approve" for row in rows), len(rows))
    in_doubt = Rate(sum(map(_was_referred_in_doubt, rows)), len(rows))
    number = version.version
    unseen = unseen_approval_rate(version.metrics)
    yield from alert_tests.approval_alerts(
        number, approved, tested(baseline["approval_rate"]), unseen
    )
    yield from alert_tests.doubt_alerts(number, in_doubt, tested(baseline["doubt_rate"]))


def _was_referred_in_doubt(row: Row) -> bool:
    """For being out of range, or for a rule that could not be checked."""
    if row.reply["rule"] == "policy_rule" and row.decision == "refer":
        return any(Notice(**stored).key == "rule_unknown.refer" for stored in row.reply["notices"])
    return row.reply["rule"] == "out_of_range"


def _rule_input_alerts(
    version: Version, artefact: Artefact, rows: Sequence[Row]
) -> Iterator[Alert]:
    """For each rule and each of its inputs that these decisions of the version mostly lack."""
    applications = [row.application for row in rows]
    absent = {}
    missing = {}
    for name in artefact.overlay.types:
        absent[name] = sum(
            not artefact.derived.is_among(name, sent["features"]) for sent in applications
        )
        missing[name] = read_feature(artefact, name, applications).count(None)
    on_test_rows = {rule["name"]: rule["unknown"] for rule in version.metrics.get("rules", ())}
    for rule, condition in zip(artefact.overlay.rules, artefact.overlay.conditions, strict=True):
        # Where training was mostly null too, a null is an ordinary answer.
        nulls_are_usual = 2 * on_test_rows.get(rule.name, 0) > version.metrics["rows"]
        for name in sorted(condition.inputs):
            lacking = absent[name] if nulls_are_usual else missing[name]
            if rule.passes_if_absent and absent[name]:
                text = (
                    f"The rule {rule.name!r} of version {version.version} reads {name!r}, which "
                    f"{absent[name]:,} of {len(rows):,} recent applications left out. They pass "
                    "the rule. Have callers send it, and then revise the version."
                )
            elif len(rows) >= MIN_ROWS and 2 * lacking > len(rows):
                text = (
                    f"The rule {rule.name!r} of version {version.version} reads {name!r}, which "
                    f"{lacking:,} of {len(rows):,} recent applications lack."
                )
            else:
                continue
            yield Alert(kind="rule_input", subject=rule.name, text=text)
