"""Turning a training request into a queued job, or refusing it with nothing stored."""

from collections.abc import Iterable

from sqlalchemy import Connection

from service.access.keys import Caller, Scope
from service.applications.batches import typed_batch
from service.applications.datasets import lock_dataset
from service.applications.imports import store_batch
from service.applications.snapshots import Snapshot, get_snapshot, read_records
from service.applications.summary import Record, Summary
from service.applications.uploads import listed
from service.applications.values import FeatureType
from service.database import Database
from service.errors import Conflict, Forbidden
from service.fields import new_id
from service.idempotency import Once, keep_reply
from service.training.checks import check_trainable
from service.training.history import read_history
from service.training.jobs import check_room, enqueue
from service.training.schemas import Job, TrainingOptions, TrainingRequest
from service.training.splits import check_guarantee, hold_out


def submit(
    database: Database, request: TrainingRequest, caller: Caller, once: Once | None = None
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
        return keep_reply(connection, once, enqueue(connection, snapshot, options, caller.name))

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
    history, _ = read_history(records, types, options)
    check_trainable(history)
    split = hold_out(history, options.seed)
    if options.policy.limits and options.policy.guaranteed:
        check_guarantee(history, split, options.policy.limits)
