"""The erasure flow. Ids are erased a batch to a transaction, so a repeat finishes what is left."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from sqlalchemy import Connection, exc, select, update

from service.audit.edits import ERASED, Renewer, apply_edits
from service.audit.sealing import seal
from service.datasets.imports import delete_discarded_imports
from service.db.audit_chain import lock_chain
from service.db.engine import Database, prefer_indexes
from service.db.liveness import is_worked_on
from service.db.tables import applications, datasets, imports, jobs
from service.domain.chunks import chunks
from service.domain.errors import LISTED_FAULTS, Conflict, Forbidden
from service.domain.notices import notice
from service.domain.progress import Progress, no_progress
from service.jobs.queue import UNFINISHED
from service.operations.vacuum import empty_log, is_large_file, vacuum
from service.privacy import copies
from service.privacy.applications import add_applications
from service.privacy.changes import Changes
from service.privacy.decisions import add_decisions
from service.privacy.redaction import Redaction
from service.privacy.retention import check_old_enough, old_ids
from service.privacy.schemas import Erasure, ErasureRequest, VersionName

# A batch grows or shrinks so that it holds the database's lock for about this long.
BATCH_SECONDS = 0.15
MIN_BATCH, MAX_BATCH = 50, 2000
NO_PRIVILEGE = "42501"


def erase_in_child(
    request: ErasureRequest, caller: str, retain_months: int, database: Database, _: bytes
) -> Erasure:
    return erase(database, request, caller, retain_months)


def erase(
    database: Database,
    request: ErasureRequest,
    caller: str,
    retain_months: int = 0,
    progress: Progress = no_progress,
) -> Erasure:
    with needing_privileges():
        seal(database)  # or a seal under way could cover a decision as it was before
        if retain_months and not request.override_retention:
            _check_retention(database, request, retain_months)
        if request.dry_run:
            return _count(database, request, progress)
        _discard_unpublished(database, request.application_ids or [])
        erased = _total(_erase(database, request, caller), progress)
        progress("Clearing replies and free space", 0, None)
        copies.empty_replies(database)
        with database.write() as connection:
            copies.drop_summaries(connection)
    if request.before and is_large_file(database):
        empty_log(database)
        return erased.with_notices([notice("not_rewritten")])
    vacuum(database)
    return erased


@contextmanager
def needing_privileges() -> Iterator[None]:
    try:
        yield
    except exc.ProgrammingError as error:
        if getattr(error.orig, "sqlstate", None) != NO_PRIVILEGE:
            raise
        raise Forbidden(
            "The database's role may not change stored records. Erase and retire with a "
            "CSSVM_DATABASE_URL whose role may."
        ) from None


def _ids(database: Database, request: ErasureRequest) -> Iterator[str]:
    if request.before:
        return old_ids(database, request.before)
    return iter(request.application_ids or ())


def _changes(connection: Connection, ids: Collection[str], request: ErasureRequest) -> Changes:
    prefer_indexes(connection)
    changes = Changes(Redaction(ids))
    add_decisions(connection, changes, request.before)
    add_applications(connection, changes, request.before)
    return changes


def _dry_run(database: Database, request: ErasureRequest) -> Iterator[Changes]:
    for ids in chunks(dict.fromkeys(_ids(database, request))):
        with database.read() as connection:
            yield _changes(connection, ids, request)


def _count(database: Database, request: ErasureRequest, progress: Progress) -> Erasure:
    """Only a dry run names the ids that match nothing, since its reply is never stored."""
    unknown = dict.fromkeys(request.application_ids or ())

    def batches() -> Iterator[Changes]:
        for changes in _dry_run(database, request):
            for key in changes.erased_ids:
                unknown.pop(key, None)
            yield changes

    counted = _total(batches(), progress)
    key = "nothing_held.many" if len(unknown) > LISTED_FAULTS else "nothing_held"
    named = list(islice(unknown, LISTED_FAULTS))
    counted.dry_run = True
    return counted.with_notices([notice(key, application_id=named)] if unknown else [])


def _check_retention(database: Database, request: ErasureRequest, months: int) -> None:
    if request.before:
        check_old_enough(request.before, months, "That date takes in records")
        return
    for changes in _dry_run(database, request):
        if changes.dates:
            check_old_enough(max(changes.dates), months, "There are records")


def _erase(database: Database, request: ErasureRequest, caller: str) -> Iterator[Changes]:
    """Even if nothing is found, one event shows that the request was handled."""
    details = request.model_dump(
        mode="json", include={"before", "override_retention"}, exclude_defaults=True
    )
    details["reason"] = Redaction(request.application_ids or ()).reason(request.reason)
    remaining, renewer, size = _ids(database, request), Renewer(database, caller), MIN_BATCH
    ids = list(islice(remaining, size))
    while True:
        with database.read() as connection:
            planned = _changes(connection, ids, request)
        renewer.renew(planned.edits)
        start = time.monotonic()
        with database.write() as connection:
            _lock(connection)
            _apply(connection, changes := _changes(connection, ids, request), caller, details)
        yield changes
        took = time.monotonic() - start
        size = min(max(int(size * BATCH_SECONDS / took), MIN_BATCH), 2 * size, MAX_BATCH)
        if not (ids := list(islice(remaining, size))):
            return
        # A decision that waits for SQLite's lock only tries it now and then.
        time.sleep(took / 2 if database.is_sqlite else 0)


def _lock(connection: Connection) -> None:
    """Keeps imports, jobs, reviews and outcomes from slipping past. They lock in this order too."""
    connection.execute(select(datasets.c.id).order_by("id").with_for_update(key_share=True))
    unfinished = select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED))
    connection.execute(unfinished.order_by("id").with_for_update(key_share=True))
    lock_chain(connection)


def _apply(connection: Connection, changes: Changes, caller: str, details: dict) -> None:
    copies.restart_jobs(connection, changes)
    copies.erase_from_jobs(connection, changes)
    counts = _total(iter([changes]), no_progress).model_dump()
    apply_edits(connection, changes.edits, ERASED, caller, **details, **counts)


def _discard_unpublished(database: Database, ids: list[str]) -> None:
    """The rows of failed and withdrawn uploads would otherwise wait for a worker's clean-up."""
    with database.read() as connection:
        staging = connection.scalars(select(imports.c.id).filter_by(status="staging")).all()
        holding = {
            each
            for part in chunks(ids if staging else ())
            for each in connection.scalars(
                select(applications.c.import_id).where(applications.c.application_id.in_(part))
            )
            if each in staging
        }
        if any(is_worked_on(connection, each) for each in holding):
            raise Conflict("An upload under way holds such an id; try again when it has ended.")
    with database.write() as connection:
        abandoned = update(imports).where(imports.c.id.in_(holding)).filter_by(status="staging")
        connection.execute(abandoned.values(status="discarded"))
    delete_discarded_imports(database)


def _total(batches: Iterator[Changes], progress: Progress) -> Erasure:
    stored, decided, holding = 0, 0, set[VersionName]()
    for each in batches:
        stored, decided = stored + each.applications, decided + each.decisions
        holding |= each.versions_holding
        progress("Records", stored + decided, None)
    return Erasure(applications=stored, decisions=decided, versions_holding=sorted(holding))
