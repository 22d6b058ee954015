"""Comparing rows with their digests."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from sqlalchemy import Connection, Row

from service.platform.audit.range_digests import range_is_unchanged
from service.platform.audit.row_digests import Cover, DigestList, Span, hash_row
from service.platform.audit.views import VIEWS
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS


def altered_rows(
    connection: Connection, lists: list[DigestList], keys: Collection[int] | None = None
) -> Iterator[str]:
    """A message for each. `lists` are a span's first one, and then those of its erasures.

    An erasure replaces only the digest of the erasable columns. So no later event can vouch for
    another decision, score or time.
    """
    span, view, wanted = lists[0].span, VIEWS[lists[0].span.view], set(keys or ())
    expected: dict[int, tuple[bytes, bytes, bytes]] = {}
    for each in lists:
        for (key, fixed, erasable), salt in zip(each.digests, each.salts, strict=True):
            if keys is None or key in wanted:
                expected[key] = salt, expected[key][1] if key in expected else fixed, erasable
    erased = {key for each in lists[1:] for key, *_ in each.digests}
    width, place = len(view.fixed), view.fixed.index(view.key.name)
    for row in _readable_rows(connection, span, keys, list(expected)):
        if not (then := expected.pop(row[place], None)):
            yield f"{_named(span, row[place], row)} was added."
        elif hash_row(row, width, then[0]) != then[1:]:
            yield f"{_named(span, row[place], row)} was edited."
        elif row[place] in erased and not view.looks_erased(row):
            yield f"{_named(span, row[place], row)} was edited under the name of an erasure."
    yield from (f"{_named(span, key)} was removed, or can no longer be read." for key in expected)


def altered_range(connection: Connection, then: Cover) -> Iterator[str]:
    """The same for a digest of an earlier release, which cannot name the row."""
    with suppress(*MALFORMED_ROW_ERRORS):
        if range_is_unchanged(connection, then):
            return
    yield f"The {rows_of(Span.of(then))} are not as they were recorded."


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


def _named(span: Span, key: int, row: Row | None = None) -> str:
    if span.view == "applications":
        return f"The row of applications with import_id {span.first} and position {key}"
    decision = getattr(row, "decision_id", None)
    return f"The row of {span.view} with id {key}" + (
        f" and decision_id {decision}" * bool(decision)
    )
