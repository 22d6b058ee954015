"""The rows and columns that the audit log covers.

Stored events depend on each view's columns and on their order. To cover a new column, make it
the view's `added` one, or add a view under a new name.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Row,
    Select,
    Table,
    Text,
    cast,
    literal,
    true,
)

from service.core.application import MONTH_LENGTH
from service.core.mentions import ERASED_MARK
from service.platform.db import tables

STAMP = "created_at created_by"


class View(NamedTuple):
    table: Table
    names: str
    # The columns that an erasure may change.
    erasable: str = ""
    where: ColumnElement[bool] = true()
    # A column and what an erasure leaves in it, as it is hashed.
    emptied: tuple[str, str | None] | None = None
    # Whether an erasure may instead blank only the ids that this column's text mentions.
    is_free_text: bool = False
    # Whether it may instead leave a month in place of this column's day.
    keeps_month: bool = False
    # A column that earlier releases lacked. It is hashed last, with the erasable ones.
    added: str = ""
    # False if only `id` and `key` are fixed, which a cover and its list of digests name anyway.
    has_fixed_digest: bool = True

    @property
    def id(self) -> ColumnElement[int]:
        """What a cover's `first` and `last` refer to."""
        return self.table.c[self.names.split()[0]]

    @property
    def key(self) -> ColumnElement[int]:
        """What tells the rows of one cover apart."""
        return list(self.table.primary_key)[-1]

    @property
    def fixed(self) -> list[str]:
        return [name for name in self.names.split() if name not in self.erasable.split()]

    @property
    def hashed(self) -> list[str]:
        """The columns of a row's digests: the fixed ones, and then the erasable ones."""
        return [*self.fixed, *self.erasable.split(), *self.added.split()]

    def hashed_values(self, row: Sequence[object]) -> Sequence[object]:
        """Without the `added` column while it is null, so that earlier digests still hold."""
        return row[:-1] if self.added and row[-1] is None else row[:]

    def looks_erased(self, row: Row) -> bool:
        if self.emptied is None:
            return True
        column, empty = self.emptied
        value = row._mapping[column]
        if self.keeps_month and len(str(value)) == MONTH_LENGTH:
            return True
        return value == empty or (self.is_free_text and ERASED_MARK in (value or ""))

    def select(self, names: list[str], first: int, last: int) -> Select:
        columns = [self.table.c[name] for name in names]
        # JSON is hashed as the text that was stored, which spares parsing it.
        unparsed = [
            cast(column, Text) if isinstance(column.type, JSON) else column for column in columns
        ]
        low = literal(first, BigInteger)
        high = literal(last, BigInteger)
        # Only after an equality can an index narrow down its next column too.
        within = self.id == low if first == last else self.id.between(low, high)
        return Select(*unparsed).where(self.where, within).order_by(*self.table.primary_key)


VIEWS = {
    "keys": View(tables.api_keys, "id name sha256 scopes created_at"),
    "key_owners": View(tables.api_keys, "id owner", where=tables.api_keys.c.owner.is_not(None)),
    "revocations": View(
        tables.api_keys, "id revoked_at", where=tables.api_keys.c.revoked_at.is_not(None)
    ),
    "imports": View(
        tables.imports,
        f"id dataset_id sequence rows replaced summary {STAMP}",
        erasable="summary",
        where=tables.imports.c.status == "published",
    ),
    "feature_names": View(
        tables.imports,
        "id feature_names",
        where=(tables.imports.c.status == "published")
        & tables.imports.c.feature_names.is_not(None),
    ),
    "erased_counts": View(
        tables.erased_counts,
        "id dataset_id sequence good bad unknown not_taken_up with_outcome_at present",
    ),
    "applications": View(
        tables.applications,
        "import_id position application_id features outcome costs applied_at realised_profit",
        erasable="application_id features outcome costs applied_at realised_profit",
        emptied=("features", "{}"),
        added="outcome_at",
        has_fixed_digest=False,
    ),
    "versions": View(
        tables.versions,
        f"id model version dataset_id metrics record artefact_sha256 artefact {STAMP}",
        erasable="record artefact",
    ),
    "activations": View(
        tables.activations, "id model version previous_version reason activated_at activated_by"
    ),
    "challenges": View(tables.challenges, f"id model version share reason {STAMP}"),
    "decisions": View(
        tables.decisions,
        "id decision_id model version application_id decision probability_bad score "
        f"expected_cost application reply {STAMP}",
        erasable="application_id application reply",
        emptied=("application", '{"features": {}}'),
        added="key_name",
    ),
    "reviews": View(
        tables.reviews,
        f"id decision_id decision note {STAMP}",
        erasable="note",
        emptied=("note", None),
        is_free_text=True,
    ),
    "review_reasons": View(
        tables.reviews,
        "id reasons",
        erasable="reasons",
        where=tables.reviews.c.reasons.is_not(None),
        emptied=("reasons", "[]"),
        is_free_text=True,
    ),
    "outcomes": View(
        tables.outcomes,
        f"id decision_id model application_id outcome realised_profit {STAMP}",
        erasable="application_id",
        emptied=("outcome_at", None),
        keeps_month=True,
        added="outcome_at",
    ),
}
# The views whose `id` is an import's. Their rows go when it does.
VIEWS_OF_IMPORT = ("imports", "feature_names", "applications")
