"""The job routes."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter

from service.core.callers import READ_DATA, Caller, Scope
from service.core.fields import Text
from service.platform.db.paging import Page
from service.platform.http.auth import needs
from service.platform.http.dependencies import Db, PageQuery
from service.platform.jobs import queue
from service.platform.jobs.schemas import Job

Reader = Annotated[Caller, needs(*READ_DATA)]
Trainer = Annotated[Caller, needs(Scope.TRAIN)]


def create_router(as_seen_by: Callable[[Job, Caller], Job]) -> APIRouter:
    """`as_seen_by` takes out of a job what its reader may not see."""
    router = APIRouter(tags=["training"])

    @router.get("/jobs")
    def list_jobs(database: Db, caller: Reader, paging: PageQuery) -> Page[Job]:
        with database.read() as connection:
            page = queue.list_jobs(connection, paging)
        return Page(items=[as_seen_by(job, caller) for job in page.items], next=page.next)

    @router.get("/jobs/{job_id}")
    def get_job(database: Db, caller: Reader, job_id: Text) -> Job:
        with database.read() as connection:
            return as_seen_by(queue.get_job(connection, job_id), caller)

    @router.post("/jobs/{job_id}/cancel")
    def cancel_job(database: Db, caller: Trainer, job_id: Text) -> Job:
        """Stop a queued or running job. It leaves no version."""
        with database.write() as connection:
            return queue.cancel(connection, job_id, caller.name)

    return router
