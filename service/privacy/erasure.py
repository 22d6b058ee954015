"""The erasure flow. Ids are erased a batch to a transaction, so a repeat finishes what is left."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from sqlalchemy import Connection, exc, select, update

from service.core.callers import Caller
from service.core.errors import LISTED_FAULTS, Conflict, Forbidden
from service.core.fields import trimmed
from service.core.iteration import Progress, chunks, no_progress
from service.core.mentions import blanked
from service.core.notices import Notice, notice
from service.data.application_ids import (
    exactly_held,
    in_another_case,
    naming_nobody,
    stored_spellings,
)
from service.data.erased_counts import store_erased_counts
from service.data.imports import delete_discarded_imports
from service.data.retention import check_old_enough
from service.platform.audit.chain import lock_chain
from service.platform.audit.edits import ERASED, Edit, Renewer, apply_edits
from service.platform.audit.sealing import seal
from service.platform.context import Context
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.liveness import is_worked_on
from service.platform.db.statistics import may_renew_statistics, renew_statistics
from service.platform.db.tables import applications, datasets, imports, jobs
from service.platform.db.vacuum import empty_log, is_large_file, vacuum
from service.platform.jobs.queue import UNFINISHED
from service.platform.processes.temporary_folders import remove_abandoned_folders
from service.privacy import copies
from service.privacy.applications import add_applications
from service.privacy.changes import Changes
from service.privacy.decisions import add_decisions
from service.privacy.redaction import Redaction
from service.privacy.retention import old_ids
from service.privacy.reviews import blank_mentions, find_mentions
from service.privacy.schemas import Erasure, ErasureRequest, VersionName

# A batch grows or shrinks so that it holds the database's lock for about this long.
BATCH_SECONDS = 0.15
MIN_BATCH = 50
MAX_BATCH = 2000
NO_PRIVILEGE = "42501"
NOT_THE_OWNER = (
    "The database's role may not change stored records. Erase and retire with a "
    "CSSVM_DATABASE_URL whose role owns the tables."
)


def erase(context: Context, request: ErasureRequest, progress: Progress = no_progress) -> Erasure:
    database = context.database
    retain_months = context.settings.retain_months
    request = _with_stored_spellings(database, request)
    with needing_privileges():
        seal(database)  # or a seal under way could cover a decision as it was before
        if retain_months and not request.override_retention:
            _check_retention(database, request, retain_months)
        if request.dry_run:
            return _total(database, request, _dry_run(database, request), progress)
        _check_may_erase(database)
        _discard_unpublished(database, request.application_ids or [])
        try:
            erased = _total(database, request, _erase(context, request), progress)
        finally:  # the batches that were committed before a failure are erased too
            progress("Clearing replies and free space", 0, None)
            _clear_copies(database)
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
        raise Forbidden(NOT_THE_OWNER) from None


def _with_stored_spellings(database: Database, request: ErasureRequest) -> ErasureRequest:
    if not request.application_ids:
        return request
    with database.read() as connection:
        spellings = stored_spellings(connection, request.application_ids)
    return request.model_copy(update={"application_ids": spellings})


def _check_may_erase(database: Database) -> None:
    with database.read() as connection:
        if not may_renew_statistics(connection):
            raise Forbidden(NOT_THE_OWNER)


def _clear_copies(database: Database) -> None:
    """It needs no ids, so it also finishes an erasure that was killed."""
    copies.empty_replies(database)
    with database.write() as connection:
        copies.drop_summaries(connection)
    renew_statistics(database)
    remove_abandoned_folders()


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
    if request.application_ids:
        with database.read() as connection:
            mentions = find_mentions(connection, request.application_ids)
        yield _of_mentions(mentions)
    yield from _planned_batches(database, request)


def _planned_batches(database: Database, request: ErasureRequest) -> Iterator[Changes]:
    for ids in chunks(dict.fromkeys(_ids(database, request))):
        with database.read() as connection:
            yield _changes(connection, ids, request)


def _check_retention(database: Database, request: ErasureRequest, months: int) -> None:
    if request.before:
        check_old_enough(request.before, months, "That date takes in records")
        return
    for changes in _planned_batches(database, request):
        if changes.dates:
            check_old_enough(max(changes.dates), months, "There are records")


def _erase(context: Context, request: ErasureRequest) -> Iterator[Changes]:
    """Even if nothing is found, one event shows that the request was handled."""
    database = context.database
    caller = context.caller
    details = request.model_dump(
        mode="json", include={"before", "override_retention"}, exclude_defaults=True
    )
    details["reason"] = _reason(database, request)
    renewer = Renewer(database, caller)
    if request.application_ids:
        yield _erase_mentions(database, request.application_ids, renewer, caller, details)
    remaining = _ids(database, request)
    size = MIN_BATCH
    ids = list(islice(remaining, size))
    while True:
        with database.read() as connection:
            planned = _changes(connection, ids, request)
        renewer.renew(planned.edits)
        start = time.monotonic()
        with database.write() as connection:
            _lock(connection)
            changes = _changes(connection, ids, request)
            _apply(connection, changes, caller, details)
        yield changes
        took = time.monotonic() - start
        size = _next_batch_size(size, took)
        ids = list(islice(remaining, size))
        if not ids:
            return
        # A decision that waits for SQLite's lock only tries it now and then.
        time.sleep(took / 2 if database.is_sqlite else 0)


def _next_batch_size(size: int, seconds_taken: float) -> int:
    """Aim at holding the locks for BATCH_SECONDS, but at most double."""
    ideal = int(size * BATCH_SECONDS / seconds_taken)
    return min(max(ideal, MIN_BATCH), 2 * size, MAX_BATCH)


def _reason(database: Database, request: ErasureRequest) -> str | None:
    """Somebody may paste an id into it, and the log could never lose that."""
    lower_ids = {key.lower() for key in request.application_ids or ()}
    with database.read() as connection:
        return naming_nobody(connection, blanked(request.reason, lower_ids))


def _erase_mentions(
    database: Database, ids: list[str], renewer: Renewer, caller: Caller, details: dict
) -> Changes:
    """It comes first, while the ids are still held."""
    with database.read() as connection:
        planned = find_mentions(connection, ids)
    if not planned:
        return _of_mentions([])
    renewer.renew(planned)
    review_ids = sorted({edit.id for edit in planned})
    with database.write() as connection:
        lock_chain(connection)
        copies.empty_replies_to_reviews(connection, review_ids)
        changes = _of_mentions(
            blank_mentions(connection, review_ids, exactly_held(connection, ids))
        )
        apply_edits(connection, changes.edits, ERASED, caller, details | _counts(changes))
    return changes


def _of_mentions(edits: list[Edit]) -> Changes:
    return Changes(Redaction(()), edits, reviews=len({edit.id for edit in edits}))


def _lock(connection: Connection) -> None:
    """Keeps imports, jobs, reviews and outcomes from slipping past. They lock in this order too."""
    connection.execute(select(datasets.c.id).order_by("id").with_for_update(key_share=True))
    unfinished = select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED))
    connection.execute(unfinished.order_by("id").with_for_update(key_share=True))
    lock_chain(connection)


def _apply(connection: Connection, changes: Changes, caller: Caller, details: dict) -> None:
    copies.restart_jobs(connection, changes)
    copies.erase_from_jobs(connection, changes)
    added = store_erased_counts(connection, changes.counts)
    apply_edits(connection, changes.edits, ERASED, caller, details | _counts(changes), added)


def _counts(changes: Changes) -> dict[str, Any]:
    """For an event, which must name nobody."""
    mentions = {"reviews": changes.reviews} if changes.reviews else {}
    return mentions | {
        "applications": changes.applications,
        "decisions": changes.decisions,
        "versions_holding": [name.model_dump() for name in sorted(changes.versions_holding)],
    }


def _discard_unpublished(database: Database, ids: list[str]) -> None:
    """The rows of failed and withdrawn uploads would otherwise wait for a worker's clean-up."""
    with database.read() as connection:
        staging = connection.scalars(select(imports.c.id).filter_by(status="staging")).all()
        holding = _imports_holding(connection, ids).intersection(staging) if staging else set()
        if any(is_worked_on(connection, import_id) for import_id in holding):
            raise Conflict("An upload under way holds such an id; try again when it has ended.")
    with database.write() as connection:
        abandoned = update(imports).where(imports.c.id.in_(holding)).filter_by(status="staging")
        connection.execute(abandoned.values(status="discarded"))
    delete_discarded_imports(database)


def _imports_holding(connection: Connection, ids: list[str]) -> set[int]:
    found: set[int] = set()
    for part in chunks(ids):
        query = select(applications.c.import_id).where(applications.c.application_id.in_(part))
        found.update(connection.scalars(query))
    return found


def _total(
    database: Database, request: ErasureRequest, batches: Iterator[Changes], progress: Progress
) -> Erasure:
    total = Erasure(applications=0, decisions=0, versions_holding=[], dry_run=request.dry_run)
    holding: set[VersionName] = set()
    unknown = dict.fromkeys(map(trimmed, request.application_ids or ()))
    for changes in batches:
        total.applications += changes.applications
        total.decisions += changes.decisions
        total.reviews += changes.reviews
        holding |= changes.versions_holding
        for key in changes.erased_ids:
            unknown.pop(trimmed(key), None)
        progress("Records", total.applications + total.decisions, None)
    total.versions_holding = sorted(holding)
    total.unknown_ids = list(unknown)
    return total.with_notices(_about_unknown_ids(database, total.unknown_ids))


def _about_unknown_ids(database: Database, unknown: list[str]) -> list[Notice]:
    if not unknown:
        return []
    named = unknown[:LISTED_FAULTS]
    with database.read() as connection:
        similar = in_another_case(connection, named)
    key = "nothing_held.many" if len(unknown) > len(named) else "nothing_held"
    hints = [
        notice("nothing_held.other_case", application_id=asked, held=held)
        for asked, held in similar.items()
    ]
    return [notice(key, application_id=named), *hints]
