"""Storing an upload whole or not at all, without holding a lock for long.

Rows are staged in short transactions under an import that no data set can see, and one small
commit publishes it. These operations therefore run their own transactions.
"""

import time
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select, update

from service.applications.batches import Batch, typed_batch
from service.applications.schemas import Stored
from service.applications.snapshots import (
    BATCH_ROWS,
    Snapshot,
    as_record,
    find_snapshot,
    ids_stored_since,
    revisions,
)
from service.applications.summary import Record, Summary, counted
from service.applications.uploads import Upload
from service.database import OUTAGES, Database, insert_if_new
from service.errors import Conflict
from service.tables import applications, datasets, imports, now

ABANDONED_AFTER = timedelta(hours=1)
# A gap between transactions, in which a decision that waits for SQLite's lock can take it.
PAUSE_SECONDS = 0.01


def import_upload(database: Database, name: str, upload: Upload, caller: str) -> Stored:
    with database.read() as connection:
        before = find_snapshot(connection, name)
    batch = typed_batch(upload, before.summary if before else Summary())
    return store_batch(database, name, batch, caller)


def store_batch(database: Database, name: str, batch: Batch, caller: str) -> Stored:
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
        replaced = _publish(database, name, import_id, batch, caller)
    except BaseException:
        # If the database is gone, a later sweep finds the import abandoned.
        with suppress(*OUTAGES, Conflict), database.write() as connection:
            _update_staged(connection, import_id, status="discarded")
        raise
    blank = (record["application_id"] for record in batch.records if record["outcome"] is None)
    lost = sum(key in replaced and replaced[key]["outcome"] is not None for key in blank)
    warnings = [f"{lost:,} applications were replaced by ones without an outcome."] if lost else []
    return Stored(
        stored=len(batch.records), replaced=len(replaced), warnings=batch.warnings + warnings
    )


def sweep(database: Database) -> None:
    """Delete the rows of imports that failed, were abandoned or lost their data set."""
    with database.write() as connection:
        stale = (imports.c.status == "staging") & (imports.c.touched_at < now() - ABANDONED_AFTER)
        connection.execute(update(imports).where(stale).values(status="discarded"))
        discarded = select(imports.c.id, imports.c.rows).where(imports.c.status == "discarded")
        doomed = connection.execute(discarded).all()
    for import_id, rows in doomed:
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
    database: Database, name: str, import_id: int, batch: Batch, caller: str
) -> dict[str, Record]:
    """Make the staged rows visible, and return the applications that they replace.

    The new summary is worked out without a lock, and again if another import got in first.
    """
    ids = {record["application_id"] for record in batch.records}
    replaced: dict[str, Record] = {}
    before: Snapshot | None = None
    while True:
        with database.read() as connection:
            seen, before = before, find_snapshot(connection, name)
            if seen and before and seen.dataset_id == before.dataset_id:
                unchecked = ids & ids_stored_since(connection, seen)
            else:
                unchecked, replaced = ids, {}
            if before:
                _check_types(before, batch)
                found = revisions(connection, before, list(unchecked))
                replaced |= {key: as_record(history[-1]) for key, history in found.items()}
        summary = (before.summary if before else Summary()).after(
            batch.summary, counted(replaced.values())
        )
        with database.write() as connection:
            if dataset_id := _advance_head(connection, name, before, caller):
                _update_staged(
                    connection,
                    import_id,
                    status="published",
                    dataset_id=dataset_id,
                    sequence=before.sequence + 1 if before else 1,
                    replaced=len(replaced),
                    summary=asdict(summary),
                )
                return replaced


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


def _update_staged(connection: Connection, import_id: int, **values: object) -> None:
    staged = (imports.c.id == import_id) & (imports.c.status == "staging")
    if not connection.execute(
        update(imports).where(staged).values(touched_at=now(), **values)
    ).rowcount:
        raise Conflict("This import stalled for too long and was discarded; send it again.")
