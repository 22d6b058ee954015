"""A data set as a file that can be imported again."""

from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from service.core.csv_writer import csv_chunks
from service.core.errors import Conflict
from service.data.reading.frames import features_of, from_stored
from service.data.reading.layout import (
    FEATURE_PREFIX,
    LEADING,
    LOOSE_COLUMNS,
    closing_fields,
    export_header,
)
from service.data.reading.table import loose_name
from service.data.snapshots import (
    BATCH_ROWS,
    Snapshot,
    get_snapshot,
    is_published,
    read_rows,
)
from service.platform.db.engine import Database


def applications_csv(database: Database, name: str, excel: bool) -> Iterator[str]:
    """The applications as they stood at the start, less any that are erased meanwhile."""
    with database.read() as connection:
        snapshot = get_snapshot(connection, name)
    titles = [_title(feature) for feature in snapshot.summary.types]
    closing = closing_fields(with_end_dates=snapshot.summary.with_outcome_at > 0)
    return csv_chunks(export_header(titles, closing), _pages(database, snapshot, closing), excel)


def _title(feature: str) -> str:
    """A feature that came in JSON may have the name of one of our own columns."""
    return FEATURE_PREFIX + feature if loose_name(feature) in LOOSE_COLUMNS else feature


def _pages(database: Database, snapshot: Snapshot, closing: list[str]) -> Iterator[pl.DataFrame]:
    """A slow reader holds no connection between pages."""
    start = 0
    while page := _page_from(database, snapshot, start):
        last_position, _ = page[-1]
        start = last_position + 1
        frame = from_stored([row for _, row in page], snapshot.summary.types)
        columns = features_of(frame).values()
        features = [column.alias(str(place)) for place, column in enumerate(columns)]
        yield _without_needless_decimals(frame.select(*LEADING, *features, *closing))


def _page_from(database: Database, snapshot: Snapshot, start: int) -> list[tuple[int, Sequence]]:
    with database.read() as connection:
        page = list(islice(read_rows(connection, snapshot, start), BATCH_ROWS))
        if not is_published(connection, snapshot):
            raise Conflict(f"The data set {snapshot.name!r} was deleted, or lost an import.")
    return page


def _without_needless_decimals(frame: pl.DataFrame) -> pl.DataFrame:
    numbers = frame.select(pl.col(pl.Float64))
    whole = [column.name for column in numbers if _holds_integers(column)]
    return frame.with_columns(pl.col(whole).cast(pl.Int64))


def _holds_integers(column: pl.Series) -> bool:
    return ((column % 1 == 0) & (column.abs() < 2**53)).all()
