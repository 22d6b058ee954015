"""What erasures took from a data set's counts.

Each import's summary counts the whole data set up to that import. Rewriting all later summaries
would make an erasure slower with every import. So it adds a row of differences instead, and
readers subtract the rows that are newer than the summary.
"""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, func, insert, select

from service.platform.audit.row_digests import Cover, cover_rows
from service.platform.db.tables import erased_counts, imports

# The summary's key for the last row of `erased_counts` that its counts allow for.
COUNTED_THROUGH = "erased_counts_through"
OUTCOMES = ("good", "bad", "unknown", "not_taken_up")

# For a row of `imports`: the differences that its summary still counts.
_APPLIES = (
    (erased_counts.c.dataset_id == imports.c.dataset_id)
    & (erased_counts.c.sequence <= imports.c.sequence)
    & (erased_counts.c.id > func.coalesce(imports.c.summary[COUNTED_THROUGH].as_integer(), 0))
)


def loans_left(outcome: str) -> ColumnElement[int]:
    """For a row of `imports`: how many of its snapshot's applications still have this outcome."""
    counted = func.coalesce(imports.c.summary["outcomes", outcome].as_integer(), 0)
    erased = select(func.coalesce(func.sum(erased_counts.c[outcome]), 0)).where(_APPLIES)
    return counted - erased.scalar_subquery()


@dataclass
class ErasedCounts:
    """A count is negative where an import had replaced an application that is now erased."""

    outcomes: Counter[str] = field(default_factory=Counter)
    with_outcome_at: int = 0
    # By feature, the applications with a value.
    present: Counter[str] = field(default_factory=Counter)


def erased_from(connection: Connection, import_id: int) -> ErasedCounts:
    """What this import's summary counts, although it has since been erased."""
    total = ErasedCounts()
    query = select(erased_counts).join(imports, _APPLIES).where(imports.c.id == import_id)
    for row in connection.execute(query).mappings():
        total.outcomes.update({name: row[name] for name in OUTCOMES})
        total.with_outcome_at += row["with_outcome_at"]
        total.present.update(row["present"])
    return total


def last_erased_count(connection: Connection) -> int:
    return connection.scalar(select(func.max(erased_counts.c.id))) or 0


def store_erased_counts(
    connection: Connection, by_snapshot: dict[tuple[int, int], ErasedCounts]
) -> list[Cover]:
    """By data set id and sequence. The caller holds the log's lock, so the new ids are one run."""
    rows = [
        {"dataset_id": dataset_id, "sequence": sequence, "present": dict(counts.present)}
        | {"with_outcome_at": counts.with_outcome_at}
        | {name: counts.outcomes[name] for name in OUTCOMES}
        for (dataset_id, sequence), counts in by_snapshot.items()
    ]
    if not rows:
        return []
    ids = connection.scalars(insert(erased_counts).returning(erased_counts.c.id), rows).all()
    return [cover_rows(connection, "erased_counts", min(ids), max(ids))]
