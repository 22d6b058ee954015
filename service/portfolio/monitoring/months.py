"""A model's decisions and their outcomes, by the month of the decision."""

from service.models.registry import Registry
from service.models.versions import check_version, find_model
from service.platform.context import Context
from service.portfolio.monitoring.figures import ModelFigures, current_figures
from service.portfolio.monitoring.schemas import Monitoring, Month, MonthFilters

NOTES = [
    "Declined applicants get no outcome, so error limits cannot be checked on live decisions.",
    "Costs and bad rates are of the same loans: those approved that have an outcome. Defaults "
    "tend to end sooner than repayments, so a month with few outcomes can look worse.",
]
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
    lacks_profile = any(drift.score is None for month in items for drift in month.drift)
    return Monitoring(
        model=model,
        items=items,
        alerts=figures.alerts,
        fairness=figures.fairness,
        challenger=figures.comparison,
        next=items[-1].month.replace("-", "") if len(months) > len(items) else None,
        notes=[*NOTES, NO_PROFILE] if lacks_profile else NOTES,
    )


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
