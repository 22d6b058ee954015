"""Revising a version, and back-testing two."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response

from service.console.forms import Form, given
from service.console.option_fields import OptionFields
from service.console.page_context import INPUT_ERRORS, PageContext, go_to
from service.console.page_route import page_context, page_router
from service.console.training_form import (
    filled_revision_form,
    read_revision,
    rule_labels,
    rule_rows,
    with_limits,
)
from service.core.callers import READ_DATA, READ_MODELS, Scope
from service.core.errors import NotFound
from service.core.fields import Text
from service.data.catalog import list_datasets
from service.models.upgrade import upgrade_backtest
from service.models.versions import find_model, get_version
from service.platform.db.paging import every
from service.platform.http.dependencies import NameInPath, VersionInPath, VersionInQuery, csv_reply
from service.platform.http.offload import (
    SUBMITTING,
)
from service.platform.jobs.queue import get_job
from service.platform.jobs.schemas import Job
from service.portfolio.backtests.job import swaps_csv
from service.portfolio.backtests.schemas import BacktestRequest, BacktestResult
from service.portfolio.backtests.submission import submit_backtest
from service.portfolio.backtests.withholding import as_seen_by
from service.training.changes import list_changes
from service.training.job import REVISION
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.submission import submit_revision
from service.training.schemas import TrainingOptions

router = page_router()
Modeller = Annotated[PageContext, page_context(Scope.TRAIN)]
LimitInQuery = Annotated[float | None, Query(gt=0, lt=1)]


@router.api_route("/console/models/{name}/versions/{version}/revise", methods=["GET", "POST"])
def revise(
    page: Modeller,
    name: NameInPath,
    version: VersionInPath,
    bad_rate: LimitInQuery = None,
    approval_rate: LimitInQuery = None,
    job: Text | None = None,
) -> Response:
    """The form may start with a limit from the table of cut-offs, or with an earlier `job`."""
    with page.database.read() as connection:
        record = get_version(connection, name, version)
        asked = _asked_of(get_job(connection, job), name, version) if job else RevisionRequest()
    options = TrainingOptions(**record.options).model_copy(update=asked.changes())
    feature_types = {feature["name"]: feature["type"] for feature in record.features}
    # A feature that the model does not see may have a label too.
    worded = {*(options.labels or ()), *(options.reason_codes or ())}
    shown: dict[str, Any] = {
        "record": record,
        "features": [*feature_types, *sorted(worded - feature_types.keys())],
        "datasets": _dataset_names(page),
        "option_fields": OptionFields(RevisionRequest, feature_types),
    }
    if not page.form:
        from_row = given({"bad_rate": bad_rate, "approval_rate": approval_rate})
        starting, left_out = with_limits(options, from_row)
        page.form = filled_revision_form(starting, asked)
        return _revision_page(page, from_row=from_row, left_out=left_out, **shown)
    try:
        request = read_revision(page.form, options)
        queued = page.offload(
            submit_revision, name, version, request, page.idempotency, limits=SUBMITTING
        )
    except INPUT_ERRORS as error:
        return _revision_page(page, error, **shown)
    return go_to(f"/console/jobs/{queued.job_id}")


def _asked_of(job: Job, name: str, version: int) -> RevisionRequest:
    fields = dict(job.options)
    if job.kind != REVISION.name or (job.model, fields.pop("version")) != (name, version):
        raise NotFound("This job is no revision of this version.")
    return RevisionRequest(**fields)


def _revision_page(page: PageContext, error: Exception | None = None, **shown: Any) -> Response:
    form = page.form
    return page.render(
        "revise", error, rule_rows=rule_rows(form), labels=rule_labels(form), **shown
    )


@router.api_route("/console/models/{name}/backtest", methods=["GET", "POST"])
def start_backtest(page: Modeller, name: NameInPath, second: VersionInQuery = None) -> Response:
    with page.database.read() as connection:
        model = find_model(connection, name)
    second = second or model.last_version
    shown = {
        "model": model,
        "first": _version_to_compare(second, model.active_version, model.last_version),
        "second": second,
        "datasets": _dataset_names(page),
    }
    if not page.form:
        return page.render("backtest_form", **shown)
    try:
        request = _read_backtest(page.form)
        job = page.offload(submit_backtest, name, request, page.idempotency, limits=SUBMITTING)
    except INPUT_ERRORS as error:
        return page.render("backtest_form", error, **shown)
    return go_to(f"/console/jobs/{job.job_id}")


def _version_to_compare(second: int, live: int | None, last: int) -> int:
    """The live version, unless that is the second. Then the one before it, or else the last."""
    if live and live != second:
        return live
    return second - 1 or last


def _read_backtest(form: Form) -> BacktestRequest:
    fields: dict[str, Any] = {
        name: form.text(name) for name in ("dataset", "since", "before", "amount")
    }
    fields["groups"] = form.lines("groups")
    versions = [int(form.number(name) or 0) for name in ("first", "second")]
    return BacktestRequest(**given(fields), versions=versions)


@router.get("/console/backtests/{job_id}")
def backtest(page: Annotated[PageContext, page_context(*READ_MODELS)], job_id: Text) -> Response:
    with page.database.read() as connection:
        job = as_seen_by(get_job(connection, job_id), page.caller)
        if not job.result:
            raise NotFound("This job is no finished back-test.")
        result = BacktestResult(**upgrade_backtest(job.result))
        first, second = result.versions
        changes = list_changes(connection, job.model, second.version, first.version)
    return page.render("backtest", job=job, result=result, changes=changes)


@router.get("/console/backtests/{job_id}/swaps")
def swaps(
    page: Annotated[PageContext, page_context(*READ_DATA, Scope.REVIEW)], job_id: Text
) -> Response:
    return csv_reply(swaps_csv(page.context, job_id, excel=True), "swaps")


def _dataset_names(page: PageContext) -> list[str]:
    with page.database.read() as connection:
        return [dataset.name for dataset in every(partial(list_datasets, connection))]
