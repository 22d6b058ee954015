"""Monitoring a model, comparing its challengers, and withdrawing an outcome."""

from collections import Counter
from typing import Annotated

from fastapi import Response
from sqlalchemy import Connection

from service.console.page_context import INPUT_ERRORS, Done, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import READ_MODELS, Scope
from service.models.versions import check_version, find_model
from service.platform.db.paging import MAX_PAGE_SIZE
from service.platform.http.dependencies import ChallengeInPath, NameInPath, VersionInQuery
from service.platform.http.offload import (
    REPORTING,
)
from service.portfolio.monitoring.challenger import read_comparison
from service.portfolio.monitoring.months import monitor
from service.portfolio.monitoring.schemas import Drift, Monitoring, MonthFilters
from service.portfolio.outcomes import withdraw_outcome
from service.portfolio.schemas import Withdrawal

router = page_router()


@router.get("/console/models/{name}/monitoring")
def monitoring(
    page: Annotated[PageContext, page_context(*READ_MODELS)],
    name: NameInPath,
    version: VersionInQuery = None,
) -> Response:
    """`version` is the one whose drift is shown."""
    return _page(page, name, version=version)


@router.post("/console/models/{name}/monitoring")
def withdraw(page: Annotated[PageContext, page_context(Scope.TRAIN)], name: NameInPath) -> Response:
    def change(connection: Connection) -> Done:
        loan = Withdrawal(model=name, application_id=page.form.text("application_id"))
        withdraw_outcome(page.context, connection, name, loan.application_id)
        return Done(message="The outcome was withdrawn, and the loan is open again.")

    try:
        page.write(change)
    except INPUT_ERRORS as error:
        return _page(page, name, error)
    return page.done(f"/console/models/{name}/monitoring")


@router.get("/console/models/{name}/challenges/{number}")
def challenge(
    page: Annotated[PageContext, page_context(*READ_MODELS)],
    name: NameInPath,
    number: ChallengeInPath,
) -> Response:
    comparison = page.offload(read_comparison, name, number, limits=REPORTING)
    return page.render("challenge", model=name, comparison=comparison)


def _page(
    page: PageContext, name: str, error: Exception | None = None, version: int | None = None
) -> Response:
    # Only here, since Matplotlib is slow to load.
    from service.console import monthly_plots, vintage_plots

    with page.database.read() as connection:
        model = find_model(connection, name)
    check_version(model, version or 0)
    all_months = MonthFilters(limit=MAX_PAGE_SIZE)
    found = page.offload(monitor, page.registry, name, all_months, limits=REPORTING)
    deciding = {drift.version for month in found.items for drift in month.drift}
    live = model.active_version
    shown = version or live or max(deciding, default=0)
    drifts = dict(_drifts_of(found, shown)[-monthly_plots.MONTHS :])
    # An alert of drift compares with the live version's training, and says nothing of another's.
    marked = [alert for alert in found.alerts if alert.kind != "drift" or shown == live]
    largest = Counter[str]()
    for drift in drifts.values():
        largest |= Counter(drift.features or {})
    return page.render(
        "monitoring",
        error,
        monitoring=found,
        plots=monthly_plots.plots(found.items, drifts, marked),
        vintage_plot=vintage_plots.vintage_plot(found.vintage_curves),
        live=live,
        drift_version=shown,
        drift_versions=sorted(filter(None, {*deciding, live, shown})),
        drifts=drifts,
        drifted=[feature for feature, _ in largest.most_common()],
    )


def _drifts_of(found: Monitoring, version: int) -> list[tuple[str, Drift]]:
    """For each month in which the version decided."""
    return [
        (month.month, drift)
        for month in found.items
        for drift in month.drift
        if drift.version == version
    ]
