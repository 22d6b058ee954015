"""The job routes."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter

from service.core.callers import READ_DATA, Caller, Scope
from service.core.fields import Text
from service.platform.context import Context
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.dependencies import PageQuery
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job

Reader = Annotated[Context, needs(*READ_DATA)]
Trainer = Annotated[Context, needs(Scope.TRAIN)]


def create_router(as_seen_by: Callable[[Job, Caller], Job]) -> APIRouter:
    """`as_seen_by` takes out of a job what its reader may not see."""
    router = APIRouter(tags=["training"])

    @router.get("/jobs")
    def list_jobs(context: Reader, paging: PageQuery) -> Page[Job]:
        with context.database.read() as connection:
            page = queue.list_jobs(connection, paging)
        return Page(items=[as_seen_by(job, context.caller) for job in page.items], next=page.next)

    @router.get("/jobs/{job_id}")
    def get_job(context: Reader, job_id: Text) -> Job:
        with context.database.read() as connection:
            return as_seen_by(queue.get_job(connection, job_id), context.caller)

    @router.post("/jobs/{job_id}/cancel")
    def cancel_job(context: Trainer, job_id: Text) -> Job:
        """Stop a queued or running job. It leaves no version."""
        with context.database.write() as connection:
            return queue.cancel(context, connection, job_id)

    return router
