"""A model's versions: comparing them, activating one, and monitoring it."""

import json
from functools import partial
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import HTMLResponse

from service.access.keys import READ_MODELS, Scope
from service.console.page_context import PageContext, go_to, page_context, page_router
from service.console.report import validation_report
from service.db.paging import MAX_PAGE_SIZE, every
from service.http.dependencies import NameInPath, VersionInPath, VersionInQuery, download
from service.models import versions
from service.models.schemas import ActivationRequest
from service.monitoring.months import monitor
from service.monitoring.schemas import MonthFilters
from service.scorecards.export import MEDIA_TYPES, ExportFormat, export_scorecard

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


@router.get("/console/models/{name}/versions/{version}/scorecard")
def scorecard(
    page: Reader,
    name: NameInPath,
    version: VersionInPath,
    form: Annotated[ExportFormat | None, Query(alias="format")] = None,
) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    text = export_scorecard(page.database, page.registry, name, version, form or "json")
    if form:
        return download(text, MEDIA_TYPES[form], f"{name}-{version}.{form}")
    with page.database.read() as connection:
        record = versions.get_version(connection, name, version).model_dump()
    return page.render("scorecard", record=record, plots=plots.term_plots(json.loads(text)))


@router.get("/console/models/{name}/monitoring")
def monitoring(page: Reader, name: NameInPath) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    found = monitor(page.database, page.registry, name, MonthFilters(limit=MAX_PAGE_SIZE))
    return page.render("monitoring", monitoring=found, plot=plots.monthly_costs(found.items))
