"""A model's versions: comparing them, activating one, and monitoring it."""

import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import HTMLResponse
from sqlalchemy import Connection

from service.console.forms import Form, given
from service.console.page_context import INPUT_ERRORS, Done, PageContext
from service.console.page_route import page_context, page_router
from service.console.report import validation_report
from service.core.callers import READ_MODELS, Scope
from service.core.errors import Conflict
from service.core.notices import as_warnings
from service.models import approval, versions
from service.models.blockers import blocked_versions, unaccepted_blockers
from service.models.challenges import challenge_history, current_challenge
from service.models.exports.export import (
    DATABASES,
    MEDIA_TYPES,
    ExportFormat,
    SqlDialect,
    export_scorecard,
)
from service.models.schemas import ActivationRequest, ChallengeRequest
from service.models.upgrade import with_rounded_ranges
from service.platform.db.paging import every
from service.platform.http.dependencies import NameInPath, VersionInPath, VersionInQuery, download
from service.platform.http.offload import (
    REPORTING,
)
from service.portfolio.backtests.job import latest_backtests
from service.portfolio.backtests.withholding import as_seen_by
from service.training.changes import list_changes, numbered_record
from service.training.version_settings import chosen_settings

BACKTESTS_SHOWN = 10

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_MODELS)]
MayApprove = Annotated[PageContext, page_context(Scope.APPROVE)]


@router.get("/console/models/{name}")
def model(page: Reader, name: NameInPath) -> Response:
    return _model_page(page, name)


def _model_page(page: PageContext, name: str, error: Exception | None = None) -> Response:
    with page.database.snapshot() as connection:
        found = versions.get_model(connection, name, evidence=False)
        activations = list(every(partial(versions.list_activations, connection, name)))
        challenges = challenge_history(connection, name)
        backtests = latest_backtests(connection, name, BACKTESTS_SHOWN)
        blocked = blocked_versions(connection, name)
    return page.render(
        "model",
        error,
        model=found,
        activations=activations,
        challenges=challenges,
        backtests=[as_seen_by(job, page.caller) for job in backtests],
        blocked=blocked,
    )


@router.get("/console/models/{name}/versions/{version}")
def version(
    page: Reader, name: NameInPath, version: VersionInPath, against: VersionInQuery = None
) -> Response:
    """Beside another: by default the live one."""
    return _version_page(page, name, version, against)


def _version_page(
    page: PageContext,
    name: str,
    version: int,
    against: int | None,
    error: Exception | None = None,
) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    with page.database.snapshot() as connection:
        model = versions.find_model(connection, name)
        numbers = dict.fromkeys([version, against or model.active_version or version])
        found = [versions.get_version(connection, name, number) for number in numbers]
        blockers = unaccepted_blockers(connection, model, version)
        own_work = None
        if page.settings.governed:
            own_work = approval.own_work_refusal(connection, page.context.caller, name, version)
        running = current_challenge(connection, name)
        settings = chosen_settings(numbered_record(connection, name, version))
        others = {against, model.active_version} - {None, version}
        changes = {other: list_changes(connection, name, version, other) for other in others}
    beside = changes.get(found[-1].version)
    # The changes from the live version stand beside the form that would bring them about.
    from_live = None if found[0].retired else changes.pop(model.active_version, None)
    return page.render(
        "version",
        error,
        model=model,
        records=[with_rounded_ranges(version.model_dump()) for version in found],
        settings=settings,
        compared=changes.get(found[-1].version),
        beside=beside,
        from_live=from_live,
        blockers=blockers,
        own_work=own_work,
        running=running,
        cutoffs_plot=plots.cutoffs(found[0].evidence or {}, found[0].metrics),
        warnings=[notice for notice in found[0].notices if notice not in blockers],
    )


@router.post("/console/models/{name}/versions/{version}/activate")
def activate(page: MayApprove, name: NameInPath, version: VersionInPath) -> Response:
    def change(connection: Connection) -> Done:
        request = ActivationRequest(**_approval(page.form, "reason"))
        live = versions.find_model(connection, name, lock=True).active_version
        if live == version or page.form.text("live", str(live)) != str(live):
            raise Conflict(f"Somebody made version {live} live meanwhile, so nothing was changed.")
        activation = approval.activate(page.context, connection, name, version, request)
        return Done(message=f"Version {version} went live.", **as_warnings(activation.notices))

    return _approve(page, name, version, change)


@router.post("/console/models/{name}/versions/{version}/challenge")
def challenge(page: MayApprove, name: NameInPath, version: VersionInPath) -> Response:
    def change(connection: Connection) -> Done:
        share = given({"share": page.form.share("share", 0.01, 100)})
        request = ChallengeRequest(
            version=version,
            if_running=_challenge_seen(page.form),
            **share,
            **_approval(page.form, "why"),
        )
        made = approval.set_challenger(page.context, connection, name, request)
        return Done(
            message=f"Version {version} is now the challenger.", **as_warnings(made.notices)
        )

    return _approve(page, name, version, change)


def _approve(
    page: PageContext, name: str, version: int, change: Callable[[Connection], Done]
) -> Response:
    try:
        page.write(change)
    except INPUT_ERRORS as error:
        return _version_page(page, name, version, None, error)
    return page.done(f"/console/models/{name}")


def _approval(form: Form, reason: str) -> dict[str, Any]:
    return {
        "reason": form.text(reason) or None,
        "accept_warnings": bool(form.text("accept_warnings")),
        "accept": form.all("accept"),
    }


def _challenge_seen(form: Form) -> int:
    """The number of the challenge that the form's page showed as running, or 0."""
    return int(form.number("if_running") or 0)


@router.post("/console/models/{name}/challenger/end")
def end_challenge(page: MayApprove, name: NameInPath) -> Response:
    def change(connection: Connection) -> Done:
        ended = approval.end_challenger(page.context, connection, name, _challenge_seen(page.form))
        return Done(message=f"Challenge {ended.number}, of version {ended.version}, was ended.")

    try:
        page.write(change)
    except INPUT_ERRORS as error:
        return _model_page(page, name, error)
    return page.done(f"/console/models/{name}")


@router.get("/console/models/{name}/versions/{version}/report")
def report(page: Reader, name: NameInPath, version: VersionInPath) -> Response:
    return HTMLResponse(page.offload(validation_report, name, version, limits=REPORTING))


@router.get("/console/models/{name}/versions/{version}/scorecard")
def scorecard(
    page: Reader,
    name: NameInPath,
    version: VersionInPath,
    form: Annotated[ExportFormat | None, Query(alias="format")] = None,
    dialect: SqlDialect | None = None,
) -> Response:
    from service.console import plots  # only here, since Matplotlib is slow to load

    text = export_scorecard(page.database, page.registry, name, version, form or "json", dialect)
    if form:
        return download(text, MEDIA_TYPES[form], f"{name}-{version}.{form}")
    with page.database.read() as connection:
        record = versions.get_version(connection, name, version).model_dump()
    term_plots = plots.term_plots(json.loads(text))
    return page.render("scorecard", record=record, plots=term_plots, databases=DATABASES)
