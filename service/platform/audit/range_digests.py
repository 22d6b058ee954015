"""Checking the digests that earlier releases wrote: one for a whole range of rows.

The hashed text is each row as a compact JSON array, followed by a comma.
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from service.platform.audit.row_digests import Cover
from service.platform.audit.views import VIEWS


def _as_text(value: datetime | bytes) -> str:
    return value.isoformat() if isinstance(value, datetime) else hashlib.sha256(value).hexdigest()


_encode = json.JSONEncoder(default=_as_text, separators=(",", ":")).encode


def range_is_unchanged(connection: Connection, cover: Cover) -> bool:
    rows = cover["view"], cover["first"], cover["last"]
    if digest_range(connection, *rows) == cover:
        return True
    # Rounded floats were hashed on a server that was set to print them so.
    # An edit beyond the 15th digit can therefore go unseen there.
    may_be_rounded = connection.dialect.name == "postgresql"
    return may_be_rounded and digest_range(connection, *rows, rounded=True) == cover


def digest_range(
    connection: Connection, view: str, first: int, last: int, *, rounded: bool = False
) -> Cover:
    """With `rounded`, floats are hashed as PostgreSQL prints them under extra_float_digits = 0."""
    values = _with_rounded_floats if rounded else tuple
    names = [*VIEWS[view].names.split(), *VIEWS[view].added.split()]
    query = VIEWS[view].select(names, first, last)
    digest = hashlib.sha256()
    rows = 0
    with connection.execute(query.execution_options(yield_per=200)) as result:
        for part in result.partitions():
            as_json = _encode([values(VIEWS[view].hashed_values(row)) for row in part])
            # Without the list's brackets, the digest does not depend on where the parts end.
            digest.update(f"{as_json[1:-1]},".encode())
            rows += len(part)
    return Cover(view=view, first=first, last=last, rows=rows, sha256=digest.hexdigest())


def _with_rounded_floats(row: Iterable[object]) -> tuple:
    return tuple(float(f"{value:.15g}") if isinstance(value, float) else value for value in row)
