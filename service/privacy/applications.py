"""The edits that erase stored applications, with the summaries and records that rest on them."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from cssvm.scoring import kind_of, round_end
from service.core.iteration import chunks
from service.core.notices import Notice, as_warnings, notice_from_stored
from service.data.application_ids import hash_id
from service.data.compact_features import FEATURES, ITS_FEATURE_NAMES, named_features
from service.data.retention import date_of
from service.data.snapshots import IS_ERASED
from service.models.record import is_training_row
from service.models.upgrade import relabelled
from service.models.versions import IS_RETIRED
from service.platform.audit.edits import Edit
from service.platform.db.tables import applications, datasets, imports, versions
from service.privacy.changes import Changes, random_id
from service.privacy.redaction import Redaction
from service.privacy.schemas import VersionName

EMPTY: dict[str, Any] = {"features": {}} | dict.fromkeys(
    ("outcome", "costs", "applied_at", "realised_profit", "outcome_at")
)


class ImportedRow(NamedTuple):
    """One revision of an application, with its import."""

    row: Row
    source: Row


# By id, an application's revisions in one data set, oldest first.
Histories = dict[str, list[ImportedRow]]


def find_applications(connection: Connection, ids: Collection[str]) -> dict[str, Histories]:
    """By data set. In two queries, since a planner without statistics would scan whole imports."""
    wanted = applications.c.application_id.in_(ids)
    others = (column for column in applications.c if column.name != "features")
    query = select(*others, FEATURES, ITS_FEATURE_NAMES).where(wanted, ~IS_ERASED)
    rows = connection.execute(query).all()
    published = select(
        *imports.c["id", "dataset_id", "sequence", "created_at"], datasets.c.name
    ).join(datasets)
    sources = {
        source.id: source
        for part in chunks({row.import_id for row in rows})
        for source in connection.execute(published.where(imports.c.id.in_(part)))
    }
    revisions = [
        ImportedRow(row, sources[row.import_id]) for row in rows if row.import_id in sources
    ]
    revisions.sort(key=lambda revision: revision.source.sequence)
    found: dict[str, Histories] = defaultdict(lambda: defaultdict(list))
    for revision in revisions:
        found[revision.source.name][revision.row.application_id].append(revision)
    return found


def add_applications(connection: Connection, changes: Changes, before: datetime | None) -> None:
    """An application's revisions go together, once the latest date among them is old enough."""
    for name, histories in find_applications(connection, changes.redaction.ids).items():
        dates = {
            key: max(date_of(row.applied_at, source.created_at) for row, source in history)
            for key, history in histories.items()
        }
        due = {key: histories[key] for key in dates if before is None or dates[key] < before}
        if not due:
            continue
        for key, history in due.items():
            empty = EMPTY | {"application_id": random_id()}
            for row, _ in history:
                changes.edits.append(Edit("applications", row.import_id, empty, row.position))
                changes.redaction.add(named_features(row))
            changes.dates.append(dates[key])
            _add_counts(changes, history)
        changes.applications += len(due)
        changes.erased_ids.update(due)
        changes.datasets.add(name)
        _add_summaries(connection, changes, name, due)
        _add_records(connection, changes, name, due, remember_ids=before is None)


def versions_holding(versions_of_set: list[Row], histories: Histories) -> set[VersionName]:
    """A kernel SVM holds support vectors, and also values and rare levels of any row it saw."""

    def was_trained_on(history: list[ImportedRow], record: dict[str, Any]) -> bool:
        snapshot = record["data"]["snapshot"]
        outcomes = [row.outcome for row, source in history if source.sequence <= snapshot]
        return bool(outcomes) and is_training_row(outcomes[-1], record.get("loan_ages"))

    def holds_one(version: Row) -> bool:
        kind = kind_of(version.record["parameters"]["chosen"]["kernel"])
        if version.retired or not kind.holds_training_rows:
            return False
        return any(was_trained_on(history, version.record) for history in histories.values())

    return {
        VersionName(model=version.model, version=version.version)
        for version in filter(holds_one, versions_of_set)
    }


def versions_of(connection: Connection, dataset: str) -> list[Row]:
    shown = versions.c["id", "model", "version", "record", "artefact_sha256", "erased_ids"]
    query = select(*shown, IS_RETIRED.label("retired")).join(datasets)
    return list(connection.execute(query.where(datasets.c.name == dataset)))


def _add_counts(changes: Changes, history: list[ImportedRow]) -> None:
    """Each revision counts from its import on, in place of the one before it."""
    for row, source in history:
        counts = changes.counts[source.dataset_id, source.sequence]
        counts.outcomes[row.outcome or "unknown"] += 1
        counts.with_outcome_at += row.outcome_at is not None
        counts.present.update(_features_present(row))
    for (replaced, _), (_, source) in pairwise(history):
        counts = changes.counts[source.dataset_id, source.sequence]
        counts.outcomes[replaced.outcome or "unknown"] -= 1
        counts.with_outcome_at -= replaced.outcome_at is not None
        counts.present.subtract(_features_present(replaced))


def _features_present(row: Row) -> list[str]:
    return [name for name, value in named_features(row).items() if value is not None]


def _add_summaries(connection: Connection, changes: Changes, name: str, due: Histories) -> None:
    """Only those that quote one of the applications are rewritten."""
    first = min(history[0].source.sequence for history in due.values())
    later = select(*imports.c["id", "summary"]).join(datasets)
    later = later.where(datasets.c.name == name, imports.c.sequence >= first)
    for import_id, stored in connection.execute(later).all():
        summary = _redacted_summary(stored, changes.redaction)
        if summary != stored:
            changes.edits.append(Edit("imports", import_id, {"summary": summary}))


def _redacted_summary(stored: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    """The stored form is changed, so that nothing else in an earlier release's summary is."""
    doubts = {name: _doubt(doubt, redaction) for name, doubt in stored["doubts"].items()}
    summary = stored | {"doubts": doubts}
    for name, rule in stored.get("notations", {}).items():
        if rule.get("largest") and redaction.has(name, rule["largest"]):
            rounded = rule | {"largest": round_end(rule["largest"], 1)}
            summary["notations"] = summary["notations"] | {name: rounded}
    return summary


def _doubt(stored: dict[str, Any] | str, redaction: Redaction) -> dict[str, Any] | str:
    if isinstance(stored, str):
        return redaction.bare_text(stored)
    return redaction.notice(Notice(**stored)).to_stored()


def _add_records(
    connection: Connection, changes: Changes, name: str, due: Histories, remember_ids: bool
) -> None:
    """A version that holds these people keeps hashes of the ids that are erased with them.

    Whoever replaces or retires it may well name them in the reason. See `naming_nobody`.
    """
    found = versions_of(connection, name)
    holding = versions_holding(found, due)
    changes.versions_holding |= holding
    for version in found:
        values: dict[str, Any] = {}
        record = _redacted(version.record, changes.redaction)
        if record != version.record:
            values["record"] = record
        if remember_ids and VersionName(model=version.model, version=version.version) in holding:
            hashes = {hash_id(key, version.artefact_sha256) for key in changes.erased_ids}
            values["erased_ids"] = sorted(hashes.union(version.erased_ids or ()))
        if values:
            changes.edits.append(Edit("versions", version.id, values))


def _redacted(stored: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    """Apart from its warnings, a record names no level that few applicants have."""
    record = relabelled(stored, redaction.label)
    notices = map(notice_from_stored, record.get("notices") or record["warnings"])
    redacted = as_warnings(map(redaction.notice, notices))
    record |= {key: redacted[key] for key in record.keys() & redacted.keys()}
    if of_policy := record.get("policy_warnings"):
        record["policy_warnings"] = record["warnings"][-len(of_policy) :]
    return record
