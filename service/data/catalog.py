"""Listing and describing data sets."""

from itertools import islice, product
from typing import Any

from sqlalchemy import Connection, func, select

from service.data.reading.frames import as_record
from service.data.reading.summary import Summary
from service.data.schemas import (
    DatasetSummary,
    FeatureSummary,
    LastImport,
    Staging,
    StoredApplication,
)
from service.data.snapshots import (
    Snapshot,
    find_snapshot,
    get_snapshot,
    read_rows,
)
from service.platform.db.liveness import is_worked_on
from service.platform.db.paging import Page, Paging, page_of
from service.platform.db.tables import applications, datasets, imports


def describe(connection: Connection, snapshot: Snapshot) -> DatasetSummary:
    last = connection.execute(select(imports).filter_by(id=snapshot.import_id)).mappings().first()
    return DatasetSummary(
        name=snapshot.name,
        **contents(snapshot.summary),
        ignored=sorted({*snapshot.summary.ignored} - snapshot.summary.types.keys()),
        erased=snapshot.summary.erased,
        last_import=LastImport.model_validate(last) if last else None,
        created_at=snapshot.created_at,
        created_by=snapshot.created_by,
    )


def contents(summary: Summary) -> dict[str, Any]:
    """The fields `rows`, `outcomes`, `with_outcome_at` and `features` of a reply."""
    return {
        "rows": summary.rows,
        "outcomes": {"good": 0, "bad": 0, "unknown": 0, **summary.outcomes},
        "with_outcome_at": summary.with_outcome_at,
        "features": [
            FeatureSummary(
                name=name,
                type=kind or "number",
                missing=summary.rows - summary.present.get(name, 0),
            )
            for name, kind in summary.types.items()
        ],
    }


def list_staging(connection: Connection, paging: Paging) -> Page[Staging]:
    """The imports that are writing their rows."""
    last = select(func.max(applications.c.position)).where(applications.c.import_id == imports.c.id)
    written = func.coalesce(last.scalar_subquery() + 1, 0).label("written")
    query = select(imports, written).where(imports.c.status == "staging")
    rows, cursor = page_of(connection, query, imports.c.id, paging)
    items = [Staging.model_validate(row) for row in rows if is_worked_on(connection, row["id"])]
    return Page(items=items, next=cursor)


def list_datasets(connection: Connection, paging: Paging) -> Page[DatasetSummary]:
    rows, cursor = page_of(connection, select(datasets), datasets.c.id, paging)
    snapshots = (find_snapshot(connection, row["name"]) for row in rows)
    items = [describe(connection, snapshot) for snapshot in snapshots if snapshot]
    return Page(items=items, next=cursor)


def list_applications(connection: Connection, name: str, paging: Paging) -> Page[StoredApplication]:
    snapshot = get_snapshot(connection, name)
    rows = read_rows(connection, snapshot, paging.position())
    items = [StoredApplication(**as_record(row)) for _, row in islice(rows, paging.limit)]
    for item, dropped in product(items, snapshot.summary.dropped):
        item.features.pop(dropped, None)
    following = next(rows, None)
    return Page(items=items, next=str(following[0]) if following else None)
