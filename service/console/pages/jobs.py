"""The jobs: listing them, following one and cancelling it."""

from typing import Annotated

from fastapi import Response

from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.core.callers import READ_DATA, Scope
from service.core.fields import Text
from service.models.versions import get_version
from service.platform.db.paging import Paging
from service.platform.jobs import queue
from service.portfolio.backtests.withholding import as_seen_by

router = page_router()
Reader = Annotated[PageContext, page_context(*READ_DATA)]


@router.get("/console/jobs")
def jobs(page: Reader, cursor: str | None = None) -> Response:
    with page.database.read() as connection:
        found = queue.list_jobs(connection, Paging(limit=50, cursor=cursor), latest=True)
    return page.render("jobs", found=found)


@router.get("/console/jobs/{job_id}")
def job(page: Reader, job_id: Text, compare: bool = False) -> Response:
    """With `compare`, a finished edit of a table leads on to its two versions."""
    with page.database.read() as connection:
        found = as_seen_by(queue.get_job(connection, job_id), page.caller)
        version = get_version(connection, found.model, found.version) if found.version else None
    if found.result:
        return go_to(f"/console/backtests/{found.job_id}")
    edit_of = found.options.get("edit_of")
    if compare and edit_of and found.version:
        return go_to(f"/console/models/{found.model}/versions/{found.version}", against=edit_of)
    is_running = found.status in queue.UNFINISHED
    return page.render("job", job=found, version=version, is_running=is_running)


@router.post("/console/jobs/{job_id}/cancel")
def cancel(page: Annotated[PageContext, page_context(Scope.TRAIN)], job_id: Text) -> Response:
    """Cancelling twice changes nothing."""
    with page.database.write() as connection:
        cancelled = queue.cancel(page.context, connection, job_id)
    return go_to(f"/console/jobs/{cancelled.job_id}")
