"""A model's versions: comparing them, activating one, and monitoring it."""

from functools import partial
from typing import Annotated

from fastapi import Response
from fastapi.responses import HTMLResponse

from service.access.keys import READ_MODELS, Scope
from service.console.page_context import PageContext, go_to, page_context, page_router
from service.console.report import validation_report
from service.db.paging import MAX_PAGE_SIZE, every
from service.http.dependencies import NameInPath, VersionInPath, VersionInQuery
from service.models import versions
from service.models.schemas import ActivationRequest
from service.monitoring.months import monitor
from service.monitoring.schemas import MonthFilters

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_MODELS)]


@router.get("/console/models/{name}")
def model(page: Reader, name: NameInPath) -> Response:
    with page.database.snapshot() as connection:
        found = versions.get_model(connection, name)
        activations = list(every(partial(versions.list_activations, connection, name)))
    return page.render("model", model=found, activations=activations)


@router.get("/console/models/{name}/versions/{version}")
def version(
    page: Reader, name: NameInPath, version: VersionInPath, against: VersionInQuery = None
) -> Response:
    """Beside another: by default the live one."""
    with page.database.snapshot() as connection:
        model = versions.find_model(connection, name)
        numbers = dict.fromkeys([version, against or model.active_version or version])
        records = [versions.get_version(connection, name, each).model_dump() for each in numbers]
    return page.render("version", model=model, records=records)


@router.post("/console/models/{name}/versions/{version}/activate")
def activate(
    page: Annotated[PageContext, page_context(Scope.APPROVE)],
    name: NameInPath,
    version: VersionInPath,
) -> Response:
    reason = ActivationRequest(reason=page.form.text("reason") or None).reason
    with page.database.write() as connection:
        versions.activate(connection, name, version, page.caller_name, reason)
    return go_to(f"/console/models/{name}")


@router.get("/console/models/{name}/versions/{version}/report")
def report(page: Reader, name: NameInPath, version: VersionInPath) -> Response:
    return HTMLResponse(validation_report(page.database, name, version))


@router.get("/console/models/{name}/monitoring")
def monitoring(page: Reader, name: NameInPath) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    found = monitor(page.database, page.registry, name, MonthFilters(limit=MAX_PAGE_SIZE))
    return page.render("monitoring", monitoring=found, plot=plots.monthly_costs(found.items))
