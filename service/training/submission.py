"""Turning a training request into a queued job, or refusing it with nothing stored."""

from functools import partial

from sqlalchemy import Connection

from service.core.application import Application
from service.core.fields import new_id
from service.data.imports import store_batch
from service.data.reading.batches import Batch, read_applications
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.snapshots import (
    Snapshot,
    get_snapshot,
    lock_snapshot,
    snapshot_frame,
)
from service.models.approval import activate_when_made, check_maker_is_named
from service.platform.context import Context
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.jobs.queue import JobSubject, check_room, enqueue
from service.platform.jobs.schemas import Job
from service.training.book import Book
from service.training.book_reading import read_book
from service.training.checks import check_names_nobody, check_trainable
from service.training.inheritance import (
    check_inherited_features,
    earlier_bins,
    options_and_dataset,
    origin_of_job,
)
from service.training.job import TRAINING
from service.training.levels import Bins
from service.training.protection import with_protected_names
from service.training.schemas import TrainingOptions, TrainingRequest


def submit_training(
    context: Context,
    request: TrainingRequest,
    idempotency: IdempotencyHeader | None = None,
    copied_from: int | None = None,
) -> Job:
    """`copied_from` is the version whose options a form started with. It is recorded as `like`."""
    key = idempotency and idempotency.key_for(request, *_fields_given(request))
    return run_idempotently(
        context.database, key, Job, partial(_submit, context, request, key, copied_from)
    )


def _fields_given(request: TrainingRequest) -> list[bytes]:
    """With `like`, an option that is left out differs from one that is given its default."""
    if not request.like:
        return []
    names = [sorted(part.model_fields_set) for part in (request, request.svm, request.policy)]
    return [repr(names).encode()]


def _submit(
    context: Context, request: TrainingRequest, key: IdempotencyKey | None, copied_from: int | None
) -> Job:
    database = context.database
    with database.read() as connection:
        check_maker_is_named(context, connection)
        check_room(connection)  # before the slow checks
        options, dataset = options_and_dataset(connection, request)
        check_names_nobody(connection, options)
        earlier = earlier_bins(connection, request)
    options.activate = activate_when_made(context, options.activate)
    dataset = dataset or f"inline-{new_id()}"

    def queue_job(connection: Connection, snapshot: Snapshot) -> Job:
        # Without the nulls, a worker that is older than an option can take jobs that leave it out.
        stored_options = options.model_dump(exclude_none=True) | origin_of_job(connection, request)
        if copied_from:
            stored_options["like"] = copied_from
        subject = JobSubject(options.model, dataset, snapshot.sequence)
        job = enqueue(connection, TRAINING.name, stored_options, context.caller, subject)
        return store_reply(connection, key, job)

    def queue_job_on_publishing(connection: Connection, _: object) -> Job:
        return queue_job(connection, get_snapshot(connection, dataset))

    if request.applications:
        batch = _checked_batch(request.applications, options, earlier)
        return store_batch(database, dataset, batch, context.caller, queue_job_on_publishing)
    with database.read() as connection:
        snapshot = _checked_snapshot(connection, dataset, request, options, earlier)
    with database.write() as connection:
        lock_snapshot(connection, snapshot)
        return queue_job(connection, snapshot)


def _checked_batch(
    applications: list[Application], options: TrainingOptions, earlier: Bins
) -> Batch:
    """Read the applications that came with the request, and check that they can be trained on."""
    batch = read_applications(enumerate(applications, 1), UploadOptions(), Summary())
    options = with_protected_names(options, batch.summary.types)

    def read_data(with_features: bool) -> Book:
        return read_book(batch.frame, batch.summary, options).book

    check_trainable(read_data, options, batch.summary, earlier)
    return batch


def _checked_snapshot(
    connection: Connection,
    dataset: str,
    request: TrainingRequest,
    options: TrainingOptions,
    earlier: Bins,
) -> Snapshot:
    """Find the data set as it is now, and check that it can be trained on."""
    snapshot = get_snapshot(connection, dataset)
    check_inherited_features(request, options, snapshot.summary.types)
    options = with_protected_names(options, snapshot.summary.types)

    def read_data(with_features: bool) -> Book:
        frame = snapshot_frame(connection, snapshot, with_features or options.needs_features)
        return read_book(frame, snapshot.summary, options).book

    check_trainable(read_data, options, snapshot.summary, earlier)
    return snapshot
