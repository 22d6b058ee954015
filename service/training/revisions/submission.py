"""Turning a request for a revision into a queued job, or refusing it with nothing stored."""

from sqlalchemy import Connection, select

from service.core.errors import Conflict
from service.core.json_parsing import parse_json
from service.data.snapshots import Snapshot, get_snapshot, lock_snapshot
from service.models.approval import Approver
from service.platform.audit.chain import lock_chain
from service.platform.db.engine import Database
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.db.tables import jobs
from service.platform.jobs.queue import check_room, enqueue
from service.platform.jobs.schemas import Job
from service.training.checks import MIN_ROWS_PER_CLASS
from service.training.job import REVISION
from service.training.policy_checks import check_policy
from service.training.revisions.plan import Plan
from service.training.revisions.rows import later_loans, training_snapshot
from service.training.revisions.schemas import RevisionRequest
from service.training.submission import check_names_nobody, read_snapshot


def submit_body(
    name: str,
    number: int,
    approver: Approver,
    idempotency: IdempotencyHeader | None,
    database: Database,
    data: bytes,
) -> Job:
    request = parse_json(data, RevisionRequest)
    # A part that is left out differs from one that is null.
    key = idempotency and idempotency.key_for(request, repr([*request.changes()]).encode())
    return run_idempotently(
        database, key, Job, lambda: submit(database, name, number, request, approver, key)
    )


def submit(
    database: Database,
    name: str,
    number: int,
    request: RevisionRequest,
    approver: Approver,
    idempotency_key: IdempotencyKey | None = None,
) -> Job:
    approver.activate_when_made(request.activate)
    with database.read() as connection:
        check_room(connection)
        plan = Plan.of(connection, name, number, request)
        check_names_nobody(connection, plan.options)
        snapshot = training_snapshot(connection, plan)
        _check_enough_are_left(snapshot, number)
        data = read_snapshot(connection, snapshot, plan.options, False)
        check_policy(data, snapshot.summary, plan.options)
        if request.dataset:
            snapshot = get_snapshot(connection, request.dataset)
            later_loans(connection, plan, snapshot)
    stored = {"version": number, **request.model_dump(exclude_unset=True)}
    with database.write() as connection:
        lock_snapshot(connection, snapshot)
        if request.dataset:
            _check_is_only_guarantee(connection, name)
        job = enqueue(
            connection,
            REVISION.name,
            stored,
            approver.caller.name,
            model=name,
            dataset=snapshot.name,
            snapshot=snapshot.sequence,
        )
        return store_reply(connection, idempotency_key, job)


def _check_enough_are_left(snapshot: Snapshot, number: int) -> None:
    if min(snapshot.summary.outcomes.get(each, 0) for each in ("good", "bad")) < MIN_ROWS_PER_CLASS:
        raise Conflict(
            f"Nearly all the loans behind version {number} were erased, so a revision could not "
            "be measured. Train a new version."
        )


def _check_is_only_guarantee(connection: Connection, name: str) -> None:
    """Two that ran together would not know of each other, and could use the same rows."""
    lock_chain(connection)
    unfinished = select(jobs).filter_by(model=name, kind=REVISION.name, ended_at=None)
    for job in connection.execute(unfinished).all():
        if job.request.get("dataset"):
            raise Conflict(f"Job {job.job_id} is testing a guarantee for {name!r}; wait for it.")
