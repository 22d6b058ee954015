"""The report's route, the console's pages and the API's own page."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from service.console.page_route import HEADERS
from service.console.pages import (
    audit,
    data,
    decisions,
    home,
    jobs,
    manual_decision,
    models,
    monitoring,
    outcomes,
    policy,
    privacy,
    referrals,
    sign_in,
    table_editor,
    training,
)
from service.console.report import validation_report
from service.core.callers import READ_MODELS
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import NameInPath, VersionInPath
from service.platform.http.offload import (
    REPORTING,
    offload,
)

# `home` is last, since it answers for every page that does not exist.
SUBJECTS = (
    sign_in,
    data,
    training,
    jobs,
    models,
    table_editor,
    policy,
    monitoring,
    outcomes,
    manual_decision,
    decisions,
    referrals,
    privacy,
    audit,
    home,
)

router = APIRouter(tags=["models"])


@router.get(
    "/models/{name}/versions/{version}/report",
    response_class=HTMLResponse,
)
async def get_report(
    context: Annotated[Context, needs(*READ_MODELS)],
    name: NameInPath,
    version: VersionInPath,
    request: Request,
) -> Response:
    """The validation report, as one HTML file."""
    html = await offload(request, validation_report, context, name, version, limits=REPORTING)
    return HTMLResponse(html, headers=HEADERS)


def add_to(app: FastAPI) -> None:
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount("/static", StaticFiles(packages=[("service.console", "static")]))
    app.add_api_route("/docs", _api_page, include_in_schema=False)
    for subject in SUBJECTS:
        app.include_router(subject.router)


async def _api_page() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="cssvm API",
        swagger_js_url="static/swagger/swagger-ui-bundle.js",
        swagger_css_url="static/swagger/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},  # which would be another host's
    )
