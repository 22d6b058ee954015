"""Monitoring a model, comparing its challengers, and withdrawing an outcome."""

from collections import Counter
from typing import Annotated

from fastapi import Response
from sqlalchemy import Connection

from service.console.page_context import INPUT_ERRORS, Done, PageContext
from service.console.page_route import page_context, page_router
from service.core.callers import READ_MODELS, Scope
from service.platform.db.paging import MAX_PAGE_SIZE
from service.platform.http.dependencies import ChallengeInPath, NameInPath
from service.platform.http.offload import (
    REPORTING,
)
from service.portfolio.monitoring.challenger import read_comparison
from service.portfolio.monitoring.months import monitor
from service.portfolio.monitoring.schemas import MonthFilters
from service.portfolio.outcomes import withdraw_outcome
from service.portfolio.schemas import Withdrawal

router = page_router()


@router.get("/console/models/{name}/monitoring")
def monitoring(
    page: Annotated[PageContext, page_context(*READ_MODELS)], name: NameInPath
) -> Response:
    return _page(page, name)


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


def _page(page: PageContext, name: str, error: Exception | None = None) -> Response:
    from service.console import monthly_plots  # only here, since Matplotlib is slow to load

    all_months = MonthFilters(limit=MAX_PAGE_SIZE)
    found = page.offload(monitor, page.registry, name, all_months, limits=REPORTING)
    recent = found.items[-monthly_plots.MONTHS :]
    drifts = {month.month: monthly_plots.main_drift(month) for month in recent}
    largest = Counter[str]()
    for drift in drifts.values():
        largest |= Counter(drift.features or {})
    return page.render(
        "monitoring",
        error,
        monitoring=found,
        plots=monthly_plots.plots(recent, found.alerts) if recent else None,
        drifts=drifts,
        drifted=[feature for feature, _ in largest.most_common()],
    )
