"""The edits that erase stored applications, with the summaries and records that rest on them."""

from collections import Counter, defaultdict
from collections.abc import Collection
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from cssvm.scoring import round_outwards
from service.audit.edits import Edit
from service.datasets.changes import replaced_by
from service.datasets.snapshots import IS_ERASED, get_snapshot
from service.db.tables import applications, datasets, imports, versions
from service.domain.chunks import chunks
from service.domain.notices import Notice, as_warnings, notice_from_stored
from service.ingest.summary import Summary
from service.models.versions import IS_RETIRED
from service.privacy.changes import Changes, random_id
from service.privacy.redaction import Redaction
from service.privacy.schemas import VersionName

EMPTY: dict[str, Any] = {"features": {}} | dict.fromkeys(
    ("outcome", "costs", "applied_at", "realised_profit")
)


class Stored(NamedTuple):
    """One revision of an application, with its import."""

    row: Row
    source: Row


# By id, an application's revisions in one data set, oldest first.
Histories = dict[str, list[Stored]]


def find_applications(connection: Connection, ids: Collection[str]) -> dict[str, Histories]:
    """By data set. In two queries, since a planner without statistics would scan whole imports."""
    wanted = applications.c.application_id.in_(ids)
    rows = connection.execute(select(applications).where(wanted, ~IS_ERASED)).all()
    published = select(*imports.c["id", "sequence", "created_at"], datasets.c.name).join(datasets)
    sources = {
        each.id: each
        for part in chunks({row.import_id for row in rows})
        for each in connection.execute(published.where(imports.c.id.in_(part)))
    }
    stored = [Stored(row, sources[row.import_id]) for row in rows if row.import_id in sources]
    found: dict[str, Histories] = defaultdict(lambda: defaultdict(list))
    for each in sorted(stored, key=lambda each: each.source.sequence):
        found[each.source.name][each.row.application_id].append(each)
    return found


def date_of(applied_at: str | None, imported_at: datetime) -> datetime:
    moment = datetime.fromisoformat(applied_at) if applied_at else imported_at
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def add_applications(connection: Connection, changes: Changes, before: datetime | None) -> None:
    """An application's revisions go together, once the latest date among them is old enough."""
    for name, histories in find_applications(connection, changes.redaction.ids).items():
        dates = {
            key: max(date_of(each.row.applied_at, each.source.created_at) for each in history)
            for key, history in histories.items()
        }
        due = {key: histories[key] for key in dates if before is None or dates[key] < before}
        if not due:
            continue
        for key, history in due.items():
            empty = EMPTY | {"application_id": random_id()}
            for row, _ in history:
                changes.edits.append(Edit("applications", row.import_id, empty, row.position))
                changes.redaction.add(row.features)
            changes.dates.append(dates[key])
        changes.applications += len(due)
        changes.erased_ids.update(due)
        changes.datasets.add(name)
        _add_summaries(connection, changes, name, due)
        _add_records(connection, changes, name, due)


def versions_holding(versions_of_set: list[Row], histories: Histories) -> set[VersionName]:
    """A kernel SVM holds support vectors, and also values and rare levels of any row it saw."""

    def was_trained_on(history: list[Stored], snapshot: int) -> bool:
        then = [each.row.outcome for each in history if each.source.sequence <= snapshot]
        return bool(then and then[-1])

    return {
        VersionName(model=each.model, version=each.version)
        for each in versions_of_set
        if not each.retired and each.record["parameters"]["chosen"]["kernel"] != "scorecard"
        if any(was_trained_on(h, each.record["data"]["snapshot"]) for h in histories.values())
    }


def versions_of(connection: Connection, dataset: str) -> list[Row]:
    shown = *versions.c["id", "model", "version", "record"], IS_RETIRED.label("retired")
    return list(connection.execute(select(*shown).join(datasets).where(datasets.c.name == dataset)))


def _add_summaries(connection: Connection, changes: Changes, name: str, due: Histories) -> None:
    """Every snapshot that had one of the applications loses it."""
    holding, gone = {each.source.sequence for h in due.values() for each in h}, Summary()
    later = select(*imports.c["id", "sequence", "summary"]).join(datasets)
    later = later.where(datasets.c.name == name, imports.c.sequence >= min(holding))
    for import_id, sequence, stored in connection.execute(later.order_by("sequence")).all():
        if sequence in holding:
            gone = replaced_by(connection, get_snapshot(connection, name, sequence), due)
        summary = _without(stored, gone, changes.redaction)
        changes.edits.append(Edit("imports", import_id, {"summary": summary}))


def _without(stored: dict[str, Any], gone: Summary, redaction: Redaction) -> dict[str, Any]:
    """The stored form is changed, so that nothing else in an earlier release's summary is."""
    for name, rule in stored.get("notations", {}).items():
        if rule.get("largest") and redaction.has(name, rule["largest"]):
            rule["largest"] = round_outwards(rule["largest"], 1)
    return stored | {
        "outcomes": dict(Counter(stored["outcomes"]) - Counter(gone.outcomes)),
        "present": dict(Counter(stored["present"]) - Counter(gone.present)),
        "doubts": {name: _doubt(each, redaction) for name, each in stored["doubts"].items()},
        "erased": stored.get("erased", 0) + gone.rows,
    }


def _doubt(stored: dict[str, Any] | str, redaction: Redaction) -> dict[str, Any] | str:
    if isinstance(stored, str):
        return redaction.bare_text(stored)
    return redaction.notice(Notice(**stored)).to_stored()


def _add_records(connection: Connection, changes: Changes, name: str, due: Histories) -> None:
    found = versions_of(connection, name)
    changes.versions_holding |= versions_holding(found, due)
    for each in found:
        if (record := _redacted(each.record, changes.redaction)) != each.record:
            changes.edits.append(Edit("versions", each.id, {"record": record}))


def _redacted(stored: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    """Apart from its warnings, a record names no level that few applicants have."""
    record = deepcopy(stored)
    notices = map(notice_from_stored, record.get("notices") or record["warnings"])
    redacted = as_warnings(map(redaction.notice, notices))
    record |= {key: redacted[key] for key in record.keys() & redacted.keys()}
    if of_policy := record.get("policy_warnings"):
        record["policy_warnings"] = record["warnings"][-len(of_policy) :]
    evidence = record.get("evidence", {})
    labelled = [
        *((each["column"], each["groups"], "group") for each in evidence.get("groups", [])),
        *((each["feature"], each["groups"], "group") for each in record.get("fairness", [])),
        *(
            (e["feature"], e["bands"], "value")
            for e in evidence.get("effects", {}).get("features", [])
        ),
    ]
    for feature, entries, key in labelled:
        for each in entries:
            each[key] = redaction.label(feature, each[key])
    return record
