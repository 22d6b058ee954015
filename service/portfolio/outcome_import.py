"""Turning the loans that have ended into applications to train on."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection, Row

from service.core.application import Application
from service.core.callers import READ_DECISIONS
from service.core.errors import Conflict, InvalidInput
from service.core.fields import trimmed
from service.core.input_rules import InputRule
from service.core.notices import notice
from service.core.values import Value
from service.data.application_ids import with_padded
from service.data.reading.batches import Batch, read_applications
from service.data.reading.frames import as_record
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.schemas import Stored
from service.data.snapshots import find_snapshot, rows_with_ids
from service.data.upload import import_batch
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import get_model
from service.platform.audit.chain import append_event
from service.platform.audit.edits import last_erasure
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.tables import applications, decisions
from service.portfolio.outcomes import costs_before_adjust, resolved_loans
from service.portfolio.schemas import FeedRequest
from service.training.protection import looks_protected


def import_outcomes(context: Context, dataset: str, request: FeedRequest) -> Stored:
    """An import like any other, so doing it again replaces the loans with their latest state."""
    database = context.database
    caller = context.caller
    with database.read() as connection:
        erased_before = last_erasure(connection)
        versions = {each.version: each for each in get_model(connection, request.model).versions}
        resolved = connection.execute(resolved_loans(request.model).order_by(decisions.c.id))
        loans = list({trimmed(loan.application_id): loan for loan in resolved}.values())
    if not loans:
        raise Conflict(f"No loan of {request.model!r} has an outcome; POST /outcomes first.")
    registry, numbers = Registry(database), {each.version for each in loans}
    by_version = {
        number: registry.training_rules(request.model, number)
        if versions[number].retired
        else registry.load(request.model, number).rules
        for number in numbers
    }
    rules = by_version[loans[-1].version]
    never_features = {*versions[loans[-1].version].unused} - rules.keys()
    withheld = {number: set[str]() for number in numbers}
    if not caller.may(*READ_DECISIONS):
        withheld = _protected_inputs(versions, loans)
    withheld_names = sorted(set[str]().union(*withheld.values()))

    stored = _stored_features(database, dataset, loans) if withheld_names else {}

    def application(loan: Row, left_out: set[str]) -> Application:
        hidden = withheld[loan.version] - left_out
        made = _application(loan, by_version[loan.version], left_out | hidden)
        # What the data set has already is no secret, and must not be lost.
        earlier = stored.get(trimmed(loan.application_id), {})
        made.features |= {name: earlier[name] for name in hidden & earlier.keys()}
        return made

    def read(known: Summary) -> Batch:
        left_out = {*request.ignore, *known.ignored, *never_features} - (
            known.types.keys() - {*request.ignore}
        )
        # A feature that is new to the data set is read as the model read it.
        known = replace(known, rules=rules | {n: r for n, r in known.rules.items() if r.type})
        numbered = ((row, application(loan, left_out)) for row, loan in enumerate(loans, 1))
        batch = read_applications(numbered, UploadOptions(), known)
        batch.summary = replace(batch.summary, ignored=request.ignore)
        if estimated := sum(loan.reply["cost_source"] == "estimated" for loan in loans):
            batch.warnings.append(notice("estimated_costs", count=estimated))
        if withheld_names:
            batch.warnings.append(notice("protected_left_out", names=withheld_names))
        return batch

    def on_publishing(connection: Connection) -> None:
        if last_erasure(connection) != erased_before:
            raise Conflict("Somebody was erased meanwhile, so nothing was stored; try again.")
        details = {"model": request.model, "dataset": dataset, "rows": len(loans)}
        append_event(
            connection, "outcomes.imported", caller.name, **details, withheld=withheld_names
        )

    return import_batch(context, dataset, read, on_publishing=on_publishing)


def _stored_features(
    database: Database, dataset: str, loans: Sequence[Row]
) -> dict[str, dict[str, Value]]:
    """By id, for those of the loans that the data set holds."""
    with database.read() as connection:
        snapshot = find_snapshot(connection, dataset)
        if snapshot is None:
            return {}
        ids = with_padded(connection, applications, (loan.application_id for loan in loans))
        records = map(as_record, rows_with_ids(connection, snapshot, ids))
        return {trimmed(record["application_id"]): record["features"] for record in records}


def _protected_inputs(versions: dict[int, Version], loans: Sequence[Row]) -> dict[int, set[str]]:
    """By version, the protected features that its loans were sent with, and its model lacks.

    Whoever reports an outcome can get any approved applicant into a data set.
    """
    declared = {
        name for version in versions.values() for name in version.options.get("protected") or ()
    }
    sent = defaultdict[int, set[str]](set)
    for loan in loans:
        sent[loan.version].update(loan.application["features"])
    protected = {}
    for number, names in sent.items():
        unseen = names - {feature["name"] for feature in versions[number].features}
        protected[number] = {name for name in unseen if name in declared or looks_protected(name)}
    return protected


def _application(loan: Row, rules: dict[str, InputRule], left_out: set[str]) -> Application:
    received = loan.application
    features = {name: v for name, v in received["features"].items() if name not in left_out}
    # One by one, as they were decided: together, numbers in several spellings might be refused.
    for name, value in features.items():
        if isinstance(value, str) and name in rules and rules[name].type == "number":
            with suppress(ValueError):
                features[name] = rules[name].read(value)[0]
    if not features:
        raise InvalidInput("A loan is left with no features; ignore fewer.")
    return Application.from_stored(
        {
            "application_id": trimmed(loan.application_id),
            "features": features,
            "outcome": loan.outcome,
            "costs": received.get("costs") or costs_before_adjust(loan.reply),
            "applied_at": received.get("applied_at"),
            "realised_profit": loan.realised_profit,
        }
    )
