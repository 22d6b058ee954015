"""Turning a model's loans into applications to train on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from sqlalchemy import Connection

from service.core.application import NOT_TAKEN_UP, Application
from service.core.callers import READ_DECISIONS
from service.core.errors import Conflict, InvalidInput
from service.core.fields import trimmed
from service.core.input_rules import InputRule
from service.core.notices import Notice, notice
from service.data.reading.batches import Batch, read_applications
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.schemas import Stored
from service.data.upload import import_batch
from service.decisions.loans import Loan
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import get_model
from service.platform.audit.chain import append_event
from service.platform.audit.edits import last_erasure
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, IdempotencyKey, run_idempotently
from service.portfolio.importable_loans import Held, ImportableLoans, importable_loans
from service.portfolio.schemas import FeedRequest
from service.training.protection import looks_protected


@dataclass(frozen=True)
class _Feed:
    """The loans to import, and how to read them."""

    chosen: ImportableLoans
    # By version, how it read its features.
    rules: dict[int, dict[str, InputRule]]
    # How the latest loan's version did, and the names that it knew only as columns to ignore.
    latest_rules: dict[str, InputRule]
    never_features: set[str]
    # By version, the protected features that the caller may not see.
    withheld: dict[int, set[str]]

    @property
    def withheld_names(self) -> list[str]:
        return sorted(set[str]().union(*self.withheld.values()))

    @property
    def open_loans(self) -> int:
        return sum(loan.outcome is None for loan in self.chosen.loans)


def import_outcomes(
    context: Context,
    dataset: str,
    request: FeedRequest,
    idempotency: IdempotencyHeader | None = None,
) -> Stored:
    """An import like any other, so doing it again replaces the loans with their latest state."""
    key = idempotency and idempotency.key_for(request, dataset.encode())
    store = partial(_import, context, dataset, request, key)
    return run_idempotently(context.database, key, Stored, store)


def _import(
    context: Context, dataset: str, request: FeedRequest, key: IdempotencyKey | None
) -> Stored:
    with context.database.read() as connection:
        erased_before = last_erasure(connection)
    feed = _load_feed(context, dataset, request)

    def on_publishing(connection: Connection) -> None:
        if last_erasure(connection) != erased_before:
            raise Conflict("Somebody was erased meanwhile, so nothing was stored; try again.")
        append_event(
            connection,
            "outcomes.imported",
            context.caller,
            model=request.model,
            dataset=dataset,
            rows=len(feed.chosen.loans) + len(feed.chosen.not_taken_up),
            open_loans=feed.open_loans,
            withheld=feed.withheld_names,
        )

    read = partial(_read_batch, feed, request)
    return import_batch(context, dataset, read, key, on_publishing=on_publishing)


def _load_feed(context: Context, dataset: str, request: FeedRequest) -> _Feed:
    model = request.model
    may_read_all = context.caller.may(*READ_DECISIONS)
    with context.database.snapshot() as connection:
        versions = {version.version: version for version in get_model(connection, model).versions}
        with_open = may_read_all and not request.ended_only
        chosen = importable_loans(connection, model, dataset, with_open)
    _check_there_is_news(chosen, model)
    loans = chosen.loans
    registry = Registry(context.database)
    latest = loans[-1].version if loans else max(versions)
    numbers = {latest, *(loan.version for loan in loans)}
    rules = {number: _input_rules(registry, model, versions[number]) for number in numbers}
    never_features = {*versions[latest].unused} - rules[latest].keys()
    withheld = {} if may_read_all else _protected_inputs(versions, loans)
    return _Feed(chosen, rules, rules[latest], never_features, withheld)


def _check_there_is_news(chosen: ImportableLoans, model: str) -> None:
    """Open loans alone are none, unless they correct rows of the data set."""
    has_news = any(
        loan.outcome or trimmed(loan.application_id) in chosen.held for loan in chosen.loans
    )
    if has_news or chosen.not_taken_up:
        return
    if chosen.damaged:
        raise Conflict(notice("damaged_loans", count=chosen.damaged))
    raise Conflict(f"No loan of {model!r} has an outcome; POST /outcomes first.")


def _input_rules(registry: Registry, model: str, version: Version) -> dict[str, InputRule]:
    if version.retired:  # it has no artefact
        return registry.training_rules(model, version.version)
    return registry.load(model, version.version).rules


def _read_batch(feed: _Feed, request: FeedRequest, known: Summary) -> Batch:
    """Read the loans for a data set of which this is `known`."""
    chosen = feed.chosen
    left_out = {*request.ignore} | ({*known.ignored, *feed.never_features} - known.types.keys())

    def application(loan: Loan) -> Application:
        hidden = feed.withheld.get(loan.version, set()) - left_out
        made = _application(loan, feed.rules[loan.version], left_out | hidden)
        # What the data set has already is no secret, and must not be lost.
        if held := chosen.held.get(trimmed(loan.application_id)):
            earlier = held["features"]
            made.features |= {name: earlier[name] for name in hidden & earlier.keys()}
        return made

    # A feature that is new to the data set is read as the model read it.
    own_rules = {name: rule for name, rule in known.rules.items() if rule.type}
    never_loans = (_as_not_taken_up(held, left_out) for held in chosen.not_taken_up)
    numbered = enumerate(chain(map(application, chosen.loans), never_loans), 1)
    rules = feed.latest_rules | own_rules
    batch = read_applications(numbered, UploadOptions(), replace(known, rules=rules))
    incomplete = {request.model: chosen.incomplete_months}
    batch.summary = replace(batch.summary, ignored=request.ignore, incomplete_months=incomplete)
    batch.warnings += _warnings(feed, request)
    return batch


def _warnings(feed: _Feed, request: FeedRequest) -> Iterator[Notice]:
    chosen = feed.chosen
    if estimated := sum(loan.cost_source == "estimated" for loan in chosen.loans):
        yield notice("estimated_costs", count=estimated)
    if chosen.damaged:
        yield notice("damaged_loans", count=chosen.damaged)
    if feed.withheld_names:
        yield notice("protected_left_out", names=feed.withheld_names)
    if feed.open_loans:
        yield notice("open_loans_imported", count=feed.open_loans)
    if chosen.open_left_out:
        key = "open_loans_left_out" if request.ended_only else "open_loans_left_out.by_scope"
        yield notice(key, count=chosen.open_left_out)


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
            "applied_at": _start_of(loan),
            "outcome_at": loan.outcome_at,
            "realised_profit": loan.realised_profit,
        }
    )


def _start_of(loan: Loan) -> str:
    """As it was sent, with any time of day, unless that is after the loan's decision."""
    sent = loan.application.get("applied_at") or ""
    return sent if sent.startswith(loan.start) else loan.start


def _as_not_taken_up(held: Held, left_out: set[str]) -> Application:
    features = {name: value for name, value in held["features"].items() if name not in left_out}
    ending = {"outcome": NOT_TAKEN_UP, "outcome_at": None, "realised_profit": None}
    return Application.from_stored(held | ending | {"features": features})
