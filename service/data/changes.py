"""What an upload does to the data set that it joins."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl
from sqlalchemy import Connection, select

from service.core.errors import Conflict, InvalidInput
from service.core.fields import trimmed
from service.core.notices import Notice, notice
from service.core.size_limits import MAX_ROWS
from service.data.reading.batches import Batch
from service.data.reading.frames import counts_of
from service.data.reading.summary import Summary
from service.data.snapshots import Snapshot, as_frames, rows_with_ids
from service.platform.db.tables import applications, has_padded_id


class _Verbs(NamedTuple):
    """The parameters that put a warning in the tense of an import, or of a dry run."""

    were: str
    are: str
    counts: str
    stops: str


IMPORT_VERBS = _Verbs(were="were", are="are now", counts="counts", stops="stops")
DRY_RUN_VERBS = _Verbs(were="would be", are="would be", counts="would count", stops="would stop")


def replaced_by(connection: Connection, before: Snapshot | None, ids: Iterable[str]) -> Summary:
    """The counts of the stored applications that have these ids."""
    if before is None:
        return Summary()
    types = {name: rule.type for name, rule in before.summary.rules.items()}
    return counts_of(as_frames(rows_with_ids(connection, before, ids), types))


def with_ids_as_stored(connection: Connection, before: Snapshot | None, batch: Batch) -> Batch:
    """Respell the ids that an earlier release stored with padding, so that they replace those."""
    if before is None:
        return batch
    query = select(applications.c.application_id).where(has_padded_id(applications))
    padded = connection.scalars(query).all()
    sent = set(batch.frame["application_id"]) if padded else set()
    sent_again = [key for key in padded if trimmed(key) in sent]
    spellings = {*sent_again, *map(trimmed, sent_again)}
    held = {row[0] for row in rows_with_ids(connection, before, spellings)}
    as_stored = {trimmed(key): key for key in held if trimmed(key) not in held}
    if as_stored:
        batch.frame = batch.frame.with_columns(pl.col("application_id").replace(as_stored))
    return batch


def check_fits(known: Summary, added: Summary, replaced: Summary) -> None:
    """Refuse an upload that would make the data set too large, or that has other types or units.

    It was read by the data set's rules, but another import may have changed them since.
    """
    rows = known.rows + added.rows - replaced.rows
    if rows > MAX_ROWS:
        raise InvalidInput(
            f"A data set can have at most {MAX_ROWS:,} applications, and this would make {rows:,}."
        )
    for name in known.rules.keys() & added.rules.keys():
        old = known.rules[name]
        new = added.rules[name]
        if old.type and new.type and old.type != new.type:
            raise Conflict(
                f"Another import has just made {name!r} a {old.type}; send this one again."
            )
        if old.unit and new.unit and old.unit != new.unit:
            raise Conflict(f"Another import has just given {name!r} another unit; check this one.")


def change_warnings(
    connection: Connection, before: Snapshot | None, batch: Batch, dry_run: bool = False
) -> list[Notice]:
    """Warnings of what the upload changes in the features and rows that are already stored."""
    if before is None:
        return []
    verbs = DRY_RUN_VERBS if dry_run else IMPORT_VERBS
    return [
        *_feature_changes(before.summary, batch.summary, verbs),
        *_row_changes(connection, before, batch.frame, verbs),
    ]


def _feature_changes(known: Summary, sent: Summary, verbs: _Verbs) -> Iterator[Notice]:
    sent_features = sent.types
    for name in sent_features:
        if name not in known.rules:
            yield notice("new_feature", name, counts=verbs.counts)
    for name, kind in known.types.items():
        if name in sent.ignored:
            yield notice("feature_ignored", name, stops=verbs.stops)
        elif name not in sent_features:
            yield notice("feature_absent", name, counts=verbs.counts)
        elif kind:
            new_spellings = set(sent.rules[name].missing) - set(known.rules[name].missing)
            if new_spellings:
                first = min(new_spellings)
                yield notice("newly_missing", name, spelling=first, counts=verbs.counts)


def _row_changes(
    connection: Connection, before: Snapshot, frame: pl.DataFrame, verbs: _Verbs
) -> Iterator[Notice]:
    if without_id := frame["application_id"].null_count():
        earlier = before.summary.rows
        yield notice(
            "rows_without_id", count=without_id, earlier=earlier, were=verbs.were, are=verbs.are
        )
    open_loans = frame.filter(pl.col("outcome").is_null())["application_id"].drop_nulls()
    reopened = replaced_by(connection, before, open_loans)
    if lost_outcomes := reopened.rows - reopened.outcomes.get("unknown", 0):
        yield notice("outcomes_replaced", count=lost_outcomes, were=verbs.were)
