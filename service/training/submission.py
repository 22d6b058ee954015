"""Turning a training request into a queued job, or refusing it with nothing stored."""

from collections.abc import Iterable

from sqlalchemy import Connection

from service.access.keys import Caller, Scope
from service.datasets.catalog import lock_dataset
from service.datasets.imports import store_batch
from service.datasets.snapshots import Snapshot, get_snapshot, read_records
from service.db.engine import Database
from service.db.idempotency import IdempotencyKey, store_reply
from service.domain.application import Record
from service.domain.errors import Conflict, Forbidden
from service.domain.fields import new_id
from service.domain.values import FeatureType
from service.evaluation.splits import hold_out
from service.ingest.batches import typed_batch
from service.ingest.summary import Summary
from service.ingest.uploads import listed
from service.jobs.queue import check_room, enqueue
from service.jobs.schemas import Job
from service.training.checks import check_guarantee, check_trainable
from service.training.data import read_training_data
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
        return store_reply(
            connection, idempotency_key, enqueue(connection, snapshot, options, caller.name)
        )

    with database.read() as connection:
        check_room(connection)  # before the slow checks
    if request.applications:
        batch = typed_batch(listed(request.applications), Summary())
        _check(batch.records, batch.summary.types, options)
        return store_batch(
            database, name, batch, caller.name, lambda c, _: queue(c, get_snapshot(c, name))
        )
    with database.read() as connection:
        snapshot = get_snapshot(connection, name)
        records = (record for _, record in read_records(connection, snapshot))
        _check(records, snapshot.summary.types, options)
    with database.write() as connection:
        if lock_dataset(connection, name) != snapshot.dataset_id:
            raise Conflict(f"The data set {name!r} was replaced meanwhile; send the request again.")
        return queue(connection, snapshot)


def _check(
    records: Iterable[Record], types: dict[str, FeatureType | None], options: TrainingOptions
) -> None:
    data, _ = read_training_data(records, types, options)
    check_trainable(data)
    split = hold_out(data, options.seed)
    if options.policy.limits and options.policy.guaranteed:
        check_guarantee(data, split, options.policy.limits)
