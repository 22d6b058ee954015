"""Recognising an upload without ids that its data set already holds.

It is compared with the stored rows, since a stored hash of the file would outlive an erasure, and
the imports of earlier releases have none. Neither the format nor the order of the rows matters.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl
from sqlalchemy import Connection, Row, select

from service.core.errors import Conflict
from service.core.notices import Notice, notice
from service.data.compact_features import FEATURE_NAMES
from service.data.reading.batches import Batch
from service.data.reading.frames import decoded, to_stored, without_missing
from service.data.reading.summary import Summary
from service.data.snapshots import ROWS_PER_FRAME, Snapshot, as_frames, first_rows, rows_of_import
from service.platform.db.tables import imports

# Of the same size, the latest first. So a feed of single rows does not get ever slower.
IMPORTS_COMPARED = 1000


def refuse_repeat(connection: Connection, before: Snapshot | None, batch: Batch) -> None:
    if repeat := find_repeat(connection, before, batch):
        raise Conflict(repeat)


def find_repeat(connection: Connection, before: Snapshot | None, batch: Batch) -> Notice | None:
    """Names an import with the batch's rows, if storing them again would double any."""
    if before is None or not batch.frame["application_id"].has_nulls():
        return None
    candidates = _imports_of_size(connection, before, len(batch.frame))
    comparison = _Comparison(batch, before.summary.after(batch.summary, Summary()))
    for imported in _starting_alike(connection, candidates, comparison):
        if comparison.holds_all(rows_of_import(connection, imported)):
            when = f"{imported.created_at:%Y-%m-%d %H:%M} UTC"
            return notice("repeated_upload", before.name, when=when)
    return None


def _imports_of_size(connection: Connection, snapshot: Snapshot, rows: int) -> Sequence[Row]:
    query = select(*imports.c["id", "rows", "created_at"], FEATURE_NAMES).where(
        imports.c.dataset_id == snapshot.dataset_id,
        imports.c.sequence <= snapshot.sequence,
        imports.c.rows == rows,
    )
    latest = query.order_by(imports.c.sequence.desc()).limit(IMPORTS_COMPARED)
    return connection.execute(latest).all()


class _Comparison:
    """Compares stored rows with a batch's, apart from their ids."""

    def __init__(self, batch: Batch, summary: Summary) -> None:
        """Both sides are read by `summary`, which is the data set's with the batch added."""
        self._batch = batch
        self._summary = summary

    def holds_each(self, rows: Iterable[Sequence]) -> list[bool]:
        return self._hashes_of_stored(rows).is_in(self._sent.implode()).to_list()

    def holds_all(self, rows: Iterable[Sequence]) -> bool:
        """A row that is stored twice must be in the batch twice."""
        stored = _numbered(self._hashes_of_stored(rows))
        return stored.join(_numbered(self._sent), on=stored.columns, how="anti").is_empty()

    @cached_property
    def _sent(self) -> pl.Series:
        parts = self._batch.frame.iter_slices(ROWS_PER_FRAME)
        return self._hashes(decoded(to_stored(part), self._summary.types) for part in parts)

    def _hashes_of_stored(self, rows: Iterable[Sequence]) -> pl.Series:
        return self._hashes(as_frames(rows, self._summary.types))

    def _hashes(self, frames: Iterable[pl.DataFrame]) -> pl.Series:
        hashes = pl.Series("hash", dtype=pl.UInt64)
        for frame in frames:
            contents = without_missing(frame, self._summary.rules).drop("application_id")
            hashes.append(contents.hash_rows())
        return hashes


def _numbered(hashes: pl.Series) -> pl.DataFrame:
    """Each hash, and how often it has occurred before."""
    return hashes.to_frame().with_columns(occurrence=pl.int_range(pl.len()).over("hash"))


def _starting_alike(
    connection: Connection, candidates: Sequence[Row], comparison: _Comparison
) -> list[Row]:
    """Those whose first row is in the batch, so that the others need not be read."""
    firsts = first_rows(connection, [imported.id for imported in candidates])
    if not firsts:
        return []
    is_alike = dict(zip(firsts, comparison.holds_each(firsts.values()), strict=True))
    return [imported for imported in candidates if is_alike.get(imported.id)]
