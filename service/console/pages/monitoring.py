"""Monitoring a model, and withdrawing an outcome."""

from functools import partial
from typing import Annotated

from fastapi import Response

from service.access.keys import READ_MODELS, Scope
from service.console.page_context import INPUT_ERRORS, PageContext, go_to, page_context, page_router
from service.db.paging import MAX_PAGE_SIZE
from service.http.dependencies import NameInPath
from service.monitoring.months import monitor
from service.monitoring.outcomes import withdraw_outcome
from service.monitoring.schemas import MonthFilters, Withdrawal

router = page_router()


@router.get("/console/models/{name}/monitoring")
def monitoring(
    page: Annotated[PageContext, page_context(*READ_MODELS)],
    name: NameInPath,
    withdrawn: bool = False,
) -> Response:
    return _page(page, name, None, withdrawn)


@router.post("/console/models/{name}/monitoring")
def withdraw(page: Annotated[PageContext, page_context(Scope.TRAIN)], name: NameInPath) -> Response:
    try:
        loan = Withdrawal(model=name, application_id=page.form.text("application_id"))
        with page.database.write() as connection:
            withdraw_outcome(connection, name, loan.application_id, page.caller_name)
    except INPUT_ERRORS as error:
        return _page(page, name, error, withdrawn=False)
    return go_to(f"/console/models/{name}/monitoring", withdrawn="true")


def _page(page: PageContext, name: str, error: Exception | None, withdrawn: bool) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    found = page.report_in_thread(
        partial(monitor, page.database, page.registry, name, MonthFilters(limit=MAX_PAGE_SIZE))
    )
    plot = plots.monthly_costs(found.items)
    return page.render("monitoring", error, monitoring=found, plot=plot, withdrawn=withdrawn)
