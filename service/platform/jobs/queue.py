"""The job queue. A job is a row, run under a lease that its worker keeps renewing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    case,
    func,
    insert,
    select,
    update,
)

from service.core.callers import BACKGROUND, Caller
from service.core.errors import Conflict, InvalidInput, NotFound, ServiceError
from service.core.fields import new_id
from service.core.notices import notice
from service.platform.audit.chain import append_event, lock_chain
from service.platform.context import Context
from service.platform.db.paging import Page, Paging, page_of
from service.platform.db.tables import job_files, jobs, now
from service.platform.jobs.schemas import Job

LEASE = timedelta(seconds=30)
MAX_TAKEOVERS = 3
MAX_QUEUED = 100
UNFINISHED = ("queued", "running")
SHORTEST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 0.2


class JobSubject(NamedTuple):
    """What a job works on. A data set cannot be deleted while a job uses it."""

    model: str
    dataset: str | None
    snapshot: int | None


@dataclass(frozen=True)
class ClaimedJob:
    """A job that a worker has taken. It is valid until the job is cancelled or taken over."""

    job_id: str
    attempt: int
    kind: str
    model: str
    dataset: str | None
    snapshot: int | None
    request: dict[str, Any]
    created_by: str


StoreResult = Callable[[Connection, ClaimedJob, Any], dict[str, Any]]


@dataclass(frozen=True)
class JobKind:
    # Stored with each job. The queue logs NAME.queued, NAME.cancelled and NAME.failed.
    name: str
    # "module:function". A child process calls function(database, claim, progress, settings).
    # It is given as text so that the API process never imports what the work needs.
    run: str
    # Stores what `run` returned, in the transaction that ends the job.
    # It logs NAME.succeeded, and returns any values to set in the job's row.
    store: StoreResult


def check_room(connection: Connection) -> None:
    queued = connection.scalar(select(func.count()).where(jobs.c.status == "queued")) or 0
    if queued >= MAX_QUEUED:
        raise InvalidInput(
            f"{MAX_QUEUED} jobs are queued, which is the most; wait for one, or cancel one."
        )


def enqueue(
    connection: Connection,
    kind: str,
    request: dict[str, Any],
    caller: Caller,
    subject: JobSubject,
) -> Job:
    lock_chain(connection)  # also keeps two requests from taking the last place
    check_room(connection)
    details = {"job_id": new_id(), **subject._asdict()}
    new = insert(jobs).values(
        **details, kind=kind, status="queued", request=request, created_by=caller.name
    )
    job = Job.model_validate(connection.execute(new.returning(jobs)).mappings().one())
    append_event(connection, f"{kind}.queued", caller, **details)
    return job


def get_job(connection: Connection, job_id: str) -> Job:
    if row := connection.execute(select(jobs).where(jobs.c.job_id == job_id)).mappings().first():
        return Job.model_validate(row)
    raise NotFound(notice("no_such_job", job_id))


def pauses() -> Iterator[float]:
    """The seconds between looks at a job. They start short, so a quick job's end is seen soon."""
    seconds = SHORTEST_PAUSE_SECONDS
    while True:
        yield seconds
        seconds = min(1.05 * seconds, LONGEST_PAUSE_SECONDS)


def list_jobs(connection: Connection, paging: Paging, latest: bool = False) -> Page[Job]:
    rows, cursor = page_of(connection, select(jobs), jobs.c.id, paging, latest)
    return Page(items=[Job.model_validate(row) for row in rows], next=cursor)


def cancel(context: Context, connection: Connection, job_id: str) -> Job:
    """End the job now. Its worker then finds that it has lost the lease, and stops the work."""
    unfinished = update(jobs).where(jobs.c.job_id == job_id, jobs.c.status.in_(UNFINISHED))
    end = unfinished.values(status="cancelled", ended_at=now())
    if kind := connection.scalar(end.returning(jobs.c.kind)):
        append_event(connection, f"{kind}.cancelled", context.caller, job_id=job_id)
    job = get_job(connection, job_id)
    if job.status != "cancelled":
        raise Conflict(f"The job has already {job.status}, so there is nothing to cancel.")
    return job


def next_waiting(connection: Connection, kinds: Iterable[str], only: str | None) -> str | None:
    """The id of the oldest job of these kinds that can be claimed. `only` names a single job."""
    return connection.scalar(_oldest_claimable(tuple(kinds), only), {"now": now()})


@lru_cache
def _oldest_claimable(kinds: tuple[str, ...], only: str | None) -> Select:
    """Built once, since an idle worker asks ten times a second."""
    waiting = select(jobs.c.job_id).where(_claimable(bindparam("now")), jobs.c.kind.in_(kinds))
    if only:
        waiting = waiting.where(jobs.c.job_id == only)
    return waiting.order_by(jobs.c.id).limit(1)


def claim_job(connection: Connection, job_id: str) -> ClaimedJob | None:
    """Take the job, unless another worker just has."""
    take = update(jobs).where(jobs.c.job_id == job_id, _claimable(now()))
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
    claim = ClaimedJob(
        job_id,
        row.attempts,
        row.kind,
        row.model,
        row.dataset,
        row.snapshot,
        row.request,
        row.created_by,
    )
    if row.takeovers > MAX_TAKEOVERS:
        error = ServiceError(f"{row.takeovers} workers died during this job; check their logs.")
        fail(connection, claim, error)
        return None
    return claim


def renew(connection: Connection, claim: ClaimedJob, progress: float) -> bool:
    """Extend the lease. False once the job was cancelled or taken over."""
    return _update_claimed(connection, claim, progress=progress, lease_ends_at=now() + LEASE)


def release(connection: Connection, claim: ClaimedJob) -> None:
    """Put the job back in the queue."""
    _update_claimed(connection, claim, status="queued", progress=0)


def fail(connection: Connection, claim: ClaimedJob, error: ServiceError) -> None:
    cause = {"error": error.detail, "notices": [notice.to_stored() for notice in error.notices]}
    if _update_claimed(connection, claim, status="failed", ended_at=now(), **cause):
        append_event(connection, f"{claim.kind}.failed", BACKGROUND, job_id=claim.job_id)


def succeed(connection: Connection, claim: ClaimedJob, store: StoreResult, result: object) -> None:
    """End the job and store its result together, but only if the claim is still valid."""
    if not _update_claimed(connection, claim, status="succeeded", progress=1, ended_at=now()):
        return
    if values := store(connection, claim, result):
        connection.execute(update(jobs).where(jobs.c.job_id == claim.job_id).values(values))


def store_file(connection: Connection, job_id: str, content: bytes) -> None:
    connection.execute(insert(job_files).values(job_id=job_id, content=content))


def read_file(connection: Connection, job_id: str) -> bytes | None:
    return connection.scalar(select(job_files.c.content).where(job_files.c.job_id == job_id))


def _claimable(moment: datetime | BindParameter) -> ColumnElement[bool]:
    lease_has_ended = (jobs.c.status == "running") & (jobs.c.lease_ends_at < moment)
    return (jobs.c.status == "queued") | lease_has_ended


def _update_claimed(connection: Connection, claim: ClaimedJob, **values: object) -> bool:
    """False, with nothing changed, if the claim is no longer valid."""
    is_claimed = (jobs.c.job_id == claim.job_id) & (jobs.c.attempts == claim.attempt)
    change = update(jobs).where(is_claimed, jobs.c.status == "running").values(values)
    return bool(connection.execute(change).rowcount)
