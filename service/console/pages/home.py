"""The first page."""

from functools import partial
from typing import Annotated

from fastapi import Response

from service.access.keys import READ_DATA, READ_DECISIONS, READ_MODELS
from service.applications.datasets import list_datasets
from service.console.visits import Visit, go_to, page_router, visitor
from service.decisions.log import waiting_referrals
from service.errors import NotFound
from service.models.versions import list_models
from service.paging import Paging, every
from service.training.jobs import list_jobs

router = page_router()


@router.get("/")
def overview(visit: Annotated[Visit, visitor()]) -> Response:
    models, datasets, jobs, referrals = None, None, None, None
    with visit.database.read() as connection:
        if visit.may(*READ_MODELS):
            models = list(every(partial(list_models, connection)))
        if visit.may(*READ_DATA):
            datasets = list_datasets(connection, Paging(limit=1)).items
            jobs = list_jobs(connection, Paging(limit=5), latest=True).items
        if visit.may(*READ_DECISIONS):
            referrals = waiting_referrals(connection, Paging())
    return visit.page(
        "overview", models=models, has_data=bool(datasets), jobs=jobs, referrals=referrals
    )


@router.get("/console/{rest:path}")
def no_such_page(visit: Annotated[Visit, visitor()], rest: str) -> Response:
    if not rest:
        return go_to("/")
    raise NotFound("There is no such page.")
