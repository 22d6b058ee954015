"""Reading a data set as it stood after one of its imports."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import repeat
from typing import NamedTuple

import polars as pl
from sqlalchemy import ColumnElement, Connection, Row, Text, cast, literal, select

from service.core.errors import Conflict, NotFound
from service.core.iteration import chunks
from service.core.values import FeatureType
from service.data.compact_features import FEATURE_NAMES, FEATURES, ITS_FEATURE_NAMES, with_names
from service.data.erased_counts import erased_from
from service.data.reading.frames import STORED, from_stored, without_missing
from service.data.reading.summary import Summary
from service.platform.db.tables import ERASED, applications, datasets, imports

BATCH_ROWS = 1000
ROWS_PER_FRAME = 10_000
IS_ERASED = applications.c.application_id.startswith(ERASED) & (
    cast(applications.c.features, Text) == "{}"
)


@dataclass(frozen=True)
class Snapshot:
    dataset_id: int
    name: str
    sequence: int
    # After a withdrawal, another import takes the same sequence number. None takes the same id.
    import_id: int
    summary: Summary
    created_at: datetime
    created_by: str


class _History(NamedTuple):
    """An application's revisions: the import that first stored it, and its latest STORED row."""

    first_import_id: int
    latest: tuple


def find_snapshot(
    connection: Connection, name: str, sequence: int | None = None
) -> Snapshot | None:
    """The data set after import number `sequence`, or as it is now."""
    row = connection.execute(
        select(datasets, imports.c.sequence, imports.c.id.label("import_id"), imports.c.summary)
        .join_from(datasets, imports)
        .where(datasets.c.name == name, imports.c.sequence == (sequence or datasets.c.head))
    ).first()
    if row is None:
        return None
    summary = _without_erased(connection, row.import_id, Summary.from_stored(row.summary))
    return Snapshot(
        row.id, name, row.sequence, row.import_id, summary, row.created_at, row.created_by
    )


def _without_erased(connection: Connection, import_id: int, summary: Summary) -> Summary:
    gone = erased_from(connection, import_id)
    return replace(
        summary,
        outcomes=dict(Counter(summary.outcomes) - gone.outcomes),
        with_outcome_at=summary.with_outcome_at - gone.with_outcome_at,
        present=dict(Counter(summary.present) - gone.present),
        erased=summary.erased + gone.outcomes.total(),
    )


def get_snapshot(connection: Connection, name: str, sequence: int | None = None) -> Snapshot:
    if snapshot := find_snapshot(connection, name, sequence):
        return snapshot
    raise NotFound(f"There is no data set named {name!r}; import applications to create it.")


def lock_dataset(connection: Connection, name: str) -> None:
    """Nobody else can change or delete the data set until the transaction ends."""
    connection.execute(select(datasets).filter_by(name=name).with_for_update(key_share=True))


def is_published(connection: Connection, snapshot: Snapshot) -> bool:
    """False once the data set is deleted, or the import withdrawn."""
    status = select(imports.c.status).where(imports.c.id == snapshot.import_id)
    return connection.scalar(status) == "published"


def still_exists(connection: Connection, snapshot: Snapshot) -> bool:
    """Whether the snapshot can still be read, with the same rows."""
    now = find_snapshot(connection, snapshot.name, snapshot.sequence)
    if now is None:
        return False
    return now.import_id == snapshot.import_id and now.summary.erased == snapshot.summary.erased


def check_still_exists(connection: Connection, snapshot: Snapshot) -> None:
    if not still_exists(connection, snapshot):
        raise Conflict(
            f"The data set {snapshot.name!r} was deleted meanwhile, or lost rows or an import."
        )


def lock_snapshot(connection: Connection, snapshot: Snapshot) -> None:
    """Raises unless it still exists. It then does until the transaction ends."""
    lock_dataset(connection, snapshot.name)
    check_still_exists(connection, snapshot)


def read_rows(
    connection: Connection,
    snapshot: Snapshot,
    start: int = 0,
    with_features: bool = True,
    with_erased: bool = False,
) -> Iterator[tuple[int, Sequence]]:
    """Each application's latest revision as a STORED row, in the order first stored.

    Each comes with the number of revisions before its first, which can be passed back as `start`.
    Reading is much quicker without the features, which are then empty.
    Erased rows are empty and have no outcome. With them, all others keep their places.
    """
    published = connection.execute(
        select(*imports.c["id", "rows", "replaced"], FEATURE_NAMES)
        .where(imports.c.dataset_id == snapshot.dataset_id, imports.c.sequence <= snapshot.sequence)
        .order_by(imports.c.sequence)
    ).all()
    has_revisions = any(imported.replaced for imported in published)
    offset = 0
    for imported in published:
        for low in range(max(0, start - offset), imported.rows, BATCH_ROWS):
            batch = _read_batch(connection, imported, low, with_features, with_erased)
            ids = [row[0] for row in batch.values()] if has_revisions else []
            histories = _histories(connection, snapshot, ids, with_features)
            for position, row in batch.items():
                history = histories.get(row[0])
                if history is None:
                    yield offset + position, row
                elif history.first_import_id == imported.id:
                    yield offset + position, history.latest
        offset += imported.rows


def _read_batch(
    connection: Connection, imported: Row, low: int, with_features: bool, with_erased: bool
) -> dict[int, tuple]:
    """By position, up to BATCH_ROWS of an import's STORED rows from `low` on."""
    query = (
        select(applications.c.position, *_stored_columns(with_features))
        .where(applications.c.import_id == imported.id)
        .where(applications.c.position.between(low, low + BATCH_ROWS - 1))
        .order_by(applications.c.position)
    )
    rows = connection.execute(query if with_erased else query.where(~IS_ERASED)).all()
    if not rows:
        return {}
    # Column by column, which takes Python fewer steps.
    positions, ids, features, *others = zip(*rows, strict=True)
    named = map(with_names, features, repeat(imported.feature_names))
    return dict(zip(positions, zip(ids, named, *others, strict=True), strict=True))


def rows_of_import(connection: Connection, imported: Row) -> Iterator[Sequence]:
    """Its STORED rows that are not erased, also those that a later import has replaced."""
    for low in range(0, imported.rows, BATCH_ROWS):
        batch = _read_batch(connection, imported, low, with_features=True, with_erased=False)
        yield from batch.values()


def first_rows(connection: Connection, import_ids: Sequence[int]) -> dict[int, Sequence]:
    """By import, its first STORED row that is not erased."""
    first_position = (
        select(applications.c.position)
        .where(applications.c.import_id == imports.c.id, ~IS_ERASED)
        .order_by(applications.c.position)
        .limit(1)
        .correlate(imports)
        .scalar_subquery()
    )
    is_first = (applications.c.import_id == imports.c.id) & (
        applications.c.position == first_position
    )
    query = select(imports.c.id, FEATURE_NAMES, *_stored_columns(with_features=True))
    query = query.join_from(imports, applications, is_first).where(imports.c.id.in_(import_ids))
    return {
        import_id: (key, with_names(features, feature_names), *others)
        for import_id, feature_names, key, features, *others in connection.execute(query)
    }


def rows_with_ids(
    connection: Connection, snapshot: Snapshot, ids: Iterable[str]
) -> Iterator[Sequence]:
    """The latest revisions of those ids that the snapshot holds, as STORED rows."""
    for part in chunks(ids, BATCH_ROWS):
        for history in _histories(connection, snapshot, part, with_features=True).values():
            yield history.latest


def as_frames(
    rows: Iterable[Sequence], types: Mapping[str, FeatureType | None]
) -> Iterator[pl.DataFrame]:
    return (from_stored(part, types) for part in chunks(rows, ROWS_PER_FRAME))


def snapshot_frame(connection: Connection, snapshot: Snapshot, with_features: bool) -> pl.DataFrame:
    rows = read_rows(connection, snapshot, with_features=with_features, with_erased=True)
    frame = as_frame((row for _, row in rows), snapshot.summary, with_features)
    check_still_exists(connection, snapshot)
    return frame


def as_frame(
    rows: Iterable[Sequence], summary: Summary, with_features: bool = True
) -> pl.DataFrame:
    """All the rows in one frame, as a training reads them."""
    types = summary.types if with_features else {}
    frames = list(as_frames(rows, types)) or [from_stored([], types)]
    return without_missing(pl.concat(frames), summary.rules)


def ids_stored_since(connection: Connection, snapshot: Snapshot) -> list[str]:
    later = select(applications.c.application_id).join(imports)
    later = later.where(
        imports.c.dataset_id == snapshot.dataset_id, imports.c.sequence > snapshot.sequence
    )
    return list(connection.scalars(later))


def _histories(
    connection: Connection, snapshot: Snapshot, ids: Sequence[str], with_features: bool
) -> dict[str, _History]:
    """By id, what the snapshot's imports stored for it."""
    if not ids:
        return {}
    # As a subquery, this keeps the planner on the index of ids rather than scanning each import.
    sequence = (
        select(imports.c.sequence)
        .where(
            imports.c.id == applications.c.import_id, imports.c.dataset_id == snapshot.dataset_id
        )
        .scalar_subquery()
    )
    wanted = applications.c.application_id.in_(ids)
    query = select(applications.c.import_id, ITS_FEATURE_NAMES, *_stored_columns(with_features))
    query = query.where(wanted, sequence <= snapshot.sequence).order_by(sequence)
    found: dict[str, _History] = {}
    for import_id, feature_names, key, features, *others in connection.execute(query).all():
        first_import_id = found[key].first_import_id if key in found else import_id
        latest = (key, with_names(features, feature_names), *others)
        found[key] = _History(first_import_id, latest)
    return found


def _stored_columns(with_features: bool) -> list[ColumnElement]:
    """JSON stays text, which Polars parses far more quickly."""
    as_text: dict[str, ColumnElement] = {
        "features": FEATURES if with_features else literal("{}"),
        "costs": cast(applications.c.costs, Text),
    }
    return [as_text.get(name, applications.c[name]) for name in STORED]
