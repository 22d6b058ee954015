"""What an upload does to the data set that it joins."""

from collections.abc import Iterable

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


def replaced_by(connection: Connection, before: Snapshot | None, ids: Iterable[str]) -> Summary:
    """The counts of the stored applications that have these ids."""
    if before is None:
        return Summary()
    types = {name: rule.type for name, rule in before.summary.rules.items()}
    return counts_of(as_frames(rows_with_ids(connection, before, ids), types))


def with_ids_as_stored(connection: Connection, before: Snapshot | None, batch: Batch) -> Batch:
    """So that an id replaces the application which an earlier release stored with padding."""
    if before is None:
        return batch
    query = select(applications.c.application_id).where(has_padded_id(applications))
    padded = connection.scalars(query).all()
    sent = set(batch.frame["application_id"]) if padded else set()
    spellings = {form for key in padded if trimmed(key) in sent for form in (key, trimmed(key))}
    held = {row[0] for row in rows_with_ids(connection, before, spellings)}
    as_stored = {trimmed(key): key for key in held if trimmed(key) not in held}
    if as_stored:
        batch.frame = batch.frame.with_columns(pl.col("application_id").replace(as_stored))
    return batch


def check_fits(known: Summary, added: Summary, replaced: Summary) -> None:
    """The upload was read by the data set's rules, but another may have changed them since."""
    if (rows := known.rows + added.rows - replaced.rows) > MAX_ROWS:
        raise InvalidInput(
            f"A data set can have at most {MAX_ROWS:,} applications, and this would make {rows:,}."
        )
    for name in known.rules.keys() & added.rules.keys():
        old, new = known.rules[name], added.rules[name]
        if old.type and new.type and old.type != new.type:
            raise Conflict(
                f"Another import has just made {name!r} a {old.type}; send this one again."
            )
        if old.unit and new.unit and old.unit != new.unit:
            raise Conflict(f"Another import has just given {name!r} another unit; check this one.")


def change_warnings(
    connection: Connection, before: Snapshot | None, batch: Batch, dry_run: bool = False
) -> list[Notice]:
    if before is None:
        return []
    known, sent, ids = before.summary, batch.summary.types, batch.frame["application_id"]
    rules = batch.summary.rules
    were, counts, stops = (
        ("would be", "would count", "would stop") if dry_run else ("were", "counts", "stops")
    )
    warnings = [
        notice("new_feature", name, counts=counts) for name in sent if name not in known.rules
    ]
    for name in known.types:
        if name in batch.summary.ignored:
            warnings.append(notice("feature_ignored", name, stops=stops))
        elif name not in sent:
            warnings.append(notice("feature_absent", name, counts=counts))
        elif known.rules[name].type and (
            new := {*rules[name].missing} - {*known.rules[name].missing}
        ):
            warnings.append(notice("newly_missing", name, spelling=min(new), counts=counts))
    if nameless := ids.null_count():
        are = "would be" if dry_run else "are now"
        warnings.append(
            notice("rows_without_id", count=nameless, earlier=known.rows, were=were, are=are)
        )
    open_loans = batch.frame.filter(pl.col("outcome").is_null())["application_id"].drop_nulls()
    reopened = replaced_by(connection, before, open_loans)
    if lost := reopened.rows - reopened.outcomes.get("unknown", 0):
        warnings.append(notice("outcomes_replaced", count=lost, were=were))
    return warnings
