"""Changing rows that the log covers, as an erasure must, so that the log still verifies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, Row, bindparam, func, select, update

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
ERASED, RETIRED, RENEWED = "records.erased", "version.retired", "digests.renewed"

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
        return (self.view, self.part) == (
            span.view,
            span.part,
        ) and span.first <= self.id <= span.last


def apply_edits(
    connection: Connection,
    edits: list[Edit],
    action: str,
    caller: str,
    details: dict[str, Any],
    added: Sequence[Cover] = (),
) -> None:
    """Make the edits, and append their event. The caller holds the log's lock.

    A row that was altered before is named in the event, or the new digest would hide that.
    `added` cover the new rows that belong to the change.
    """
    # Rows that the log never knew have no span. Verifying reports those anyway.
    keys = {span: {e.key for e in own} for span, own in _by_span(connection, edits).items() if span}
    mismatches, follows = list[str](), {}
    for span in keys:
        stored = _lists_of(connection, span)
        follows[span] = digest_of_lists(sha256(row.digests).hexdigest() for row in stored)
        mismatches += _check_and_unsalt(connection, span, stored, keys[span])
    _update(connection, edits)
    covers = [store_digests(connection, digest_rows(connection, *each)) for each in keys.items()]
    for cover in covers:
        cover["follows"] = follows[Span.of(cover)]
    _append(connection, action, caller, mismatches, [*covers, *added], **details)


def last_erasure(connection: Connection) -> int | None:
    return connection.scalar(select(func.max(audit_events.c.id)).filter_by(action=ERASED))


class Renewer:
    """Replaces a digest of an earlier release, which could not be checked once a row changes."""

    def __init__(self, database: Database, caller: str) -> None:
        self._database, self._caller = database, caller

    def renew(self, edits: list[Edit]) -> None:
        """Call it before `apply_edits`. No lock is held while hashing."""
        with self._database.read() as connection:
            without = _by_span(connection, edits).get(None, [])
        for view in {each.view for each in without}:
            ids = {each.id for each in without if each.view == view}
            low, high = min(ids), max(ids)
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
            made = [digest_rows(connection, span) for span in _spans_of(connection, cover)]
        with self._database.write() as connection:
            lock_chain(connection)
            if made and not _lists_of(connection, made[0].span):  # another erasure may be first
                covers = [store_digests(connection, each) for each in made]
                _append(connection, RENEWED, self._caller, mismatches, covers)


def _spans_of(connection: Connection, cover: Cover) -> list[Span]:
    if cover["view"] != "applications":
        return [Span.of(cover)]
    last = select(func.max(applications.c.position)).filter_by(import_id=cover["first"])
    return parts_of_import(cover["first"], (connection.scalar(last) or 0) + 1)


def _by_span(connection: Connection, edits: list[Edit]) -> dict[Span | None, list[Edit]]:
    found: dict[Span | None, list[Edit]] = defaultdict(list)
    span, asked = None, None
    for edit in sorted(edits, key=lambda each: (each.view, each.id, each.key)):
        wanted = {"view": edit.view, "id": edit.id, "part": edit.part}
        if not (span and edit.is_in(span)) and wanted != asked:
            nearest, asked = connection.execute(NEAREST_SPAN, wanted).first(), wanted
            span = Span(*nearest) if nearest else None
        found[span if span and edit.is_in(span) else None].append(edit)
    return found


def _lists_of(connection: Connection, span: Span) -> Sequence[Row]:
    query = select(digest_lists).filter_by(view_name=span.view, first_id=span.first, part=span.part)
    return connection.execute(query.order_by("id")).all()


def _check_and_unsalt(
    connection: Connection, span: Span, stored: Sequence[Row], keys: set[int]
) -> Iterator[str]:
    lists = {row.id: read_digests(span, row) for row in stored}
    yield from altered_rows(connection, list(lists.values()), keys)
    for list_id, (_, digests, salts) in lists.items():
        left = [b"" if row[0] in keys else salt for row, salt in zip(digests, salts, strict=True)]
        if left != salts:
            connection.execute(
                update(digest_lists).filter_by(id=list_id).values(salts=encode(left))
            )


def _update(connection: Connection, edits: Iterable[Edit]) -> None:
    alike = defaultdict(list)
    for each in edits:
        alike[each.view, *each.values].append({"_id": each.id, "_key": each.key, **each.values})
    for (name, *_), rows in alike.items():
        view = VIEWS[name]
        chosen = view.id == bindparam("_id"), view.key == bindparam("_key")
        connection.execute(update(view.table).where(*chosen), rows)


def _append(
    connection: Connection,
    action: str,
    caller: str,
    mismatches: list[str],
    covers: list[Cover],
    **details: object,
) -> None:
    if mismatches:
        details["mismatches"] = mismatches[:LISTED_FAULTS]
    append_event(connection, action, caller, **details, covers=covers)
