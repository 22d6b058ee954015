"""The job routes."""

from typing import Annotated

from fastapi import APIRouter

from service.access.keys import READ_DATA, Caller, Scope
from service.db.paging import Page
from service.domain.fields import Text
from service.http.auth import needs
from service.http.dependencies import Db, PageQuery
from service.jobs import queue
from service.jobs.schemas import Job
from service.jobs.withholding import as_seen_by

router = APIRouter(tags=["training"])
Reader = Annotated[Caller, needs(*READ_DATA)]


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
def cancel_job(database: Db, caller: Annotated[Caller, needs(Scope.TRAIN)], job_id: Text) -> Job:
    """Stop a queued or running job. It leaves no version."""
    with database.write() as connection:
        return queue.cancel(connection, job_id, caller.name)
