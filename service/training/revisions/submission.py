"""Turning a request for a revision into a queued job, or refusing it with nothing stored."""

from functools import partial

from sqlalchemy import Connection, select

from service.core.errors import Conflict, InvalidInput
from service.core.notices import notice
from service.data.snapshots import Snapshot, get_snapshot, lock_snapshot, snapshot_frame
from service.models.approval import activate_when_made, check_maker_is_named
from service.models.registry import Registry
from service.platform.audit.chain import lock_chain
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.db.tables import jobs
from service.platform.jobs.queue import JobSubject, check_room, enqueue
from service.platform.jobs.schemas import Job
from service.training.book_reading import read_book_again
from service.training.checks import MIN_ROWS_PER_CLASS, check_names_nobody
from service.training.job import REVISION
from service.training.policy_checks import check_policy
from service.training.revisions.plan import Plan
from service.training.revisions.recalibration.cohort import read_cohort
from service.training.revisions.recalibration.sources import ids_that_set_the_level
from service.training.revisions.rows import later_loans, training_snapshot
from service.training.revisions.schemas import RevisionRequest


def submit_revision(
    context: Context,
    name: str,
    number: int,
    request: RevisionRequest,
    idempotency: IdempotencyHeader | None = None,
) -> Job:
    # A part that is left out differs from one that is null.
    parts_given = repr([*request.changes()]).encode()
    key = idempotency and idempotency.key_for(request, parts_given)
    submit = partial(_submit, context, name, number, request, key)
    return run_idempotently(context.database, key, Job, submit)


def _submit(
    context: Context, name: str, number: int, request: RevisionRequest, key: IdempotencyKey | None
) -> Job:
    database = context.database
    stored = {"version": number, **request.model_dump(exclude_unset=True)}
    # Left out, it would let a revision without blockers go live as the model's first version.
    if activate_when_made(context, stored.get("activate")) is False:
        stored["activate"] = False
    with database.read() as connection:
        check_maker_is_named(context, connection)
        check_room(connection)
        plan = Plan.of(connection, name, number, request)
        if plan.is_copy:
            raise InvalidInput(notice("nothing_to_revise.same", version=number))
        check_names_nobody(connection, plan.options)
        snapshot = training_snapshot(connection, plan)
        _check_enough_are_left(snapshot, number)
        frame = snapshot_frame(connection, snapshot, plan.options.needs_features)
        reading = read_book_again(frame, snapshot.summary, plan.options, plan.root.loan_ages)
        check_policy(reading.book.loans, snapshot.summary, plan.options)
        if request.recalibrate and not request.recalibrate.bad_rate:
            snapshot = _check_can_set_level(database, connection, plan) or snapshot
        if request.dataset:
            snapshot = get_snapshot(connection, request.dataset)
            later_loans(connection, plan, snapshot, ids_that_set_the_level(connection, plan))
    with database.write() as connection:
        lock_snapshot(connection, snapshot)
        if request.dataset:
            _check_is_only_guarantee(connection, name)
        subject = JobSubject(name, snapshot.name, snapshot.sequence)
        job = enqueue(connection, REVISION.name, stored, context.caller, subject)
        return store_reply(connection, key, job)


def _check_can_set_level(database: Database, connection: Connection, plan: Plan) -> Snapshot | None:
    """Return the data set that will, if it is not the model's own loans."""
    dataset = plan.recalibration_dataset
    later = get_snapshot(connection, *dataset) if dataset else None
    version = Registry(database).load(plan.parent.model, plan.parent.version)
    read_cohort(connection, plan, version, later)
    return later


def _check_enough_are_left(snapshot: Snapshot, number: int) -> None:
    counts = snapshot.summary.outcomes
    if min(counts.get("good", 0), counts.get("bad", 0)) < MIN_ROWS_PER_CLASS:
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
