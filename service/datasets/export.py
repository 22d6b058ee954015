"""A data set as the rows of a file that can be imported again."""

from collections.abc import Iterable, Iterator
from itertools import islice

from service.datasets.snapshots import BATCH_ROWS, Snapshot, get_snapshot, read_records
from service.db.engine import Database
from service.domain.application import Record
from service.domain.errors import Conflict
from service.ingest.layout import CLOSING, LEADING, LOOSE_COLUMNS, export_header
from service.ingest.names import loose_name


def application_rows(database: Database, name: str) -> Iterator[Iterable[object]]:
    """The header, then the applications as they stood at the start."""
    with database.read() as connection:
        snapshot = get_snapshot(connection, name)
    features = list(snapshot.summary.types)
    # JSON can name a feature as we name a column.
    titles = [f"feature.{each}" if loose_name(each) in LOOSE_COLUMNS else each for each in features]
    yield export_header(titles)
    for record in _records(database, snapshot):
        own, values = record | (record["costs"] or {}), map(record["features"].get, features)
        texts = (str(value).lower() if isinstance(value, bool) else value for value in values)
        yield [*map(own.get, LEADING), *texts, *map(own.get, CLOSING)]


def _records(database: Database, snapshot: Snapshot) -> Iterator[Record]:
    """A slow reader holds no connection between pages."""
    start, left = 0, snapshot.summary.rows
    while left:
        with database.read() as connection:
            page = list(islice(read_records(connection, snapshot, start), BATCH_ROWS))
        if not page:
            raise Conflict(f"The data set {snapshot.name!r} was deleted during the export.")
        start, left = page[-1][0] + 1, left - len(page)
        yield from (record for _, record in page)
