"""Taking an upload from its bytes to a data set, or to a preview."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from service.core.iteration import Progress, no_progress
from service.core.notices import as_warnings
from service.data.catalog import contents
from service.data.changes import change_warnings, check_fits, replaced_by, with_ids_as_stored
from service.data.imports import store_batch
from service.data.reading.batches import Batch, read_file, read_json
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.repeats import find_repeat, refuse_repeat
from service.data.schemas import Preview, Stored
from service.data.snapshots import find_snapshot
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)

# Reads an upload by the rules of the data set that the summary describes.
Read = Callable[[Summary], Batch]


@dataclass(frozen=True)
class UploadRequest:
    dataset: str
    options: UploadOptions
    is_json: bool = False
    idempotency: IdempotencyHeader | None = None


def process_upload(
    context: Context, request: UploadRequest, data: bytes, progress: Progress = no_progress
) -> Stored:
    """The import flow: read the bytes, then stage and publish the rows.

    A dry run stops before staging, and returns a `Preview`.
    """
    reader = read_json if request.is_json else partial(read_file, progress=progress)
    read = partial(reader, data, request.options)
    if request.options.dry_run:
        return _preview(context.database, request, read)
    key = request.idempotency and request.idempotency.key_for(request.options, data)
    allow_repeat = request.options.allow_repeat
    store = partial(
        import_batch, context, request.dataset, read, key, progress, allow_repeat=allow_repeat
    )
    return run_idempotently(context.database, key, Stored, store)


def import_batch(  # noqa: PLR0913
    context: Context,
    name: str,
    read: Read,
    key: IdempotencyKey | None = None,
    progress: Progress = no_progress,
    *,
    on_publishing: Callable[[Connection], None] = lambda _: None,
    allow_repeat: bool = False,
) -> Stored:
    """Read a batch by the data set's rules, and store it.

    `on_publishing` runs in the transaction that publishes the batch, and may still refuse it.
    """
    database = context.database

    def finish(connection: Connection, reply: Stored) -> Stored:
        on_publishing(connection)
        return store_reply(connection, key, reply)

    with database.read() as connection:
        before = find_snapshot(connection, name)
    batch = read(before.summary if before else Summary())
    with database.read() as connection:
        batch = with_ids_as_stored(connection, before, batch)
        if not allow_repeat:
            # Publishing checks again. This spares a large file the wait.
            refuse_repeat(connection, before, batch)
        batch.warnings += change_warnings(connection, before, batch)
    return store_batch(
        database, name, batch, context.caller, finish, progress, allow_repeat=allow_repeat
    )


def _preview(database: Database, request: UploadRequest, read: Read) -> Preview:
    with database.read() as connection:
        before = find_snapshot(connection, request.dataset)
    known = before.summary if before else Summary()
    batch = read(known)
    with database.read() as connection:
        batch = with_ids_as_stored(connection, before, batch)
        replaced = replaced_by(connection, before, batch.frame["application_id"].drop_nulls())
        warnings = batch.warnings + change_warnings(connection, before, batch, dry_run=True)
        repeat = None if request.options.allow_repeat else find_repeat(connection, before, batch)
    check_fits(known, batch.summary, replaced)
    if repeat:
        # The other says that the rows would be added.
        warnings = [repeat, *(found for found in warnings if found.code != "rows_without_id")]
    return Preview(
        stored=0,
        replaced=replaced.rows,
        **as_warnings(warnings),
        **contents(batch.summary),
        file=batch.form,
        columns=batch.readings,
    )
