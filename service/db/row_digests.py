"""Digests of table rows. An audit event lists them as its `covers`, so that edits can be found.

Stored events depend on each view's columns and on their encoding. To cover a new column, add a
view under a new name.
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from typing import TypedDict

from sqlalchemy import JSON, BigInteger, Connection, Select, Table, Text, cast, literal, select

from service.db import tables

STAMP = "created_at created_by"


class RowDigest(TypedDict):
    """The digest of a view's rows whose first column is from `first` to `last`."""

    view: str
    first: int
    last: int
    rows: int
    sha256: str


def _view(table: Table, names: str) -> Select:
    columns = [table.c[name] for name in names.split()]
    # JSON is hashed as the text that was stored, which spares parsing it.
    unparsed = [cast(each, Text) if isinstance(each.type, JSON) else each for each in columns]
    return select(*unparsed).order_by(*table.primary_key)


VIEWS = {
    "keys": _view(tables.api_keys, "id name sha256 scopes created_at"),
    "revocations": _view(tables.api_keys, "id revoked_at").where(
        tables.api_keys.c.revoked_at.is_not(None)
    ),
    "imports": _view(tables.imports, f"id dataset_id sequence rows replaced summary {STAMP}").where(
        tables.imports.c.status == "published"
    ),
    "applications": _view(
        tables.applications,
        "import_id position application_id features outcome costs applied_at realised_profit",
    ),
    "versions": _view(
        tables.versions,
        f"id model version dataset_id metrics record artefact_sha256 artefact {STAMP}",
    ),
    "activations": _view(
        tables.activations, "id model version previous_version reason activated_at activated_by"
    ),
    "challenges": _view(tables.challenges, f"id model version share reason {STAMP}"),
    "decisions": _view(
        tables.decisions,
        "id decision_id model version application_id decision probability_bad score "
        f"expected_cost application reply {STAMP}",
    ),
    "reviews": _view(tables.reviews, f"id decision_id decision note {STAMP}"),
    "outcomes": _view(
        tables.outcomes, f"id decision_id model application_id outcome realised_profit {STAMP}"
    ),
}


def _as_text(value: datetime | bytes) -> str:
    return value.isoformat() if isinstance(value, datetime) else hashlib.sha256(value).hexdigest()


_encode = json.JSONEncoder(default=_as_text, separators=(",", ":")).encode


def _with_rounded_floats(row: Iterable[object]) -> tuple:
    return tuple(float(f"{each:.15g}") if isinstance(each, float) else each for each in row)


def digest_rows(
    connection: Connection, view: str, first: int, last: int | None = None, *, rounded: bool = False
) -> RowDigest:
    """Rows are read back, so that what is hashed is what the database holds.

    With `rounded`, floats are hashed as PostgreSQL prints them under extra_float_digits = 0.
    """
    values = _with_rounded_floats if rounded else tuple
    query, last = VIEWS[view], first if last is None else last
    bounds = literal(first, BigInteger), literal(last, BigInteger)
    within = query.where(query.selected_columns[0].between(*bounds))
    digest, rows = hashlib.sha256(), 0
    with connection.execute(within.execution_options(yield_per=200)) as result:
        for part in result.partitions():
            digest.update(f"{_encode(list(map(values, part)))[1:-1]},".encode())
            rows += len(part)
    return RowDigest(view=view, first=first, last=last, rows=rows, sha256=digest.hexdigest())
