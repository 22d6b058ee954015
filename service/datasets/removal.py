"""Deleting a data set, or withdrawing its last import.

Both take effect at once, and leave the rows to `delete_discarded_imports`.
"""

from sqlalchemy import Connection, delete, select, update

from service.datasets.snapshots import Snapshot, get_snapshot, lock_dataset
from service.db.audit_chain import append_event
from service.db.tables import datasets, imports, job_files, jobs, versions
from service.domain.errors import Conflict


def delete_dataset(connection: Connection, name: str, caller: str) -> None:
    lock_dataset(connection, name)
    removed = _discard_from(connection, get_snapshot(connection, name, 1), repr(name))
    append_event(connection, "dataset.deleted", caller, dataset=name, imports=removed)


def withdraw_import(connection: Connection, name: str, import_id: int, caller: str) -> None:
    """The data set becomes what it was before. Without its only import, it is gone."""
    lock_dataset(connection, name)
    last = get_snapshot(connection, name)
    if last.import_id != import_id:
        raise Conflict(
            f"Only the last import of {name!r} can be withdrawn, which is {last.import_id}."
        )
    removed = _discard_from(connection, last, f"import {import_id} of {name!r}")
    details = {"dataset": name, "snapshot": last.sequence, "imports": removed}
    append_event(connection, "import.withdrawn", caller, **details)


def _discard_from(connection: Connection, first: Snapshot, what: str) -> list[int]:
    """Discard the import of this snapshot and all later ones, and return their ids."""
    # Jobs first: one that ends between the two checks has left its version for the second.
    its_jobs = select(jobs.c.job_id).where(
        jobs.c.dataset == first.name, jobs.c.snapshot >= first.sequence
    )
    if job_id := connection.scalar(its_jobs.where(jobs.c.ended_at.is_(None))):
        raise Conflict(f"Job {job_id} is using {what}; cancel it first.")
    trained = select(versions.c.model, versions.c.version).where(
        versions.c.dataset_id == first.dataset_id,
        versions.c.record["data", "snapshot"].as_integer() >= first.sequence,
    )
    if used := connection.execute(trained).first():
        raise Conflict(
            f"Version {used.version} of {used.model!r} was trained on {what}, "
            "so it is kept for audit. Import into a new data set instead."
        )
    guaranteed = select(versions.c.model, versions.c.version).where(
        versions.c.record["guarantee_data", "dataset"].as_string() == first.name,
        versions.c.record["guarantee_data", "snapshot"].as_integer() >= first.sequence,
    )
    if used := connection.execute(guaranteed).first():
        raise Conflict(
            f"The guarantee of version {used.version} of {used.model!r} was tested on {what}, "
            "so it is kept for audit."
        )
    connection.execute(delete(job_files).where(job_files.c.job_id.in_(its_jobs)))
    later = (imports.c.dataset_id == first.dataset_id) & (imports.c.sequence >= first.sequence)
    discard = update(imports).where(later).values(status="discarded", dataset_id=None)
    removed = sorted(connection.scalars(discard.returning(imports.c.id)))
    rewind = (
        update(datasets).values(head=first.sequence - 1) if first.sequence > 1 else delete(datasets)
    )
    connection.execute(rewind.where(datasets.c.id == first.dataset_id))
    return removed
