"""Changing rows that the log covers, as an erasure must, so that the log still verifies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Row, bindparam, func, select, update

from service.core.callers import Caller
from service.core.errors import LISTED_FAULTS
from service.platform.audit.chain import append_event, lock_chain
from service.platform.audit.row_checks import altered_range, altered_rows
from service.platform.audit.row_digests import (
    ROWS_PER_PART,
    Cover,
    Span,
    digest_of_lists,
    digest_rows,
    encode,
    parts_of_import,
    read_digests,
    store_digests,
)
from service.platform.audit.views import VIEWS
from service.platform.db.engine import Database
from service.platform.db.tables import applications, audit_events, digest_lists

# The only events whose covers may follow another's for the same rows.
ERASED = "records.erased"
RETIRED = "version.retired"
RENEWED = "digests.renewed"

LISTS = digest_lists.c
# Spans never overlap, so only the last one that starts at or before an id can hold it.
NEAREST_SPAN = (
    select(LISTS.view_name, LISTS.first_id, LISTS.last_id, LISTS.part)
    .where(LISTS.view_name == bindparam("view"), LISTS.part == bindparam("part"))
    .where(LISTS.first_id <= bindparam("id", type_=BigInteger))
    .order_by(LISTS.first_id.desc())
    .limit(1)
)


class Edit(NamedTuple):
    """New values for a row's erasable columns. An application's `id` is its import's."""

    view: str
    id: int
    values: dict[str, Any]
    position: int | None = None

    @property
    def key(self) -> int:
        return self.id if self.position is None else self.position

    @property
    def part(self) -> int:
        return (self.position or 0) // ROWS_PER_PART

    def is_in(self, span: Span) -> bool:
        is_same_part = self.view == span.view and self.part == span.part
        return is_same_part and span.first <= self.id <= span.last


def apply_edits(
    connection: Connection,
    edits: list[Edit],
    action: str,
    caller: Caller,
    details: dict[str, Any],
    added: Sequence[Cover] = (),
) -> None:
    """Make the edits, and append their event. The caller holds the log's lock.

    A row that was altered before is named in the event, or the new digest would hide that.
    `added` cover the new rows that belong to the change.
    """
    # Rows that the log never knew have no span. Verifying reports those anyway.
    keys_by_span = {
        span: {edit.key for edit in edits_in_span}
        for span, edits_in_span in _by_span(connection, edits).items()
        if span
    }
    mismatches: list[str] = []
    earlier_digests = {}
    for span, keys in keys_by_span.items():
        stored = _lists_of(connection, span)
        earlier_digests[span] = digest_of_lists(sha256(row.digests).hexdigest() for row in stored)
        mismatches += _check_and_unsalt(connection, span, stored, keys)
    _update(connection, edits)
    covers = []
    for span, keys in keys_by_span.items():
        cover = store_digests(connection, digest_rows(connection, span, keys))
        cover["follows"] = earlier_digests[span]
        covers.append(cover)
    _append(connection, action, caller, mismatches, [*covers, *added], **details)


def last_erasure(connection: Connection) -> int | None:
    return connection.scalar(select(func.max(audit_events.c.id)).filter_by(action=ERASED))


class Renewer:
    """Replaces a digest of an earlier release, which could not be checked once a row changes."""

    def __init__(self, database: Database, caller: Caller) -> None:
        self._database = database
        self._caller = caller

    def renew(self, edits: list[Edit]) -> None:
        """Call it before `apply_edits`. No lock is held while hashing."""
        with self._database.read() as connection:
            without_span = _by_span(connection, edits).get(None, [])
        for view in {edit.view for edit in without_span}:
            ids = {edit.id for edit in without_span if edit.view == view}
            low = min(ids)
            high = max(ids)
            for cover in self._range_covers[view]:
                overlap = range(max(low, cover["first"]), min(high, cover["last"]) + 1)
                if not ids.isdisjoint(overlap):
                    self._renew(cover)

    @cached_property
    def _range_covers(self) -> dict[str, list[Cover]]:
        found = defaultdict(list)
        query = select(audit_events.c.details).execution_options(yield_per=1000)
        with self._database.read() as connection:
            for details in connection.scalars(query):
                for cover in details.get("covers", []):
                    if "list" not in cover:
                        found[cover["view"]].append(cover)
        return found

    def _renew(self, cover: Cover) -> None:
        with self._database.snapshot() as connection:
            mismatches = list(altered_range(connection, cover))
            lists = [digest_rows(connection, span) for span in _spans_of(connection, cover)]
        with self._database.write() as connection:
            lock_chain(connection)
            if lists and not _lists_of(connection, lists[0].span):  # another erasure may be first
                covers = [store_digests(connection, digests) for digests in lists]
                _append(connection, RENEWED, self._caller, mismatches, covers)


def _spans_of(connection: Connection, cover: Cover) -> list[Span]:
    if cover["view"] != "applications":
        return [Span.of(cover)]
    last = select(func.max(applications.c.position)).filter_by(import_id=cover["first"])
    return parts_of_import(cover["first"], (connection.scalar(last) or 0) + 1)


def _by_span(connection: Connection, edits: list[Edit]) -> dict[Span | None, list[Edit]]:
    """Group the edits by the span that covers their rows. A sorted run needs only one query."""
    found: dict[Span | None, list[Edit]] = defaultdict(list)
    span = None
    last_query = None
    for edit in sorted(edits, key=lambda edit: (edit.view, edit.id, edit.key)):
        query = {"view": edit.view, "id": edit.id, "part": edit.part}
        if not (span and edit.is_in(span)) and query != last_query:
            nearest = connection.execute(NEAREST_SPAN, query).first()
            span = Span(*nearest) if nearest else None
            last_query = query
        is_covered = span and edit.is_in(span)
        found[span if is_covered else None].append(edit)
    return found


def _lists_of(connection: Connection, span: Span) -> Sequence[Row]:
    query = select(digest_lists).filter_by(view_name=span.view, first_id=span.first, part=span.part)
    return connection.execute(query.order_by("id")).all()


def _check_and_unsalt(
    connection: Connection, span: Span, stored: Sequence[Row], keys: set[int]
) -> Iterator[str]:
    """Name the rows that were altered before, and then delete the salts of the rows to edit."""
    lists = {row.id: read_digests(span, row) for row in stored}
    for alteration in altered_rows(connection, list(lists.values()), keys):
        yield alteration.message
    for list_id, (_, digests, salts) in lists.items():
        left = [b"" if row[0] in keys else salt for row, salt in zip(digests, salts, strict=True)]
        if left != salts:
            connection.execute(
                update(digest_lists).filter_by(id=list_id).values(salts=encode(left))
            )


def _update(connection: Connection, edits: Iterable[Edit]) -> None:
    """One statement for all edits that change the same columns of a view."""
    alike = defaultdict(list)
    for edit in edits:
        alike[edit.view, *edit.values].append({"_id": edit.id, "_key": edit.key, **edit.values})
    for (name, *_), rows in alike.items():
        view = VIEWS[name]
        chosen = view.id == bindparam("_id"), view.key == bindparam("_key")
        connection.execute(update(view.table).where(*chosen), rows)


def _append(
    connection: Connection,
    action: str,
    caller: Caller,
    mismatches: list[str],
    covers: list[Cover],
    **details: object,
) -> None:
    if mismatches:
        details["mismatches"] = mismatches[:LISTED_FAULTS]
    append_event(connection, action, caller, **details, covers=covers)
