"""Reading a data set as it stood after one of its imports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Row, Select, select

from service.db.tables import applications, datasets, imports
from service.domain.application import Record
from service.domain.errors import NotFound
from service.ingest.packed import chunks
from service.ingest.summary import Summary

BATCH_ROWS = 1000


@dataclass(frozen=True)
class Snapshot:
    dataset_id: int
    name: str
    sequence: int
    summary: Summary
    created_at: datetime
    created_by: str


def find_snapshot(
    connection: Connection, name: str, sequence: int | None = None
) -> Snapshot | None:
    """The data set after import number `sequence`, or as it is now."""
    row = connection.execute(
        select(datasets, imports.c.sequence, imports.c.summary)
        .join_from(datasets, imports)
        .where(datasets.c.name == name, imports.c.sequence == (sequence or datasets.c.head))
    ).first()
    if row is None:
        return None
    return Snapshot(
        row.id, name, row.sequence, Summary.from_stored(row.summary), row.created_at, row.created_by
    )


def get_snapshot(connection: Connection, name: str, sequence: int | None = None) -> Snapshot:
    if snapshot := find_snapshot(connection, name, sequence):
        return snapshot
    raise no_such_dataset(name)


def no_such_dataset(name: str) -> NotFound:
    return NotFound(f"There is no data set named {name!r}; import applications to create it.")


def read_records(
    connection: Connection, snapshot: Snapshot, start: int = 0, with_features: bool = True
) -> Iterator[tuple[int, Record]]:
    """Each application's latest revision, in the order first stored.

    Each comes with the number of revisions before its first, which can be passed back as `start`.
    Reading is much quicker without the features, which are then empty.
    """
    published = connection.execute(
        select(imports.c.id, imports.c.rows, imports.c.replaced)
        .where(imports.c.dataset_id == snapshot.dataset_id, imports.c.sequence <= snapshot.sequence)
        .order_by(imports.c.sequence)
    ).all()
    revised = any(each.replaced for each in published)
    offset = 0
    for each in published:
        for low in range(max(0, start - offset), each.rows, BATCH_ROWS):
            rows = connection.execute(
                _select_applications(with_features)
                .where(applications.c.import_id == each.id)
                .where(applications.c.position.between(low, low + BATCH_ROWS - 1))
                .order_by(applications.c.position)
            ).all()
            ids = [row.application_id for row in rows] if revised else []
            histories = revisions(connection, snapshot, ids, with_features)
            for row in rows:
                history = histories.get(row.application_id, [row])
                if history[0].import_id == each.id:
                    yield offset + row.position, as_record(history[-1])
        offset += each.rows


def revisions(
    connection: Connection, snapshot: Snapshot, ids: Sequence[str], with_features: bool = True
) -> dict[str, list[Row]]:
    """The revisions of those ids that the snapshot holds, oldest first."""
    found: dict[str, list[Row]] = {}
    # As a subquery, this keeps the planner on the index of ids rather than scanning each import.
    sequence = (
        select(imports.c.sequence)
        .where(
            imports.c.id == applications.c.import_id, imports.c.dataset_id == snapshot.dataset_id
        )
        .scalar_subquery()
    )
    for part in chunks(ids):
        wanted = applications.c.application_id.in_(part)
        query = _select_applications(with_features).where(wanted, sequence <= snapshot.sequence)
        for row in connection.execute(query.order_by(sequence)):
            found.setdefault(row.application_id, []).append(row)
    return found


def ids_stored_since(connection: Connection, snapshot: Snapshot) -> set[str]:
    later = select(applications.c.application_id).join(imports)
    later = later.where(
        imports.c.dataset_id == snapshot.dataset_id, imports.c.sequence > snapshot.sequence
    )
    return set(connection.scalars(later))


def as_record(row: Row) -> Record:
    return {
        "application_id": row.application_id,
        "features": getattr(row, "features", {}),
        "outcome": row.outcome,
        "costs": row.costs,
        "applied_at": row.applied_at,
        "realised_profit": row.realised_profit,
    }


def _select_applications(with_features: bool) -> Select:
    return select(*(each for each in applications.c if with_features or each.name != "features"))
