"""A model's versions: comparing them, activating one, and monitoring it."""

from functools import partial
from typing import Annotated

from fastapi import Response
from fastapi.responses import HTMLResponse

from service.access.keys import READ_MODELS, Scope
from service.console.report import validation_report
from service.console.visits import Visit, go_to, page_router, visitor
from service.models import versions
from service.models.schemas import ActivationRequest
from service.monitoring.months import monitor
from service.monitoring.schemas import MonthFilters
from service.paging import MAX_PAGE_SIZE, every
from service.web import NameInPath, VersionInPath, VersionInQuery

router = page_router()
Reader = Annotated[Visit, visitor(*READ_MODELS)]


@router.get("/console/models/{name}")
def model(visit: Reader, name: NameInPath) -> Response:
    with visit.database.snapshot() as connection:
        found = versions.get_model(connection, name)
        activations = list(every(partial(versions.list_activations, connection, name)))
    return visit.page("model", model=found, activations=activations)


@router.get("/console/models/{name}/versions/{version}")
def version(
    visit: Reader, name: NameInPath, version: VersionInPath, against: VersionInQuery = None
) -> Response:
    """Beside another: by default the live one."""
    with visit.database.snapshot() as connection:
        model = versions.find_model(connection, name)
        numbers = dict.fromkeys([version, against or model.active_version or version])
        records = [versions.get_version(connection, name, each).model_dump() for each in numbers]
    return visit.page("version", model=model, records=records)


@router.post("/console/models/{name}/versions/{version}/activate")
def activate(
    visit: Annotated[Visit, visitor(Scope.APPROVE)], name: NameInPath, version: VersionInPath
) -> Response:
    reason = ActivationRequest(reason=visit.form.text("reason") or None).reason
    with visit.database.write() as connection:
        versions.activate(connection, name, version, visit.name, reason)
    return go_to(f"/console/models/{name}")


@router.get("/console/models/{name}/versions/{version}/report")
def report(visit: Reader, name: NameInPath, version: VersionInPath) -> Response:
    return HTMLResponse(validation_report(visit.database, name, version))


@router.get("/console/models/{name}/monitoring")
def monitoring(visit: Reader, name: NameInPath) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    found = monitor(visit.database, visit.registry, name, MonthFilters(limit=MAX_PAGE_SIZE))
    return visit.page("monitoring", monitoring=found, plot=plots.monthly_costs(found.items))
