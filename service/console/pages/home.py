"""The first page."""

from functools import partial
from typing import Annotated

from fastapi import Response

from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.core.callers import READ_DATA, READ_DECISIONS, READ_MODELS
from service.core.errors import NotFound
from service.data.catalog import list_datasets
from service.decisions.referrals import count_waiting
from service.models.versions import list_models
from service.platform.db.paging import Paging, every
from service.platform.jobs.queue import list_jobs
from service.portfolio.monitoring.figures import stored_alerts

router = page_router()


@router.get("/")
def overview(page: Annotated[PageContext, page_context()]) -> Response:
    models, datasets, jobs, referrals, alerts = None, None, None, 0, {}
    with page.database.read() as connection:
        if page.may(*READ_MODELS):
            models = list(every(partial(list_models, connection)))
            alerts = stored_alerts(connection)
        if page.may(*READ_DATA):
            datasets = list_datasets(connection, Paging(limit=1)).items
            jobs = list_jobs(connection, Paging(limit=5), latest=True).items
        if page.may(*READ_DECISIONS):
            referrals = count_waiting(connection)
    shown = {"models": models, "jobs": jobs, "referrals": referrals, "alerts": alerts}
    return page.render("overview", has_data=bool(datasets), **shown)


@router.get("/console/{rest:path}")
def no_such_page(page: Annotated[PageContext, page_context()], rest: str) -> Response:
    if not rest:
        return go_to("/")
    raise NotFound("There is no such page.")
