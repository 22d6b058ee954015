"""Storing an upload whole or not at all, without holding a lock for long.

Rows are staged in short transactions under an import that no data set can see, and one small
commit publishes it. These operations therefore run their own transactions.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from sqlalchemy import Connection, delete, insert, select, update

from service.datasets.replacements import replaced_by, reply_to
from service.datasets.schemas import Stored
from service.datasets.snapshots import BATCH_ROWS, Snapshot, find_snapshot, ids_stored_since
from service.db import audit_chain
from service.db.engine import OUTAGE_ERRORS, Database, insert_if_new
from service.db.idempotency import IdempotencyKey, store_reply
from service.db.row_digests import digest_rows
from service.db.tables import applications, datasets, imports, now
from service.domain.application import MAX_ROWS
from service.domain.errors import Conflict, InvalidInput
from service.domain.progress import Progress, no_progress
from service.ingest.batches import Batch, typed_batch
from service.ingest.summary import RowCounts, Summary, counted
from service.ingest.uploads import Upload

ABANDONED_AFTER = timedelta(hours=1)
# A gap between transactions, in which a decision that waits for SQLite's lock can take it.
PAUSE_SECONDS = 0.01

Result = TypeVar("Result")
Finish = Callable[[Connection, Stored], Result]


def import_upload(
    database: Database,
    name: str,
    upload: Upload,
    caller: str,
    idempotency_key: IdempotencyKey | None = None,
    progress: Progress = no_progress,
) -> Stored:
    """Check and type the upload as a whole, then store it."""

    def finish(connection: Connection, reply: Stored) -> Stored:
        return store_reply(connection, idempotency_key, reply)

    batch = checked_batch(database, name, upload, progress)
    return store_batch(database, name, batch, caller, finish, progress)


def checked_batch(database: Database, name: str, upload: Upload, progress: Progress) -> Batch:
    with database.read() as connection:
        before = find_snapshot(connection, name)
    summary = before.summary if before else Summary()
    batch = typed_batch(upload, summary, progress)
    if (rows := summary.rows + len(batch.records)) > MAX_ROWS:
        with database.read() as connection:
            _check_size(rows - len(replaced_by(connection, before, batch.outcomes)))
    return batch


def store_batch(
    database: Database,
    name: str,
    batch: Batch,
    caller: str,
    finish: Finish[Result],
    progress: Progress = no_progress,
) -> Result:
    """Stage the rows, then publish them. `finish` runs in the transaction that publishes."""
    with database.write() as connection:
        new = insert(imports).values(status="staging", rows=len(batch.records), created_by=caller)
        import_id = connection.execute(new.returning(imports.c.id)).scalar_one()
    try:
        for low in range(0, len(batch.records), BATCH_ROWS):
            rows = [
                {**record, "import_id": import_id, "position": position}
                for position, record in enumerate(batch.records[low : low + BATCH_ROWS], low)
            ]
            time.sleep(PAUSE_SECONDS if low else 0)
            with database.write() as connection:
                _update_staged(connection, import_id)
                connection.execute(insert(applications), rows)
            progress("Storing rows", low + len(rows), len(batch.records))
        progress("Publishing", 0, None)
        return _publish(database, name, import_id, batch, caller, finish)
    except BaseException:
        # If the database is gone, a later clean-up finds the import abandoned.
        with suppress(*OUTAGE_ERRORS, Conflict), database.write() as connection:
            _update_staged(connection, import_id, status="discarded")
        raise


def delete_discarded_imports(database: Database) -> None:
    """Delete the rows of imports that failed, were abandoned or lost their data set."""
    with database.write() as connection:
        stale = (imports.c.status == "staging") & (imports.c.touched_at < now() - ABANDONED_AFTER)
        connection.execute(update(imports).where(stale).values(status="discarded"))
        discarded = select(imports.c.id, imports.c.rows).where(imports.c.status == "discarded")
        to_delete = connection.execute(discarded).all()
    for import_id, rows in to_delete:
        for low in range(0, rows, BATCH_ROWS):
            time.sleep(PAUSE_SECONDS if low else 0)
            part = applications.c.position.between(low, low + BATCH_ROWS - 1)
            with database.write() as connection:
                connection.execute(
                    delete(applications).where(applications.c.import_id == import_id, part)
                )
        with database.write() as connection:
            connection.execute(delete(imports).where(imports.c.id == import_id))


def _publish(
    database: Database, name: str, import_id: int, batch: Batch, caller: str, finish: Finish[Result]
) -> Result:
    """Make the staged rows visible.

    The new summary is worked out without a lock, and again if another import got in first.
    """
    ids = batch.outcomes.keys()
    replaced: dict[str, RowCounts] = {}
    before: Snapshot | None = None
    with database.read() as connection:
        staged = digest_rows(connection, "applications", import_id)
    while True:
        with database.read() as connection:
            seen, before = before, find_snapshot(connection, name)
            if seen and before and seen.dataset_id == before.dataset_id:
                unchecked: Iterable[str] = ids & ids_stored_since(connection, seen)
            else:
                unchecked, replaced = ids, {}
            if before:
                _check_types(before, batch)
            replaced |= replaced_by(connection, before, unchecked)
        summary = (before.summary if before else Summary()).after(
            batch.summary, counted(replaced.values())
        )
        _check_size(summary.rows)
        stored, sequence = reply_to(batch, replaced), before.sequence + 1 if before else 1
        with database.write() as connection:
            if dataset_id := _advance_head(connection, name, before, caller):
                _update_staged(
                    connection,
                    import_id,
                    status="published",
                    dataset_id=dataset_id,
                    sequence=sequence,
                    replaced=len(replaced),
                    summary=summary.to_stored(),
                )
                details = {"dataset": name, "snapshot": sequence, "rows": stored.stored}
                covers = [digest_rows(connection, "imports", import_id), staged]
                audit_chain.append_event(
                    connection, "dataset.imported", caller, **details, covers=covers
                )
                return finish(connection, stored)


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InvalidInput(
            f"A data set can have at most {MAX_ROWS:,} applications, and this would make {rows:,}."
        )


def _advance_head(
    connection: Connection, name: str, before: Snapshot | None, caller: str
) -> int | None:
    """The data set's id, or None if it is no longer as `before` saw it."""
    if before is None:
        return insert_if_new(connection, datasets, name=name, head=1, created_by=caller)
    unchanged = (datasets.c.id == before.dataset_id) & (datasets.c.head == before.sequence)
    advance = update(datasets).where(unchanged).values(head=before.sequence + 1)
    return connection.scalar(advance.returning(datasets.c.id))


def _check_types(before: Snapshot, batch: Batch) -> None:
    for name, kind in batch.summary.types.items():
        known = before.summary.types.get(name)
        if known and kind and known != kind:
            raise Conflict(f"Another import has just made {name!r} a {known}; send this one again.")
        units = {
            each.notations.get(name, {}).get("unit") for each in (before.summary, batch.summary)
        }
        if len(units) > 1 and all(units):
            raise Conflict(f"Another import has just given {name!r} another unit; check this one.")


def _update_staged(connection: Connection, import_id: int, **values: object) -> None:
    staged = (imports.c.id == import_id) & (imports.c.status == "staging")
    if not connection.execute(
        update(imports).where(staged).values(touched_at=now(), **values)
    ).rowcount:
        raise Conflict("This import stalled for too long and was discarded; send it again.")
