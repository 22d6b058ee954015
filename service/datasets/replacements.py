"""Which stored applications an upload replaces, and what its reply says of that."""

from collections.abc import Iterable

from sqlalchemy import Connection

from service.datasets.schemas import Stored
from service.datasets.snapshots import Snapshot, as_record, revisions
from service.ingest.batches import Batch
from service.ingest.packed import chunks
from service.ingest.summary import RowCounts, counts_of


def replaced_by(
    connection: Connection, before: Snapshot | None, ids: Iterable[str]
) -> dict[str, RowCounts]:
    if before is None:
        return {}
    found = (revisions(connection, before, chunk) for chunk in chunks(ids))
    return {key: counts_of(as_record(each[key][-1])) for each in found for key in each}


def reply_to(batch: Batch, replaced: dict[str, RowCounts]) -> Stored:
    lost = sum(bool(old.outcome) and not batch.outcomes[key] for key, old in replaced.items())
    warnings = [f"{lost:,} applications were replaced by ones without an outcome."] if lost else []
    return Stored(
        stored=len(batch.records), replaced=len(replaced), warnings=batch.warnings + warnings
    )
