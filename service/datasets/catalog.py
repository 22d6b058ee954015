"""Listing, describing and deleting data sets."""

from itertools import islice
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from service.datasets.schemas import DatasetSummary, FeatureSummary, Staging, StoredApplication
from service.datasets.snapshots import (
    Snapshot,
    find_snapshot,
    get_snapshot,
    no_such_dataset,
    read_records,
)
from service.db import audit_chain
from service.db.paging import Page, Paging, page_of
from service.db.tables import applications, datasets, imports, jobs, versions
from service.domain.errors import Conflict
from service.ingest.summary import Summary


def describe(snapshot: Snapshot) -> DatasetSummary:
    return DatasetSummary(
        name=snapshot.name,
        **contents(snapshot.summary),
        ignored=snapshot.summary.ignored,
        created_at=snapshot.created_at,
        created_by=snapshot.created_by,
    )


def contents(summary: Summary) -> dict[str, Any]:
    """The fields `rows`, `outcomes` and `features` of a reply."""
    return {
        "rows": summary.rows,
        "outcomes": {"good": 0, "bad": 0, "unknown": 0, **summary.outcomes},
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
    return Page(items=[Staging.model_validate(row) for row in rows], next=cursor)


def list_datasets(connection: Connection, paging: Paging) -> Page[DatasetSummary]:
    rows, cursor = page_of(connection, select(datasets), datasets.c.id, paging)
    snapshots = (find_snapshot(connection, row["name"]) for row in rows)
    return Page(items=[describe(snapshot) for snapshot in snapshots if snapshot], next=cursor)


def list_applications(connection: Connection, name: str, paging: Paging) -> Page[StoredApplication]:
    records = read_records(connection, get_snapshot(connection, name), paging.position())
    items = [StoredApplication(**record) for _, record in islice(records, paging.limit)]
    following = next(records, None)
    return Page(items=items, next=str(following[0]) if following else None)


def lock_dataset(connection: Connection, name: str) -> int:
    """The data set's id. Nobody else can change or delete it until the transaction ends."""
    query = select(datasets.c.id).where(datasets.c.name == name).with_for_update(key_share=True)
    if dataset_id := connection.scalar(query):
        return dataset_id
    raise no_such_dataset(name)


def delete_dataset(connection: Connection, name: str, caller: str) -> None:
    """Remove the data set at once, and leave its rows to `delete_discarded_imports`."""
    dataset_id = lock_dataset(connection, name)
    # Jobs first: one that ends between the two checks has left its version for the second.
    unfinished = select(jobs.c.job_id).where(jobs.c.dataset == name, jobs.c.ended_at.is_(None))
    if job_id := connection.scalar(unfinished):
        raise Conflict(f"Job {job_id} is using {name!r}; cancel it first.")
    trained = select(versions.c.model, versions.c.version).where(
        versions.c.dataset_id == dataset_id
    )
    if used := connection.execute(trained).first():
        raise Conflict(
            f"Version {used.version} of {used.model!r} was trained on {name!r}, "
            "so it is kept for audit. Import into a new data set instead."
        )
    orphan = update(imports).where(imports.c.dataset_id == dataset_id)
    orphan = orphan.values(status="discarded", dataset_id=None)
    removed = sorted(connection.scalars(orphan.returning(imports.c.id)))
    connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
    audit_chain.append_event(connection, "dataset.deleted", caller, dataset=name, imports=removed)
