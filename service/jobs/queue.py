"""The job queue. A job is a row, run under a lease that its worker keeps renewing."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, insert, select, update

from service.datasets.snapshots import Snapshot
from service.db.audit_chain import SERVICE, append_event, lock_chain
from service.db.paging import Page, Paging, page_of
from service.db.tables import jobs, now
from service.domain.errors import Conflict, InvalidInput, NotFound
from service.domain.fields import new_id
from service.jobs.schemas import Job
from service.models.versions import NewVersion, activate, add_version
from service.training.schemas import TrainingOptions

LEASE = timedelta(seconds=30)
MAX_TAKEOVERS = 3
MAX_QUEUED = 100
UNFINISHED = ("queued", "running")


@dataclass(frozen=True)
class Claim:
    job_id: str
    attempt: int
    dataset: str
    snapshot: int
    request: dict[str, Any]
    created_by: str


def check_room(connection: Connection) -> None:
    queued = connection.scalar(select(func.count()).where(jobs.c.status == "queued")) or 0
    if queued >= MAX_QUEUED:
        raise InvalidInput(
            f"{MAX_QUEUED} jobs are queued, which is the most; wait for one, or cancel one."
        )


def enqueue(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions, caller: str
) -> Job:
    lock_chain(connection)  # also keeps two requests from taking the last place
    check_room(connection)
    new = insert(jobs).values(
        job_id=new_id(),
        status="queued",
        model=options.model,
        dataset=snapshot.name,
        snapshot=snapshot.sequence,
        # A worker that is older than an option can still take jobs that leave it out.
        request=options.model_dump(exclude_none=True),
        created_by=caller,
    )
    job = Job.model_validate(connection.execute(new.returning(jobs)).mappings().one())
    details = job.model_dump(include={"job_id", "model", "dataset"})
    append_event(connection, "training.queued", caller, **details, snapshot=snapshot.sequence)
    return job


def get_job(connection: Connection, job_id: str) -> Job:
    if row := connection.execute(select(jobs).where(jobs.c.job_id == job_id)).mappings().first():
        return Job.model_validate(row)
    raise NotFound(f"There is no job {job_id!r}; see GET /jobs.")


def list_jobs(connection: Connection, paging: Paging, latest: bool = False) -> Page[Job]:
    rows, cursor = page_of(connection, select(jobs), jobs.c.id, paging, latest)
    return Page(items=[Job.model_validate(row) for row in rows], next=cursor)


def cancel(connection: Connection, job_id: str, caller: str) -> Job:
    """End the job now. Its worker finds the lease gone, and stops the fit."""
    unfinished = update(jobs).where(jobs.c.job_id == job_id, jobs.c.status.in_(UNFINISHED))
    if connection.execute(unfinished.values(status="cancelled", ended_at=now())).rowcount:
        append_event(connection, "training.cancelled", caller, job_id=job_id)
    job = get_job(connection, job_id)
    if job.status != "cancelled":
        raise Conflict(f"The job has already {job.status}, so there is nothing to cancel.")
    return job


def next_waiting(connection: Connection, only: str | None = None) -> str | None:
    waiting = select(jobs.c.job_id).where(_claimable()).order_by(jobs.c.id).limit(1)
    return connection.scalar(waiting.where(jobs.c.job_id == only) if only else waiting)


def claim(connection: Connection, job_id: str) -> Claim | None:
    """Take the job, unless another worker just has."""
    take = update(jobs).where(jobs.c.job_id == job_id, _claimable())
    take = take.values(
        status="running",
        progress=0,
        attempts=jobs.c.attempts + 1,
        takeovers=jobs.c.takeovers + case((jobs.c.status == "running", 1), else_=0),
        lease_ends_at=now() + LEASE,
    )
    row = connection.execute(take.returning(jobs)).first()
    if row is None:
        return None
    held = Claim(job_id, row.attempts, row.dataset, row.snapshot, row.request, row.created_by)
    if row.takeovers > MAX_TAKEOVERS:
        fail(connection, held, f"{row.takeovers} workers died during this job; check their logs.")
        return None
    return held


def renew(connection: Connection, held: Claim, progress: float) -> bool:
    """False once the job was cancelled or taken over."""
    return _update_held(connection, held, progress=progress, lease_ends_at=now() + LEASE)


def release(connection: Connection, held: Claim) -> None:
    _update_held(connection, held, status="queued", progress=0)


def fail(connection: Connection, held: Claim, error: str) -> None:
    if _update_held(connection, held, status="failed", error=error, ended_at=now()):
        append_event(connection, "training.failed", SERVICE, job_id=held.job_id)


def succeed(connection: Connection, held: Claim, new: NewVersion) -> None:
    """Store the version together with the job's end, if the lease is still held."""
    if not _update_held(connection, held, status="succeeded", progress=1, ended_at=now()):
        return
    options = TrainingOptions(**held.request)
    number = add_version(connection, options.model, new, held.job_id, held.created_by)
    connection.execute(update(jobs).where(jobs.c.job_id == held.job_id).values(version=number))
    by_default = options.activate is None and number == 1 and new.record["convergence"]["converged"]
    if options.activate or by_default:
        reason = "The model's first version" if by_default else "Requested with the training"
        activate(connection, options.model, number, held.created_by, reason)


def _claimable() -> ColumnElement[bool]:
    return (jobs.c.status == "queued") | (
        (jobs.c.status == "running") & (jobs.c.lease_ends_at < now())
    )


def _update_held(connection: Connection, held: Claim, **values: object) -> bool:
    mine = (jobs.c.job_id == held.job_id) & (jobs.c.attempts == held.attempt)
    return bool(
        connection.execute(
            update(jobs).where(mine, jobs.c.status == "running").values(values)
        ).rowcount
    )
