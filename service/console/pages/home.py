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
from service.platform.webhooks.outbox import read_backlog
from service.portfolio.monitoring.figures import stored_alerts

router = page_router()


@router.get("/")
def overview(page: Annotated[PageContext, page_context()]) -> Response:
    # What the caller may not read stays as it is here.
    shown: dict[str, object] = {
        "models": None,
        "alerts": {},
        "backlog": None,
        "has_data": False,
        "jobs": None,
        "referrals": 0,
    }
    with page.database.read() as connection:
        if page.may(*READ_MODELS):
            shown["models"] = list(every(partial(list_models, connection)))
            shown["alerts"] = stored_alerts(connection)
            shown["backlog"] = read_backlog(connection)
        if page.may(*READ_DATA):
            shown["has_data"] = bool(list_datasets(connection, Paging(limit=1)).items)
            shown["jobs"] = list_jobs(connection, Paging(limit=5), latest=True).items
        if page.may(*READ_DECISIONS):
            shown["referrals"] = count_waiting(connection)
    return page.render("overview", **shown)


@router.get("/console/{rest:path}")
def no_such_page(page: Annotated[PageContext, page_context()], rest: str) -> Response:
    if not rest:
        return go_to("/")
    raise NotFound("There is no such page.")
