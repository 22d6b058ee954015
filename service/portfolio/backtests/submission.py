"""Turning a request for a back-test into a queued job, or refusing it with nothing stored."""

from collections.abc import Collection
from functools import partial

from service.core.errors import Fault, InvalidInput, invalid
from service.core.formatting import quote
from service.data.snapshots import get_snapshot, lock_snapshot
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import get_version
from service.platform.context import Context
from service.platform.db.idempotency import (
    IdempotencyHeader,
    IdempotencyKey,
    run_idempotently,
    store_reply,
)
from service.platform.jobs.queue import JobSubject, enqueue
from service.platform.jobs.schemas import Job
from service.portfolio.backtests.job import BACKTEST
from service.portfolio.backtests.schemas import MAX_GROUPS, BacktestRequest
from service.portfolio.backtests.sources import decisions_in_period


def submit_backtest(
    context: Context,
    name: str,
    request: BacktestRequest,
    idempotency: IdempotencyHeader | None = None,
) -> Job:
    key = idempotency and idempotency.key_for(request.model_dump_json().encode())
    submit = partial(_submit, context, name, request, key)
    return run_idempotently(context.database, key, Job, submit)


def _submit(
    context: Context, name: str, request: BacktestRequest, key: IdempotencyKey | None
) -> Job:
    first, second = request.versions
    if first == second:
        raise InvalidInput(
            f"Version {first} cannot be back-tested against itself; choose two different versions."
        )
    database = context.database
    with database.read() as connection:
        versions = [get_version(connection, name, number) for number in request.versions]
        snapshot = get_snapshot(connection, request.dataset) if request.dataset else None
        if not (snapshot or connection.scalar(decisions_in_period(name, request).limit(1))):
            raise InvalidInput(
                f"{name!r} has no stored decision in this period; name a dataset to test on."
            )
    artefacts = [Registry(database).load(name, number) for number in request.versions]
    if snapshot:
        known = set(snapshot.summary.types)
    else:
        known = {feature for artefact in artefacts for feature in artefact.known_names}
    known.update(artefacts[1].derived.texts)
    needed = {feature for artefact in artefacts for feature in artefact.always_needed}
    _check_names(request, known, needed)
    stored = request.model_dump(mode="json")
    stored["amount"] = request.amount or _default_amount(known)
    if request.groups is None:
        stored["groups"] = _default_groups(versions, known)
    with database.write() as connection:
        if snapshot:
            lock_snapshot(connection, snapshot)
        sequence = snapshot.sequence if snapshot else None
        subject = JobSubject(name, request.dataset, sequence)
        job = enqueue(connection, BACKTEST.name, stored, context.caller, subject)
        return store_reply(connection, key, job)


def _default_amount(known: set[str]) -> str | None:
    return min((name for name in known if name.lower() == "amount"), default=None)


def _default_groups(versions: list[Version], known: set[str]) -> list[str]:
    """The features that either version protects or groups by."""
    names: list[str] = []
    for version in versions:
        names += version.options.get("protected") or ()
        names += version.options.get("groups") or ()
    return [name for name in dict.fromkeys(names) if name in known][:MAX_GROUPS]


def _check_names(request: BacktestRequest, known: set[str], needed: Collection[str]) -> None:
    named = {"groups": request.groups or [], "amount": [request.amount] if request.amount else []}
    faults = [
        Fault(None, "dataset", f"lacks the feature {quote(name)}, which a version needs")
        for name in sorted({*needed} - known)
    ]
    faults += [
        Fault(None, option, f"{quote(name)} is not a feature of these applications")
        for option, names in named.items()
        for name in names
        if name not in known
    ]
    if faults:
        raise invalid(faults)
