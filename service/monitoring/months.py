"""A model's decisions and their outcomes, by the month of the decision."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, exists, func, select

from service.db.engine import Database
from service.db.tables import decisions, outcomes
from service.decisions.store import FINAL_DECISION, OUTCOME_COUNTS
from service.models.registry import Registry
from service.models.versions import check_version, find_model
from service.monitoring.alerts import find_alerts
from service.monitoring.challenger import compare_challenger
from service.monitoring.drift import drift
from service.monitoring.outcomes import costs_before_adjust, resolved_loans
from service.monitoring.schemas import Monitoring, Month, MonthFilters

NOTES = [
    "Declined applicants get no outcome, so limits on bad_approved, good_declined and "
    "error_among_decided cannot be checked on live decisions.",
    "Costs and bad rates are of the same loans: those approved that have an outcome. Defaults "
    "tend to end sooner than repayments, so a low share_resolved can make a month look worse.",
]
NO_PROFILE = "A version whose drift is null has no record of its training rows; train it again."

Sums = dict[str, dict[str, float]]


def monitor(
    database: Database, registry: Registry, model: str, filters: MonthFilters
) -> Monitoring:
    after, chosen = filters.position(), decisions.c.model == model
    with database.snapshot() as connection:
        found = find_model(connection, model)
        if filters.version:
            check_version(found, filters.version)
            chosen &= decisions.c.version == filters.version
        counts, by_version = _count_decisions(connection, chosen)
        open_loans = _count_open_loans(connection, model, chosen)
        resolved = _sum_resolved(connection, model, chosen)
        comparison = compare_challenger(connection, model)
    months = sorted(month for month in counts if int(month.replace("-", "")) > after)
    page = months[: filters.limit]
    items = [
        Month(
            month=month,
            **_rates(counts[month]),
            **_money(resolved[month], open_loans.get(month, 0)),
            drift=[
                drift(database, registry, model, version, month, count)
                for version, count in sorted(by_version[month].items())
            ],
        )
        for month in page
    ]
    unprofiled = any(each.score is None for month in items for each in month.drift)
    return Monitoring(
        model=model,
        items=items,
        alerts=find_alerts(database, registry, model),
        challenger=comparison,
        next=page[-1].replace("-", "") if len(months) > len(page) else None,
        notes=NOTES + [NO_PROFILE] * unprofiled,
    )


def _month_of(moment: ColumnElement) -> ColumnElement:
    """Both databases write a time as ISO text in UTC."""
    return func.substr(cast(moment, Text), 1, len("2026-01")).label("month")


def _count_decisions(
    connection: Connection, chosen: ColumnElement[bool]
) -> tuple[dict[str, Counter[str]], dict[str, Counter[int]]]:
    """Each month's decisions by what became of them, and by version."""
    month, final = _month_of(decisions.c.created_at), FINAL_DECISION.label("final")
    rows = select(month, decisions.c.version, decisions.c.decision, final).where(chosen).subquery()
    counts, by_version = defaultdict[str, Counter](Counter), defaultdict[str, Counter](Counter)
    for row in connection.execute(select(rows, func.count().label("n")).group_by(*rows.c)):
        by_version[row.month][row.version] += row.n
        counts[row.month][row.decision] += row.n
        if row.final == "refer":
            counts[row.month]["open"] += row.n
        elif row.decision not in ("refer", row.final):
            counts[row.month]["overridden"] += row.n
    return counts, by_version


def _count_open_loans(
    connection: Connection, model: str, chosen: ColumnElement[bool]
) -> dict[str, int]:
    """An id that was approved several times is one loan, in the month of the last."""
    ended = exists().where(
        outcomes.c.model == model,
        outcomes.c.application_id == decisions.c.application_id,
        OUTCOME_COUNTS,
    )
    loans = select(_month_of(func.max(decisions.c.created_at)))
    loans = loans.where(chosen, FINAL_DECISION == "approve", ~ended)
    month = loans.group_by(decisions.c.application_id).subquery().c.month
    return dict(connection.execute(select(month, func.count()).group_by(month)).all())


def _sum_resolved(connection: Connection, model: str, chosen: ColumnElement[bool]) -> Sums:
    sums: Sums = defaultdict(lambda: defaultdict(float))
    for loan in connection.execute(resolved_loans(model).where(chosen)):
        month, profit = sums[f"{loan.created_at:%Y-%m}"], loan.realised_profit
        costs, risk = costs_before_adjust(loan.reply), loan.probability_bad
        at_outcome = costs[f"approve_{loan.outcome}"]
        month["resolved"] += 1
        month["expected_cost"] += (1 - risk) * costs["approve_good"] + risk * costs["approve_bad"]
        month["realised_cost"] += at_outcome if profit is None else -profit
        month["cost_at_outcomes"] += at_outcome
        month["expected_bad"] += risk
        month["bad"] += loan.outcome == "bad"
    return sums


def _rates(counts: Counter[str]) -> dict[str, Any]:
    total = counts["approve"] + counts["decline"] + counts["refer"]
    return {
        "decisions": total,
        "approval_rate": counts["approve"] / total,
        "decline_rate": counts["decline"] / total,
        "referral_rate": counts["refer"] / total,
        "open_referrals": counts["open"],
        "overridden": counts["overridden"],
    }


def _money(sums: dict[str, float], open_loans: int) -> dict[str, Any]:
    resolved = int(sums.get("resolved", 0))
    return {
        "approved_loans": resolved + open_loans,
        "resolved": resolved,
        "share_resolved": resolved / (resolved + open_loans) if resolved + open_loans else None,
        **{name: sums.get(name) for name in ("expected_cost", "realised_cost", "cost_at_outcomes")},
        "expected_bad_rate": sums["expected_bad"] / resolved if resolved else None,
        "bad_rate": sums["bad"] / resolved if resolved else None,
    }
