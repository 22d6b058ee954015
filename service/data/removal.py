"""Deleting a data set, or withdrawing its last import.

Both take effect at once, and leave the rows to `delete_discarded_imports`.
"""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update

from service.core.callers import Scope
from service.core.errors import Conflict, Forbidden
from service.core.iteration import chunks
from service.data.retention import check_old_enough, date_of
from service.data.snapshots import IS_ERASED, Snapshot, get_snapshot, lock_dataset
from service.platform.audit.chain import append_event
from service.platform.context import Context
from service.platform.db.tables import applications, datasets, imports, job_files, jobs, versions


def delete_dataset(
    context: Context, connection: Connection, name: str, override_retention: bool = False
) -> None:
    lock_dataset(connection, name)
    removed = _discard_from(connection, get_snapshot(connection, name, 1), repr(name))
    override = _check_retention(context, connection, removed, override_retention)
    details = {"dataset": name, "imports": removed, **override}
    append_event(connection, "dataset.deleted", context.caller, **details)


def withdraw_import(
    context: Context,
    connection: Connection,
    name: str,
    import_id: int,
    override_retention: bool = False,
) -> None:
    """The data set becomes what it was before. Without its only import, it is gone."""
    lock_dataset(connection, name)
    last = get_snapshot(connection, name)
    if last.import_id != import_id:
        raise Conflict(
            f"Only the last import of {name!r} can be withdrawn, which is {last.import_id}."
        )
    removed = _discard_from(connection, last, f"import {import_id} of {name!r}")
    override = _check_retention(context, connection, removed, override_retention)
    details = {"dataset": name, "snapshot": last.sequence, "imports": removed, **override}
    append_event(connection, "import.withdrawn", context.caller, **details)


def _check_retention(
    context: Context, connection: Connection, import_ids: list[int], override: bool
) -> dict[str, bool]:
    """Refuse to delete what must still be kept. Return what the audit event says of an override."""
    months = context.settings.retain_months
    if not months:
        return {}
    if override:
        if not context.caller.may(Scope.ERASE):
            raise Forbidden("Overriding the retention period needs the scope erase too.")
        return {"override_retention": True}
    if youngest := max(_latest_dates(connection, import_ids), default=None):
        check_old_enough(youngest, months, "This would delete applications")
    return {}


def _latest_dates(connection: Connection, import_ids: list[int]) -> Iterator[datetime]:
    """For each import, the latest date of its dated applications, and that of its undated ones."""
    latest = (
        select(func.max(applications.c.applied_at), imports.c.created_at)
        .join_from(applications, imports)
        .where(~IS_ERASED)
        .group_by(imports.c.id, applications.c.applied_at.is_(None))
    )
    for part in chunks(import_ids):
        for applied_at, imported_at in connection.execute(latest.where(imports.c.id.in_(part))):
            yield date_of(applied_at, imported_at)


def _discard_from(connection: Connection, first: Snapshot, what: str) -> list[int]:
    """Discard the import of this snapshot and all later ones, and return their ids."""
    # Jobs first: one that ends between the two checks has left its version for the second.
    its_jobs = select(jobs.c.job_id).where(
        jobs.c.dataset == first.name, jobs.c.snapshot >= first.sequence
    )
    if job_id := connection.scalar(its_jobs.where(jobs.c.ended_at.is_(None))):
        raise Conflict(f"Job {job_id} is using {what}; cancel it first.")
    _check_no_version_needs(connection, first, what)
    connection.execute(delete(job_files).where(job_files.c.job_id.in_(its_jobs)))
    later = (imports.c.dataset_id == first.dataset_id) & (imports.c.sequence >= first.sequence)
    discard = update(imports).where(later).values(status="discarded", dataset_id=None)
    removed = sorted(connection.scalars(discard.returning(imports.c.id)))
    its_dataset = datasets.c.id == first.dataset_id
    if first.sequence > 1:
        connection.execute(update(datasets).where(its_dataset).values(head=first.sequence - 1))
    else:
        connection.execute(delete(datasets).where(its_dataset))
    return removed


def _check_no_version_needs(connection: Connection, first: Snapshot, what: str) -> None:
    """Refuse if a version was trained or tested on this snapshot, or on a later one."""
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
    recalibrated = select(versions.c.model, versions.c.version).where(
        versions.c.record["recalibration", "dataset"].as_string() == first.name,
        versions.c.record["recalibration", "snapshot"].as_integer() >= first.sequence,
    )
    if used := connection.execute(recalibrated).first():
        raise Conflict(
            f"Version {used.version} of {used.model!r} was recalibrated on {what}, "
            "so it is kept for audit."
        )
