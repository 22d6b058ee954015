"""Comparing rows with their digests."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, Row, select

from service.platform.audit.range_digests import range_is_unchanged
from service.platform.audit.row_digests import Cover, DigestList, Span, hash_row
from service.platform.audit.views import VIEWS
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS


class _RowDigest(NamedTuple):
    salt: bytes
    # The hashes of the columns that never change, and of those that an erasure may change.
    fixed: bytes
    erasable: bytes

    @property
    def hashes(self) -> tuple[bytes, bytes]:
        return self.fixed, self.erasable


class Alteration(NamedTuple):
    message: str
    # Of the decision that the row is, or belongs to.
    decision_id: str | None = None


def altered_rows(
    connection: Connection, lists: list[DigestList], keys: Collection[int] | None = None
) -> Iterator[Alteration]:
    """One for each row that differs from its digest, among those with these `keys`.

    `lists` are a span's first list of digests, and then those of its erasures.
    """
    span = lists[0].span
    view = VIEWS[span.view]
    expected = _expected_digests(lists, keys)
    erased = {key for erasure in lists[1:] for key, _, _ in erasure.digests}
    fixed_columns = len(view.fixed)
    key_column = view.fixed.index(view.key.name)
    for row in _readable_rows(connection, span, keys, list(expected)):
        key = row[key_column]
        recorded = expected.pop(key, None)
        if recorded is None:
            yield _alteration(span, key, row, "was added")
        elif hash_row(view, row, fixed_columns, recorded.salt) != recorded.hashes:
            yield _alteration(span, key, row, "was edited")
        elif key in erased and not view.looks_erased(row):
            yield _alteration(span, key, row, "was edited under the name of an erasure")
    for key in expected:
        remains = _what_is_left(connection, span, key)
        yield _alteration(span, key, remains, "was removed, or can no longer be read")


def _expected_digests(
    lists: list[DigestList], keys: Collection[int] | None
) -> dict[int, _RowDigest]:
    """An erasure replaces only the digest of the erasable columns.

    So no later event can vouch for another decision, score or time.
    """
    wanted = set(keys or ())
    # Earlier releases stored a digest of the fixed columns for every view.
    has_fixed_digest = VIEWS[lists[0].span.view].has_fixed_digest
    expected: dict[int, _RowDigest] = {}
    for _, digests, salts in lists:
        for (key, fixed, erasable), salt in zip(digests, salts, strict=True):
            if keys is None or key in wanted:
                first_fixed = expected[key].fixed if key in expected else fixed
                expected[key] = _RowDigest(salt, first_fixed if has_fixed_digest else b"", erasable)
    return expected


def altered_range(connection: Connection, cover: Cover) -> Iterator[str]:
    """The same for a digest of an earlier release, which cannot name the row."""
    with suppress(*MALFORMED_ROW_ERRORS):
        if range_is_unchanged(connection, cover):
            return
    yield f"The {rows_of(Span.of(cover))} are not as they were recorded."


def rows_of(span: Span) -> str:
    ids = " to ".join(map(str, sorted({span.first, span.last})))
    return f"{span.view} with {VIEWS[span.view].id.name} {ids}"


def _readable_rows(
    connection: Connection, span: Span, keys: Collection[int] | None, expected: Iterable[int]
) -> Iterator[Row]:
    """A row that cannot be read ends its query, so the rest are then read one by one."""
    left = set(expected)
    try:
        for row in span.rows(connection, keys):
            yield row
            left.discard(getattr(row, VIEWS[span.view].key.name))
    except MALFORMED_ROW_ERRORS:
        for key in sorted(left):
            with suppress(*MALFORMED_ROW_ERRORS):
                yield from span.rows(connection, [key])


def _what_is_left(connection: Connection, span: Span, key: int) -> Row | None:
    """The `decision_id` of a row whose other columns cannot be read."""
    view = VIEWS[span.view]
    if "decision_id" not in view.fixed:
        return None
    return connection.execute(select(view.table.c.decision_id).where(view.key == key)).first()


def _alteration(span: Span, key: int, row: Row | None, what: str) -> Alteration:
    if span.view == "applications":
        place = f"import_id {span.first} and position {key}"
        return Alteration(f"The row of applications with {place} {what}.")
    name = f"The row of {span.view} with id {key}"
    if decision_id := getattr(row, "decision_id", None):
        return Alteration(f"{name} and decision_id {decision_id} {what}.", str(decision_id))
    return Alteration(f"{name} {what}.")
