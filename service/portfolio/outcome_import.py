"""Turning the loans that have ended into applications to train on."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection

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
from service.decisions.loans import Loan, count_ended_loans, ended_loans
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import get_model
from service.platform.audit.chain import append_event
from service.platform.audit.edits import last_erasure
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.tables import IS_ERASED_DECISION, applications, outcomes
from service.portfolio.schemas import FeedRequest
from service.training.protection import looks_protected


@dataclass(frozen=True)
class _Feed:
    """The loans to import, oldest first, and how to read them."""

    loans: list[Loan]
    # By version, how it read its features.
    rules: dict[int, dict[str, InputRule]]
    # The names that the latest loan's version knew only as columns to ignore.
    never_features: set[str]
    # By version, the protected features that the caller may not see.
    withheld: dict[int, set[str]]
    # How many more loans have ended, but have a damaged decision.
    damaged: int

    @property
    def withheld_names(self) -> list[str]:
        return sorted(set[str]().union(*self.withheld.values()))


def import_outcomes(context: Context, dataset: str, request: FeedRequest) -> Stored:
    """An import like any other, so doing it again replaces the loans with their latest state."""
    with context.database.read() as connection:
        erased_before = last_erasure(connection)
    feed = _load_feed(context, request.model)
    stored = _stored_features(context.database, dataset, feed.loans) if feed.withheld_names else {}

    def on_publishing(connection: Connection) -> None:
        if last_erasure(connection) != erased_before:
            raise Conflict("Somebody was erased meanwhile, so nothing was stored; try again.")
        append_event(
            connection,
            "outcomes.imported",
            context.caller.name,
            model=request.model,
            dataset=dataset,
            rows=len(feed.loans),
            withheld=feed.withheld_names,
        )

    read = partial(_read_batch, feed, stored, request.ignore)
    return import_batch(context, dataset, read, on_publishing=on_publishing)


def _load_feed(context: Context, model: str) -> _Feed:
    with context.database.snapshot() as connection:
        versions = {version.version: version for version in get_model(connection, model).versions}
        loans, damaged = _importable_loans(connection, model)
    if damaged and not loans:
        raise Conflict(notice("damaged_loans", count=damaged))
    if not loans:
        raise Conflict(f"No loan of {model!r} has an outcome; POST /outcomes first.")
    registry = Registry(context.database)
    numbers = {loan.version for loan in loans}
    rules = {number: _input_rules(registry, model, versions[number]) for number in numbers}
    latest = loans[-1].version
    never_features = {*versions[latest].unused} - rules[latest].keys()
    withheld = {} if context.caller.may(*READ_DECISIONS) else _protected_inputs(versions, loans)
    return _Feed(loans, rules, never_features, withheld, damaged)


def _importable_loans(connection: Connection, model: str) -> tuple[list[Loan], int]:
    """The loans, oldest first, and how many were left out as damaged."""
    chosen = (outcomes.c.model == model) & ~IS_ERASED_DECISION
    loans = list(ended_loans(connection, chosen, with_application=True))
    loans.sort(key=lambda loan: loan.row_id)
    damaged = count_ended_loans(connection, chosen) - len(loans)
    # Of ids that differ only in an earlier release's padding, the last counts.
    by_id = {trimmed(loan.application_id): loan for loan in loans}
    return list(by_id.values()), damaged


def _input_rules(registry: Registry, model: str, version: Version) -> dict[str, InputRule]:
    if version.retired:  # it has no artefact
        return registry.training_rules(model, version.version)
    return registry.load(model, version.version).rules


def _read_batch(
    feed: _Feed, stored: dict[str, dict[str, Value]], ignore: list[str], known: Summary
) -> Batch:
    """Read the loans for a data set of which this is `known`, and which has `stored` features."""
    left_out = {*ignore} | ({*known.ignored, *feed.never_features} - known.types.keys())

    def application(loan: Loan) -> Application:
        hidden = feed.withheld.get(loan.version, set()) - left_out
        made = _application(loan, feed.rules[loan.version], left_out | hidden)
        # What the data set has already is no secret, and must not be lost.
        earlier = stored.get(trimmed(loan.application_id), {})
        made.features |= {name: earlier[name] for name in hidden & earlier.keys()}
        return made

    # A feature that is new to the data set is read as the model read it.
    own_rules = {name: rule for name, rule in known.rules.items() if rule.type}
    rules = feed.rules[feed.loans[-1].version] | own_rules
    numbered = enumerate(map(application, feed.loans), 1)
    batch = read_applications(numbered, UploadOptions(), replace(known, rules=rules))
    batch.summary = replace(batch.summary, ignored=ignore)
    if estimated := sum(loan.cost_source == "estimated" for loan in feed.loans):
        batch.warnings.append(notice("estimated_costs", count=estimated))
    if feed.damaged:
        batch.warnings.append(notice("damaged_loans", count=feed.damaged))
    if feed.withheld_names:
        batch.warnings.append(notice("protected_left_out", names=feed.withheld_names))
    return batch


def _stored_features(
    database: Database, dataset: str, loans: Sequence[Loan]
) -> dict[str, dict[str, Value]]:
    """The features by id, for those of the loans that the data set holds."""
    with database.read() as connection:
        snapshot = find_snapshot(connection, dataset)
        if snapshot is None:
            return {}
        ids = with_padded(connection, applications, (loan.application_id for loan in loans))
        records = map(as_record, rows_with_ids(connection, snapshot, ids))
        return {trimmed(record["application_id"]): record["features"] for record in records}


def _protected_inputs(versions: dict[int, Version], loans: Sequence[Loan]) -> dict[int, set[str]]:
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


def _application(loan: Loan, rules: dict[str, InputRule], left_out: set[str]) -> Application:
    received = loan.application
    features = {name: value for name, value in received["features"].items() if name not in left_out}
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
            "costs": received.get("costs") or loan.costs,
            "applied_at": received.get("applied_at"),
            "realised_profit": loan.realised_profit,
        }
    )
