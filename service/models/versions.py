"""Storing and reading versions, and choosing the one that is live."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, case, func, insert, select, update

from service.core.callers import Caller
from service.core.errors import Conflict, NotFound
from service.core.notices import notice
from service.data.application_ids import naming_nobody
from service.data.erased_counts import loans_left
from service.models.challenges import current_challenge, end_challenge
from service.models.metrics import Metrics
from service.models.record import VersionRecord
from service.models.schemas import Activation, Model, ModelSummary, Version, VersionSummary
from service.models.upgrade import upgrade_record, with_limit_method
from service.platform.audit.chain import append_event
from service.platform.audit.row_digests import cover_rows
from service.platform.db.engine import insert_if_new
from service.platform.db.paging import Page, Paging, page_of
from service.platform.db.tables import activations, imports, models, versions

BY_NAME = select(models).where(models.c.name == bindparam("name"))
IS_RETIRED = func.length(versions.c.artefact) == 0
# Joins a version to the import whose summary describes the snapshot that it was trained on.
TRAINED_ON = (imports.c.dataset_id == versions.c.dataset_id) & (
    imports.c.sequence == versions.c.record["data", "snapshot"].as_integer()
)
_RECORD = versions.c.record
_ENDED_THEN = func.coalesce(
    _RECORD["data", "with_outcome"].as_integer(), _RECORD["data", "rows"].as_integer()
)
_ENDED_ERASED = _ENDED_THEN - loans_left("good") - loans_left("bad")
_OPEN_ERASED = case(
    (
        _RECORD["loan_ages", "treatment"].as_string() == "split",
        _RECORD["data", "without_outcome"].as_integer() - loans_left("unknown"),
    ),
    else_=0,
)
_ERASED = select(_ENDED_ERASED + _OPEN_ERASED).select_from(imports).where(TRAINED_ON)
_ERASED_ROWS = func.coalesce(_ERASED.scalar_subquery(), 0)
SUMMARIES = select(
    *versions.c["version", "created_at", "created_by", "metrics"],
    IS_RETIRED.label("retired"),
    _ERASED_ROWS.label("erased_rows"),
)


@dataclass(frozen=True)
class NewVersion:
    dataset_id: int
    artefact: bytes
    metrics: Metrics
    record: VersionRecord
    # A training's, for later revisions.
    test_scores: bytes | None = None


def lock_or_add_model(connection: Connection, name: str) -> Row:
    insert_if_new(connection, models, name=name, last_version=0)
    return find_model(connection, name, lock=True)


def add_version(
    connection: Connection,
    name: str,
    new: NewVersion,
    job_id: str,
    caller: Caller,
    kind: str = "training",
) -> int:
    """Store the model's next version, and return its number.

    `kind` is the job's.
    """
    count = (
        update(models).where(models.c.name == name).values(last_version=models.c.last_version + 1)
    )
    number: int = connection.execute(count.returning(models.c.last_version)).scalar_one()
    sha256 = hashlib.sha256(new.artefact).hexdigest()
    store = insert(versions).values(
        model=name,
        version=number,
        dataset_id=new.dataset_id,
        created_by=caller.name,
        metrics=new.metrics,
        record={"job_id": job_id, **new.record},
        artefact=new.artefact,
        artefact_sha256=sha256,
    )
    row_id = connection.execute(store.returning(versions.c.id)).scalar_one()
    details = {"job_id": job_id, "model": name, "version": number, "artefact_sha256": sha256}
    covers = [cover_rows(connection, "versions", row_id)]
    append_event(connection, f"{kind}.succeeded", caller, **details, covers=covers)
    return number


def activate(
    connection: Connection,
    name: str,
    number: int,
    caller: Caller,
    reason: str | None,
    accepted: Sequence[str] = (),
) -> Activation:
    """Make a version live, and return the activation that is then in force.

    `accepted` are the codes of its blockers.
    """
    model = find_model(connection, name, lock=True)
    check_can_decide(connection, model, number)
    if model.active_version != number:
        connection.execute(
            update(models).where(models.c.id == model.id).values(active_version=number)
        )
        change = {
            "model": name,
            "version": number,
            "previous_version": model.active_version,
            "reason": naming_nobody(connection, reason),
        }
        store = insert(activations).values(**change, activated_by=caller.name)
        row_id = connection.execute(store.returning(activations.c.id)).scalar_one()
        covers = [cover_rows(connection, "activations", row_id)]
        details = change | ({"accepted": list(accepted)} if accepted else {})
        append_event(connection, "version.activated", caller, **details, covers=covers)
    if model.challenger_version == number:
        end_challenge(connection, name, number, caller, "It was made live")
    latest = (
        select(activations).where(activations.c.model == name).order_by(activations.c.id.desc())
    )
    return Activation.model_validate(connection.execute(latest.limit(1)).mappings().one())


def find_model(connection: Connection, name: str, lock: bool = False) -> Row:
    query = BY_NAME.with_for_update() if lock else BY_NAME
    if model := connection.execute(query, {"name": name}).first():
        return model
    raise NotFound(f"There is no model named {name!r}; check the name, or train it first.")


def check_version(model: Row, number: int) -> None:
    if number > model.last_version:
        raise NotFound(
            f"{model.name!r} has no version {number}; its latest is {model.last_version}."
        )


def check_can_decide(connection: Connection, model: Row, number: int) -> None:
    check_version(model, number)
    is_serving = number in (model.active_version, model.challenger_version)
    if not is_serving and is_retired(connection, model.name, number):
        raise retired_error(model.name, number)


def is_retired(connection: Connection, name: str, number: int) -> bool:
    query = select(IS_RETIRED).where(versions.c.model == name, versions.c.version == number)
    return bool(connection.scalar(query))


def retired_error(name: str, number: int) -> Conflict:
    return Conflict(notice("version_retired", name, version=number))


def list_models(connection: Connection, paging: Paging) -> Page[ModelSummary]:
    rows, cursor = page_of(connection, select(models), models.c.id, paging)
    items = [
        ModelSummary(
            name=row["name"],
            active_version=row["active_version"],
            challenger=current_challenge(connection, row["name"]),
            versions=_version_summaries(connection, row["name"]),
        )
        for row in rows
    ]
    return Page(items=items, next=cursor)


def _version_summaries(connection: Connection, name: str) -> list[VersionSummary]:
    query = SUMMARIES.where(versions.c.model == name).order_by("version")
    return [VersionSummary.model_validate(row) for row in connection.execute(query).mappings()]


def get_model(connection: Connection, name: str, evidence: bool = True) -> Model:
    active = find_model(connection, name).active_version
    rows = connection.execute(_records(name).order_by(versions.c.version))
    found = [_version(row) for row in rows]
    if not evidence:
        for version in found:
            version.evidence = None
    challenger = current_challenge(connection, name)
    return Model(name=name, active_version=active, challenger=challenger, versions=found)


def get_version(connection: Connection, name: str, number: int) -> Version:
    check_version(find_model(connection, name), number)
    return _version(connection.execute(_records(name).where(versions.c.version == number)).one())


def stored_record(connection: Connection, name: str, number: int) -> dict[str, Any]:
    """The record in today's form. The caller must have checked that the version exists."""
    query = select(versions.c.record).filter_by(model=name, version=number)
    return upgrade_record(connection.execute(query).scalar_one())


def list_activations(connection: Connection, name: str, paging: Paging) -> Page[Activation]:
    find_model(connection, name)
    query = select(activations).where(activations.c.model == name)
    rows, cursor = page_of(connection, query, activations.c.id, paging)
    return Page(items=[Activation.model_validate(row) for row in rows], next=cursor)


def _records(name: str) -> Select:
    shown = versions.c["model", "artefact_sha256", "record"]
    return SUMMARIES.add_columns(*shown).where(versions.c.model == name)


def _version(row: Row) -> Version:
    """The record as it was stored, with the row's columns.

    It gains only its limits' method, so that a policy that is sent back keeps its meaning.
    """
    columns = row._asdict()
    written = columns.pop("record")
    return Version(**columns, **with_limit_method(written, "profit"))
