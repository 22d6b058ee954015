"""Storing and reading versions, and choosing the one that is live."""

import hashlib
from dataclasses import dataclass

from sqlalchemy import Connection, Row, Select, bindparam, insert, select, update

from service.db.audit_chain import append_event
from service.db.engine import insert_if_new
from service.db.paging import Page, Paging, page_of
from service.db.row_digests import digest_rows
from service.db.tables import activations, models, versions
from service.domain.errors import NotFound
from service.models.challenges import current_challenge, record_challenge
from service.models.metrics import Metrics
from service.models.record import VersionRecord
from service.models.schemas import Activation, Model, ModelSummary, Version, VersionSummary

BY_NAME = select(models).where(models.c.name == bindparam("name"))


@dataclass(frozen=True)
class NewVersion:
    dataset_id: int
    artefact: bytes
    metrics: Metrics
    record: VersionRecord
    # A training's, for later revisions.
    test_scores: bytes | None = None


def add_version(
    connection: Connection,
    name: str,
    new: NewVersion,
    job_id: str,
    caller: str,
    kind: str = "training",
) -> int:
    """Store the model's next version, and return its number. Nothing ever changes it.

    `kind` is the job's.
    """
    insert_if_new(connection, models, name=name, last_version=0)
    count = (
        update(models).where(models.c.name == name).values(last_version=models.c.last_version + 1)
    )
    number: int = connection.execute(count.returning(models.c.last_version)).scalar_one()
    sha256 = hashlib.sha256(new.artefact).hexdigest()
    store = insert(versions).values(
        model=name,
        version=number,
        dataset_id=new.dataset_id,
        created_by=caller,
        metrics=new.metrics,
        record={"job_id": job_id, **new.record},
        artefact=new.artefact,
        artefact_sha256=sha256,
    )
    row_id = connection.execute(store.returning(versions.c.id)).scalar_one()
    details = {"job_id": job_id, "model": name, "version": number, "artefact_sha256": sha256}
    covers = [digest_rows(connection, "versions", row_id)]
    append_event(connection, f"{kind}.succeeded", caller, **details, covers=covers)
    return number


def activate(
    connection: Connection, name: str, number: int, caller: str, reason: str | None
) -> Activation:
    """Make a version live, and return the activation that is then in force."""
    model = find_model(connection, name, lock=True)
    check_version(model, number)
    if model.active_version != number:
        connection.execute(
            update(models).where(models.c.id == model.id).values(active_version=number)
        )
        change = {
            "model": name,
            "version": number,
            "previous_version": model.active_version,
            "reason": reason,
        }
        store = insert(activations).values(**change, activated_by=caller)
        row_id = connection.execute(store.returning(activations.c.id)).scalar_one()
        covers = [digest_rows(connection, "activations", row_id)]
        append_event(connection, "version.activated", caller, **change, covers=covers)
    if model.challenger_version == number:
        record_challenge(connection, name, number, 0, caller, "It was made live")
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


def list_models(connection: Connection, paging: Paging) -> Page[ModelSummary]:
    rows, cursor = page_of(connection, select(models), models.c.id, paging)
    summaries = select(*versions.c["version", "created_at", "created_by", "metrics"]).order_by(
        "version"
    )
    items = [
        ModelSummary(
            name=row["name"],
            active_version=row["active_version"],
            challenger=current_challenge(connection, row["name"]),
            versions=[
                VersionSummary.model_validate(each)
                for each in connection.execute(
                    summaries.where(versions.c.model == row["name"])
                ).mappings()
            ],
        )
        for row in rows
    ]
    return Page(items=items, next=cursor)


def get_model(connection: Connection, name: str, evidence: bool = True) -> Model:
    active = find_model(connection, name).active_version
    rows = connection.execute(_records(name).order_by(versions.c.version))
    found, challenger = [_version(row) for row in rows], current_challenge(connection, name)
    for each in () if evidence else found:
        each.evidence = None
    return Model(name=name, active_version=active, challenger=challenger, versions=found)


def get_version(connection: Connection, name: str, number: int) -> Version:
    check_version(find_model(connection, name), number)
    return _version(connection.execute(_records(name).where(versions.c.version == number)).one())


def list_activations(connection: Connection, name: str, paging: Paging) -> Page[Activation]:
    find_model(connection, name)
    query = select(activations).where(activations.c.model == name)
    rows, cursor = page_of(connection, query, activations.c.id, paging)
    return Page(items=[Activation.model_validate(row) for row in rows], next=cursor)


def _records(name: str) -> Select:
    shown = ("model", "version", "created_at", "created_by", "metrics", "artefact_sha256", "record")
    return select(*versions.c[shown]).where(versions.c.model == name)


def _version(row: Row) -> Version:
    columns = row._asdict()
    written = columns.pop("record")
    return Version(**columns, **written)
