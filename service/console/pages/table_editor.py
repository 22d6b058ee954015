"""Editing a scorecard's table of points, which trains a new version."""

from typing import Annotated

from fastapi import Response

from service.console.page_context import INPUT_ERRORS, PageContext, go_to
from service.console.page_route import page_context, page_router
from service.console.special_value_form import tick_labels
from service.console.table_form import TableForm
from service.core.callers import Scope
from service.core.errors import Conflict
from service.data.snapshots import get_snapshot
from service.models.versions import get_version
from service.platform.http.bodies import body_limit
from service.platform.http.dependencies import NameInPath, VersionInPath
from service.platform.http.offload import SUBMITTING
from service.training.submission import submit_training

router = page_router()


@router.api_route(
    "/console/models/{name}/versions/{version}/scorecard/edit", methods=["GET", "POST"]
)
@body_limit(16)
def edit_table(
    page: Annotated[PageContext, page_context(Scope.TRAIN)],
    name: NameInPath,
    version: VersionInPath,
) -> Response:
    with page.database.read() as connection:
        record = get_version(connection, name, version)
        if "scorecard" not in (record.evidence or {}):
            raise Conflict(f"Version {version} of {name!r} is no scorecard, so it has no table.")
        editor = TableForm(record, get_snapshot(connection, record.data["dataset"]))
    if not page.form:
        page.form = editor.filled()
        return _editor_page(page, editor)
    try:
        request = editor.read(page.form)
        job = page.offload(submit_training, request, page.idempotency, limits=SUBMITTING)
    except INPUT_ERRORS as error:
        return _editor_page(page, editor, error)
    return go_to(f"/console/jobs/{job.job_id}", compare="true")


def _editor_page(page: PageContext, editor: TableForm, error: Exception | None = None) -> Response:
    labels = tick_labels(editor.codes)
    for feature in editor.features:
        labels |= feature.labels()
    return page.render(
        "table_editor",
        error,
        editor=editor,
        record=editor.version.model_dump(),
        labels=labels,
    )
