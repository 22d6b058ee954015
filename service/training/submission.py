"""Turning a training request into a queued job, or refusing it with nothing stored."""

from functools import partial

from sqlalchemy import Connection

from service.access.keys import Caller, Scope
from service.datasets.catalog import lock_dataset
from service.datasets.imports import store_batch
from service.datasets.snapshots import Snapshot, get_snapshot, read_records
from service.db.engine import Database
from service.db.idempotency import IdempotencyKey, store_reply
from service.domain.errors import Conflict, Forbidden
from service.domain.fields import new_id
from service.domain.training_data import TrainingData
from service.ingest.batches import Batch, typed_batch
from service.ingest.summary import Summary
from service.ingest.uploads import listed
from service.jobs.queue import check_room, enqueue
from service.jobs.schemas import Job
from service.training.checks import check_trainable
from service.training.data import read_training_data
from service.training.job import TRAINING
from service.training.schemas import TrainingOptions, TrainingRequest


def submit(
    database: Database,
    request: TrainingRequest,
    caller: Caller,
    idempotency_key: IdempotencyKey | None = None,
) -> Job:
    options = TrainingOptions(
        **{name: getattr(request, name) for name in TrainingOptions.model_fields}
    )
    if Scope.APPROVE not in caller.scopes:
        if options.activate:
            raise Forbidden("Activating needs a key with the scope approve; leave `activate` out.")
        options.activate = False
    name = request.dataset or f"inline-{new_id()}"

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

    with database.read() as connection:
        check_room(connection)  # before the slow checks
    if request.applications:
        batch = typed_batch(listed(request.applications), Summary())
        check_trainable(partial(_read_batch, batch, options), options)
        return store_batch(
            database, name, batch, caller.name, lambda c, _: queue(c, get_snapshot(c, name))
        )
    with database.read() as connection:
        snapshot = get_snapshot(connection, name)
        check_trainable(partial(_read_snapshot, connection, snapshot, options), options)
    with database.write() as connection:
        if lock_dataset(connection, name) != snapshot.dataset_id:
            raise Conflict(f"The data set {name!r} was replaced meanwhile; send the request again.")
        return queue(connection, snapshot)


def _read_batch(batch: Batch, options: TrainingOptions, with_features: bool) -> TrainingData:
    return read_training_data(batch.records, batch.summary.types, options, with_features)[0]


def _read_snapshot(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions, with_features: bool
) -> TrainingData:
    needs_features = with_features or options.cost_formula is not None
    records = (each for _, each in read_records(connection, snapshot, with_features=needs_features))
    return read_training_data(records, snapshot.summary.types, options, with_features)[0]
