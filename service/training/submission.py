"""Turning a training request into a queued job, or refusing it with nothing stored."""

from functools import partial

from sqlalchemy import Connection

from service.core.callers import Caller
from service.core.errors import Fault, invalid
from service.core.fields import new_id
from service.core.json_parsing import parse_json
from service.core.mentions import is_unmistakable_id, phrases
from service.core.notices import notice
from service.core.training_data import TrainingData
from service.data.application_ids import erased_ids_among, held_ids_among
from service.data.imports import store_batch
from service.data.reading.batches import read_applications
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.snapshots import (
    Snapshot,
    as_frame,
    check_still_exists,
    get_snapshot,
    lock_snapshot,
    read_rows,
)
from service.models.approval import Approver
from service.platform.db.engine import Database
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.jobs.queue import check_room, enqueue
from service.platform.jobs.schemas import Job
from service.training.checks import check_trainable
from service.training.data import read_training_data
from service.training.inheritance import check_inherited_features, options_and_dataset
from service.training.job import TRAINING
from service.training.protection import with_protected_names
from service.training.schemas import TrainingOptions, TrainingRequest


def submit_body(
    caller: Caller,
    governed: bool,
    idempotency: IdempotencyHeader | None,
    database: Database,
    data: bytes,
) -> Job:
    request = parse_json(data, TrainingRequest)
    # With `like`, an option that is left out differs from one that is given its default.
    given = [sorted(each.model_fields_set) for each in (request, request.svm, request.policy)]
    key = idempotency and idempotency.key_for(request, *[repr(given).encode()] * bool(request.like))
    return run_idempotently(
        database, key, Job, lambda: submit(database, request, caller, key, governed)
    )


def submit(
    database: Database,
    request: TrainingRequest,
    caller: Caller,
    idempotency_key: IdempotencyKey | None = None,
    governed: bool = False,
) -> Job:
    with database.read() as connection:
        check_room(connection)  # before the slow checks
        options, dataset = options_and_dataset(connection, request)
        check_names_nobody(connection, options)
    options.activate = Approver(caller, governed).activate_when_made(options.activate)
    name = dataset or f"inline-{new_id()}"

    def queue(connection: Connection, snapshot: Snapshot) -> Job:
        # Without the nulls, a worker that is older than an option can take jobs that leave it out.
        stored = options.model_dump(exclude_none=True)
        job = enqueue(
            connection,
            TRAINING.name,
            stored,
            caller.name,
            model=options.model,
            dataset=name,
            snapshot=snapshot.sequence,
        )
        return store_reply(connection, idempotency_key, job)

    if request.applications:
        batch = read_applications(enumerate(request.applications, 1), UploadOptions(), Summary())
        followed = with_protected_names(options, batch.summary.types)
        check_trainable(
            lambda _: read_training_data(batch.frame, batch.summary.types, followed)[0],
            followed,
            batch.summary,
        )
        return store_batch(
            database, name, batch, caller.name, lambda c, _: queue(c, get_snapshot(c, name))
        )
    with database.read() as connection:
        snapshot = get_snapshot(connection, name)
        check_inherited_features(request, options, snapshot.summary.types)
        followed = with_protected_names(options, snapshot.summary.types)
        check_trainable(
            partial(read_snapshot, connection, snapshot, followed), followed, snapshot.summary
        )
    with database.write() as connection:
        lock_snapshot(connection, snapshot)
        return queue(connection, snapshot)


def check_names_nobody(connection: Connection, options: TrainingOptions) -> None:
    """No erasure could take an id out of a version."""
    for option, texts in options.free_texts().items():
        candidates = {
            phrase for text in set(texts) for phrase in phrases(text) if is_unmistakable_id(phrase)
        }
        if not candidates:
            continue
        named = held_ids_among(connection, candidates) | erased_ids_among(connection, candidates)
        if named:
            raise invalid(
                [Fault(None, option, notice("names_applicant", application_id=min(named)))]
            )


def read_snapshot(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions, with_features: bool
) -> TrainingData:
    needs_features = with_features or options.needs_features
    rows = read_rows(connection, snapshot, with_features=needs_features, with_erased=True)
    frame = as_frame((row for _, row in rows), snapshot.summary, needs_features)
    check_still_exists(connection, snapshot)
    return read_training_data(frame, snapshot.summary.types, options)[0]
