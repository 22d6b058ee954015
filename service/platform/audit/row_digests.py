"""A digest for each table row, so that an edit can be found and named.

An audit event lists `covers`. Each holds the hash of one stored list of digests. A row's erasable
columns are hashed with a random salt. Once that salt is gone, the digest tells nothing of them.

A list is MessagePack. For each row it holds the key and two SHA-256 digests, each of a MessagePack
array: the fixed columns, and then the salt followed by the erasable columns.
"""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from msgspec import msgpack
from sqlalchemy import Connection, Row, insert

from service.platform.audit.views import VIEWS, View
from service.platform.db.tables import digest_lists

# An import's applications are covered in parts of this many positions. It must never change.
ROWS_PER_PART = 10_000
SALT_BYTES = 16
SALTS_AT_ONCE = 64

encode = msgpack.Encoder().encode


class Cover(TypedDict):
    """A view's rows whose first column is from `first` to `last`."""

    view: str
    first: int
    last: int
    rows: int
    sha256: str
    # Without these, `sha256` is one of the `range_digests` of an earlier release.
    part: NotRequired[int]
    list: NotRequired[int]
    # In an erasure: the `digest_of_lists` that it checked the rows against.
    follows: NotRequired[str]


class Span(NamedTuple):
    view: str
    first: int
    last: int
    part: int = 0

    @classmethod
    def of(cls, cover: Cover) -> Self:
        return cls(cover["view"], cover["first"], cover["last"], cover.get("part", 0))

    def rows(self, connection: Connection, keys: Collection[int] | None = None) -> Iterator[Row]:
        view = VIEWS[self.view]
        query = view.select(view.hashed, self.first, self.last)
        if self.view == "applications":
            low = self.part * ROWS_PER_PART
            query = query.where(view.key.between(low, low + ROWS_PER_PART - 1))
        if keys is not None:
            query = query.where(view.key.in_(keys))
        with connection.execute(query.execution_options(yield_per=200)) as result:
            for part in result.partitions():
                yield from part


class DigestList(NamedTuple):
    span: Span
    # For each row: its key, and what `hash_row` gave.
    digests: list[tuple[int, bytes, bytes]]
    # In the same order. An erasure empties the salt of each row that it changes.
    salts: list[bytes]

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Of consecutive rows of one span."""
        digests = [digest for piece in pieces for digest in piece.digests]
        salts = [salt for piece in pieces for salt in piece.salts]
        return cls(pieces[0].span, digests, salts)


def hash_row(view: View, row: Sequence[object], fixed: int, salt: bytes) -> tuple[bytes, bytes]:
    """Of its first `fixed` columns, and of the others with the salt."""
    values = view.hashed_values(row)
    of_fixed = sha256(encode(values[:fixed])).digest() if view.has_fixed_digest else b""
    return of_fixed, sha256(salt + encode(values[fixed:])).digest()


def digest_rows(
    connection: Connection, span: Span, keys: Collection[int] | None = None
) -> DigestList:
    """Of the rows as the database holds them."""
    return digest_values(span, span.rows(connection, keys))


def digest_values(span: Span, rows: Iterable[Sequence[object]]) -> DigestList:
    """Each row has the view's `hashed` columns, exactly as the database would return them."""
    view = VIEWS[span.view]
    fixed_columns = len(view.fixed)
    key_column = view.fixed.index(view.key.name)
    digests: list[Any] = []
    salts = []
    for row, salt in zip(rows, _new_salts(), strict=False):
        salts.append(salt)
        digests.append((row[key_column], *hash_row(view, row, fixed_columns, salt)))
    return DigestList(span, digests, salts)


def _new_salts() -> Iterator[bytes]:
    """Without end. A system call for each would cost as much as its row's hash."""
    while True:
        block = os.urandom(SALTS_AT_ONCE * SALT_BYTES)
        for start in range(0, len(block), SALT_BYTES):
            yield block[start : start + SALT_BYTES]


def store_digests(connection: Connection, digest_list: DigestList) -> Cover:
    """Store the list, and return the cover by which an audit event vouches for it."""
    view, first, last, part = digest_list.span
    digests = encode(digest_list.digests)
    salts = encode(digest_list.salts)
    store = insert(digest_lists).values(
        view_name=view, first_id=first, last_id=last, part=part, digests=digests, salts=salts
    )
    return Cover(
        view=view,
        first=first,
        last=last,
        part=part,
        rows=len(digest_list.digests),
        list=connection.execute(store.returning(digest_lists.c.id)).scalar_one(),
        sha256=sha256(digests).hexdigest(),
    )


def read_digests(span: Span, stored: Row) -> DigestList:
    """From a row of `digest_lists`."""
    digests = msgpack.decode(stored.digests, type=list[tuple[int, bytes, bytes]])
    salts = msgpack.decode(stored.salts, type=list[bytes])
    # The log does not cover salts, so a row must never go unchecked for lack of one.
    padded_salts = salts + [b""] * len(digests)
    return DigestList(span, digests, padded_salts[: len(digests)])


def digest_of_lists(hashes: Iterable[str]) -> str:
    return sha256("".join(hashes).encode()).hexdigest()


def cover_rows(connection: Connection, view: str, first: int, last: int | None = None) -> Cover:
    """Hash the rows with these ids, for the `covers` of an event in the same transaction."""
    span = Span(view, first, last or first)
    return store_digests(connection, digest_rows(connection, span))


def parts_of_import(import_id: int, rows: int) -> list[Span]:
    count = math.ceil(rows / ROWS_PER_PART)
    return [Span("applications", import_id, import_id, part) for part in range(count)]
