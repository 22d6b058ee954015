"""A model's decisions and their outcomes, by the month of the decision."""

from service.models.registry import Registry
from service.models.versions import check_version, find_model
from service.platform.context import Context
from service.portfolio.monitoring.figures import Figures, current_figures
from service.portfolio.monitoring.schemas import Monitoring, Month, MonthFilters

NOTES = [
    "Declined applicants get no outcome, so error limits cannot be checked on live decisions.",
    "Costs and bad rates are of the same loans: those approved that have an outcome. Defaults "
    "tend to end sooner than repayments, so a month with few outcomes can look worse.",
]
NO_PROFILE = "A version whose drift is null is retired, or too old to know its training rows."


def monitor(context: Context, registry: Registry, model: str, filters: MonthFilters) -> Monitoring:
    after, version = filters.position(), filters.version
    with context.database.read() as connection:
        check_version(find_model(connection, model), version or 0)
    figures = current_figures(context.database, registry, model)
    months = sorted(
        month
        for month in figures.totals.sums
        if int(month.replace("-", "")) > after and figures.totals.of(month, version)["decisions"]
    )
    items = [_month(figures, month, version) for month in months[: filters.limit]]
    unprofiled = any(each.score is None for month in items for each in month.drift)
    return Monitoring(
        model=model,
        items=items,
        alerts=figures.alerts,
        fairness=figures.fairness,
        challenger=figures.challenger,
        next=items[-1].month.replace("-", "") if len(months) > len(items) else None,
        notes=NOTES + [NO_PROFILE] * unprofiled,
    )


def _month(figures: Figures, month: str, version: int | None) -> Month:
    sums = figures.totals.of(month, version)
    count, resolved, loans = (
        sums["decisions"],
        sums["resolved"],
        sums["resolved"] + sums["open_loans"],
    )
    costs = ("expected_cost", "realised_cost", "cost_at_outcomes")
    drifts = sorted(figures.drifts[month].items())
    return Month.model_validate(
        {
            "month": month,
            **{
                name: sums[name]
                for name in ("decisions", "open_referrals", "overridden", "resolved")
            },
            "approval_rate": sums["approve"] / count,
            "decline_rate": sums["decline"] / count,
            "referral_rate": sums["refer"] / count,
            "approved_loans": loans,
            "share_resolved": resolved / loans if loans else None,
            **{name: sums[name] if resolved else None for name in costs},
            "expected_bad_rate": sums["expected_bad"] / resolved if resolved else None,
            "bad_rate": sums["bad"] / resolved if resolved else None,
            "drift": [each for number, (_, each) in drifts if version in (None, number)],
        }
    )
