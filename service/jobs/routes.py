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

router = APIRouter(tags=["training"])
readers = [needs(*READ_DATA)]


@router.get("/jobs", dependencies=readers)
def list_jobs(database: Db, paging: PageQuery) -> Page[Job]:
    with database.read() as connection:
        return queue.list_jobs(connection, paging)


@router.get("/jobs/{job_id}", dependencies=readers)
def get_job(database: Db, job_id: Text) -> Job:
    with database.read() as connection:
        return queue.get_job(connection, job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(database: Db, caller: Annotated[Caller, needs(Scope.TRAIN)], job_id: Text) -> Job:
    """Stop a queued or running job. It leaves no version."""
    with database.write() as connection:
        return queue.cancel(connection, job_id, caller.name)
