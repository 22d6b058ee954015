"""Storing an upload whole or not at all, without holding a lock for long.

Rows are staged in short transactions under an import that no data set can see, and one small
commit publishes it. These operations therefore run their own transactions.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl
from sqlalchemy import Connection, delete, insert, select, update

from service.core.callers import Caller
from service.core.errors import Conflict
from service.core.fields import new_id
from service.core.iteration import Progress, map_ahead, no_progress
from service.core.notices import as_warnings
from service.data.changes import check_fits, replaced_by
from service.data.erased_counts import COUNTED_THROUGH, last_erased_count
from service.data.reading.batches import Batch
from service.data.reading.frames import feature_names, to_compact
from service.data.reading.summary import Summary
from service.data.repeats import refuse_repeat
from service.data.schemas import Stored
from service.data.snapshots import (
    Snapshot,
    find_snapshot,
    ids_stored_since,
    lock_dataset,
    still_exists,
)
from service.platform.audit import chain as audit_chain
from service.platform.audit.row_digests import (
    ROWS_PER_PART,
    Cover,
    DigestList,
    Span,
    cover_rows,
    digest_values,
    store_digests,
)
from service.platform.audit.views import VIEWS, VIEWS_OF_IMPORT
from service.platform.db.bulk_insert import insert_frame
from service.platform.db.engine import OUTAGE_ERRORS, Database, insert_if_new
from service.platform.db.liveness import working_on
from service.platform.db.tables import applications, datasets, digest_lists, imports, now

ABANDONED_AFTER = timedelta(hours=1)
ROWS_PER_COMMIT = 10_000
ROWS_PER_DELETION = 5000
BYTES_PER_COMMIT = 4 * 2**20
# A gap between transactions, in which a decision that waits for SQLite's lock can take it.
PAUSE_SECONDS = 0.01

Result = TypeVar("Result")
Finish = Callable[[Connection, Stored], Result]


class _StagedImport(NamedTuple):
    """An import whose rows are written, but not yet visible."""

    id: int
    dataset: str
    batch: Batch
    caller: Caller
    # The digests of its rows, for the audit event.
    covers: list[Cover]
    allow_repeat: bool


class _Overlap(NamedTuple):
    """A snapshot, and the counts of its applications that an import replaces."""

    # None if the data set does not exist.
    snapshot: Snapshot | None
    replaced: Summary

    @property
    def known(self) -> Summary:
        return self.snapshot.summary if self.snapshot else Summary()


def store_batch(  # noqa: PLR0913
    database: Database,
    name: str,
    batch: Batch,
    caller: Caller,
    finish: Finish[Result],
    progress: Progress = no_progress,
    *,
    allow_repeat: bool = False,
) -> Result:
    """Stage the rows, then publish them. `finish` runs in the transaction that publishes."""
    with database.write() as connection:
        new = insert(imports).values(
            status="staging",
            rows=len(batch.frame),
            feature_names=feature_names(batch.frame),
            created_by=caller.name,
        )
        import_id = connection.execute(new.returning(imports.c.id)).scalar_one()
    try:
        with working_on(database, import_id):
            covers = _stage(database, import_id, batch.frame, progress)
            progress("Publishing", 0, None)
            staged = _StagedImport(import_id, name, batch, caller, covers, allow_repeat)
            return _publish(database, staged, finish)
    except BaseException:
        # If the database is gone, a later clean-up finds the import abandoned.
        with suppress(*OUTAGE_ERRORS, Conflict), database.write() as connection:
            _update_staged(connection, import_id, status="discarded")
        raise


def delete_discarded_imports(database: Database) -> None:
    """Delete the rows of imports that failed, were abandoned or were removed."""
    with database.write() as connection:
        stale = (imports.c.status == "staging") & (imports.c.touched_at < now() - ABANDONED_AFTER)
        connection.execute(update(imports).where(stale).values(status="discarded"))
        discarded = select(imports.c.id, imports.c.rows).where(imports.c.status == "discarded")
        to_delete = connection.execute(discarded).all()
    for import_id, rows in to_delete:
        _delete_import(database, import_id, rows)


def _delete_import(database: Database, import_id: int, rows: int) -> None:
    its_rows = delete(applications).where(applications.c.import_id == import_id)
    for low in range(0, rows, ROWS_PER_DELETION):
        if low:
            time.sleep(PAUSE_SECONDS)
        part = applications.c.position.between(low, low + ROWS_PER_DELETION - 1)
        with database.write() as connection:
            connection.execute(its_rows.where(part))
    its_digests = digest_lists.c.view_name.in_(VIEWS_OF_IMPORT)
    with database.write() as connection:
        connection.execute(delete(digest_lists).where(its_digests).filter_by(first_id=import_id))
        connection.execute(delete(imports).where(imports.c.id == import_id))


def _stage(
    database: Database, import_id: int, frame: pl.DataFrame, progress: Progress
) -> list[Cover]:
    """Write the rows and their digests, in transactions of limited size. Returns their covers."""
    covers = []
    hashed = []
    written = 0
    paused_until = 0.0
    for rows in map_ahead(partial(_encoded, import_id, frame), list(_transaction_ranges(frame))):
        # Hashing fills the pause. It holds the GIL, so beside an insert it would prolong the lock.
        span = Span("applications", import_id, import_id, part=written // ROWS_PER_PART)
        hashed.append(digest_values(span, _as_tuples(rows)))
        written += len(rows)
        if database.is_sqlite:
            time.sleep(max(0, paused_until - time.monotonic()))
        with database.write() as connection:
            _update_staged(connection, import_id)
            insert_frame(connection, applications, _without_empty_columns(rows))
            if written % ROWS_PER_PART == 0 or written == len(frame):
                covers.append(store_digests(connection, DigestList.joined(hashed)))
                hashed.clear()
        paused_until = time.monotonic() + PAUSE_SECONDS
        progress("Storing rows", written, len(frame))
    return covers


def _transaction_ranges(frame: pl.DataFrame) -> Iterator[range]:
    """Each transaction's positions. They all lie in one part of the digests."""
    rows_that_fit = int(BYTES_PER_COMMIT * len(frame) / frame.estimated_size())
    size = min(ROWS_PER_COMMIT, max(1, rows_that_fit))
    for start in range(0, len(frame), ROWS_PER_PART):
        end = min(start + ROWS_PER_PART, len(frame))
        for low in range(start, end, size):
            yield range(low, min(low + size, end))


def _encoded(import_id: int, frame: pl.DataFrame, positions: range) -> pl.DataFrame:
    """Rows of `applications`, in the columns that are hashed and just as they will be read back."""
    rows = to_compact(frame.slice(positions.start, len(positions)))
    ids = rows["application_id"]
    without_id = ids.is_null().arg_true()
    if len(without_id):
        ids = ids.scatter(without_id, [new_id() for _ in without_id])
    return (
        rows.with_row_index("position", positions.start)
        # SQLite gives -0.0 back as 0.0.
        .with_columns(ids, pl.col("realised_profit").replace(-0.0, 0.0), import_id=import_id)
        .select(VIEWS["applications"].hashed)
    )


def _as_tuples(rows: pl.DataFrame) -> Iterator[tuple]:
    """It takes half the time of Polars' `iter_rows`."""
    return zip(*(column.to_list() for column in rows), strict=True)


def _without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """SQLite's driver takes several times as long to bind a null as a value."""
    return rows.select(column for column in rows if column.count())


def _publish(database: Database, staged: _StagedImport, finish: Finish[Result]) -> Result:
    """Make the staged rows visible.

    The new summary is worked out without a lock, and again if another import got in first.
    """
    overlap = _Overlap(None, Summary())
    while True:
        with database.read() as connection:
            overlap = _current_overlap(connection, staged, overlap)
            check_fits(overlap.known, staged.batch.summary, overlap.replaced)
            if not staged.allow_repeat:
                refuse_repeat(connection, overlap.snapshot, staged.batch)
        with database.write() as connection:
            dataset_id = _advance_head(connection, staged.dataset, overlap.snapshot, staged.caller)
            if dataset_id:
                reply = _mark_published(connection, staged, dataset_id, overlap)
                return finish(connection, reply)


def _current_overlap(connection: Connection, staged: _StagedImport, earlier: _Overlap) -> _Overlap:
    """What the import replaces in the data set as it is now. `earlier` is from the last try."""
    current = find_snapshot(connection, staged.dataset)
    ids = staged.batch.frame["application_id"].drop_nulls()
    seen = earlier.snapshot
    if not seen or not still_exists(connection, seen):
        return _Overlap(current, replaced_by(connection, current, ids))
    # Looking up only what changed lets a large import catch up with many small ones.
    changed = ids.filter(ids.is_in(ids_stored_since(connection, seen)))
    replaced = earlier.replaced.after(
        added=replaced_by(connection, current, changed),
        removed=replaced_by(connection, seen, changed),
    )
    return _Overlap(current, replaced)


def _mark_published(
    connection: Connection, staged: _StagedImport, dataset_id: int, overlap: _Overlap
) -> Stored:
    """Store the data set's new summary with the import, and add the audit event."""
    batch = staged.batch
    sequence = overlap.snapshot.sequence + 1 if overlap.snapshot else 1
    summary = overlap.known.after(batch.summary, overlap.replaced).to_stored()
    summary[COUNTED_THROUGH] = last_erased_count(connection)
    _update_staged(
        connection,
        staged.id,
        status="published",
        dataset_id=dataset_id,
        sequence=sequence,
        replaced=overlap.replaced.rows,
        summary=summary,
    )
    details = {"dataset": staged.dataset, "snapshot": sequence, "rows": len(batch.frame)}
    covers = [cover_rows(connection, view, staged.id) for view in ("imports", "feature_names")]
    covers += staged.covers
    audit_chain.append_event(
        connection, "dataset.imported", staged.caller, **details, covers=covers
    )
    warnings = as_warnings(batch.warnings)
    return Stored(stored=len(batch.frame), replaced=overlap.replaced.rows, **warnings)


def _advance_head(
    connection: Connection, name: str, before: Snapshot | None, caller: Caller
) -> int | None:
    """Compare and swap the data set's head. Returns its id, or None if `before` is out of date."""
    if before is None:
        return insert_if_new(connection, datasets, name=name, head=1, created_by=caller.name)
    lock_dataset(connection, name)
    if not still_exists(connection, before):
        return None
    unchanged = (datasets.c.id == before.dataset_id) & (datasets.c.head == before.sequence)
    advance = update(datasets).where(unchanged).values(head=before.sequence + 1)
    return connection.scalar(advance.returning(datasets.c.id))


def _update_staged(connection: Connection, import_id: int, **values: object) -> None:
    """Set the values, and mark the import as alive. Raises if it is no longer staging."""
    staged = (imports.c.id == import_id) & (imports.c.status == "staging")
    statement = update(imports).where(staged).values(touched_at=now(), **values)
    if not connection.execute(statement).rowcount:
        raise Conflict("This import stalled for too long and was discarded; send it again.")
