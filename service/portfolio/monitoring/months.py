"""Monitoring's reply: the decisions by their month, and the loans by their start."""

import numpy as np

from service.models.registry import Registry
from service.models.versions import check_version, find_model
from service.platform.context import Context
from service.platform.db.tables import now
from service.portfolio.monitoring.figures import ModelFigures, current_figures
from service.portfolio.monitoring.schemas import Monitoring, Month, MonthFilters
from service.portfolio.monitoring.vintages import (
    Timings,
    open_book,
    read_timings,
    vintage_curves,
    vintages,
)

NOTES = [
    "Declined applicants get no outcome, so error limits cannot be checked on live decisions.",
]
NO_CURVE = (
    "It is not known at which ages the loans of {versions} default. Their expected defaults are "
    "those of their whole lives, so the bad_rate alert is slow: it may take years. Train on loans "
    "with applied_at and outcome_at, or report outcome_at for the model's older loans."
)
NO_PROFILE = "A version whose drift is null is retired, or too old to know its training rows."


def monitor(context: Context, registry: Registry, model: str, filters: MonthFilters) -> Monitoring:
    after = filters.position()
    version = filters.version
    with context.database.read() as connection:
        check_version(find_model(connection, model), version or 0)
    figures = current_figures(context.database, registry, model)
    months = sorted(
        month
        for month in figures.totals.sums
        if int(month.replace("-", "")) > after and figures.totals.of(month, version)["decisions"]
    )
    items = [_month(figures, month, version) for month in months[: filters.limit]]
    cohorts = figures.totals.cohorts.on(np.datetime64(now().date()))
    with context.database.read() as connection:
        timings = read_timings(connection, model, cohorts)
    if version:
        cohorts = cohorts.take(cohorts.version == version)
        timings = {number: timing for number, timing in timings.items() if number == version}
    return Monitoring(
        model=model,
        items=items,
        vintages=vintages(cohorts, timings),
        vintage_curves=vintage_curves(cohorts, timings),
        book=open_book(cohorts, timings),
        alerts=figures.alerts,
        fairness=figures.fairness,
        challenger=figures.comparison,
        next=items[-1].month.replace("-", "") if len(months) > len(items) else None,
        notes=_notes(items, timings),
    )


def _notes(months: list[Month], timings: Timings) -> list[str]:
    notes = list(NOTES)
    if without_curve := [str(number) for number, timing in timings.items() if not timing.curve]:
        noun = "versions" if len(without_curve) > 1 else "version"
        notes.append(NO_CURVE.format(versions=f"{noun} {', '.join(without_curve)}"))
    if any(drift.score is None for month in months for drift in month.drift):
        notes.append(NO_PROFILE)
    return notes


def _month(figures: ModelFigures, month: str, version: int | None) -> Month:
    sums = figures.totals.of(month, version)
    count = sums["decisions"]
    resolved = sums["resolved"]
    loans = resolved + sums["open_loans"]
    drifts = sorted(figures.drifts[month].items())
    return Month.model_validate(
        {
            "month": month,
            "decisions": count,
            "approval_rate": sums["approve"] / count,
            "decline_rate": sums["decline"] / count,
            "referral_rate": sums["refer"] / count,
            "open_referrals": sums["open_referrals"],
            "overridden": sums["overridden"],
            "approved_loans": loans,
            "resolved": resolved,
            "share_resolved": resolved / loans if loans else None,
            "expected_cost": sums["expected_cost"] if resolved else None,
            "realised_cost": sums["realised_cost"] if resolved else None,
            "cost_at_outcomes": sums["cost_at_outcomes"] if resolved else None,
            "expected_bad_rate": sums["expected_bad"] / resolved if resolved else None,
            "bad_rate": sums["bad"] / resolved if resolved else None,
            "drift": [drift for number, (_, drift) in drifts if version in (None, number)],
        }
    )
