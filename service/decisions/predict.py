"""The decision flow, for a batch of requests that share one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Self

from service.access.keys import DRY_RUN, Caller, Scope
from service.db.engine import OUTAGE_ERRORS, Database
from service.db.idempotency import IdempotencyHeader, IdempotencyKey, earlier_replies, store_replies
from service.decisions.deciding import decide_inputs
from service.decisions.inputs import Input, read_inputs
from service.decisions.schemas import READING, Action, Decision, Prediction, PredictionRequest
from service.decisions.store import decision_rows, store_decisions
from service.domain.application import Application
from service.domain.errors import Forbidden, InvalidInput, ServiceError, invalid
from service.domain.fields import new_id
from service.domain.json_parsing import parse_json
from service.models.registry import Registry
from service.models.serving import Serving, find_serving

NEEDS_PREDICT = "This route needs a key with the scope predict, unless it is a dry run."
NEEDS_MORE = f"A dry run needs a key with the scope {' or '.join(DRY_RUN)}."


@dataclass(frozen=True)
class PredictRequest:
    """One call for decisions, by API, console or command. `PredictionRequest` is a JSON body."""

    model: str
    version: int | None
    applications: Sequence[Application]
    caller: str
    idempotency_key: IdempotencyKey | None = None
    # What a fault calls each application, if not its place from 1.
    rows: Sequence[int] | None = None
    explain: bool = False
    dry_run: bool = False
    governed: bool = False
    # For the parts of a file, which must all get the same versions.
    serving: Serving | None = None

    @classmethod
    def parse(
        cls, caller: Caller, governed: bool, idempotency: IdempotencyHeader | None, data: bytes
    ) -> Self:
        if not caller.may(Scope.PREDICT) and b"dry_run" not in data:
            raise Forbidden(NEEDS_PREDICT)
        body = parse_json(data, PredictionRequest)
        check_scope(caller, body.dry_run)
        key = idempotency.key_for(body) if idempotency and not body.dry_run else None
        options = body.explain, body.dry_run, governed
        return cls(body.model, body.version, body.applications, caller.name, key, None, *options)


def check_scope(caller: Caller, dry_run: bool) -> None:
    """A key that may only predict must not be able to avoid the log."""
    if not (caller.may(*DRY_RUN) if dry_run else caller.may(Scope.PREDICT)):
        raise Forbidden(NEEDS_MORE if dry_run else NEEDS_PREDICT)


@dataclass
class PredictResult:
    """The reply as JSON, or why there is none."""

    request: PredictRequest
    reply: str = ""
    error: Exception | None = None
    # None for a repeat, which decides nothing.
    prediction: Prediction | None = None
    # For each application: the version that decides it, and what that version reads.
    inputs: list[tuple[int, Input]] = field(default_factory=list)

    def reply_and_actions(self) -> tuple[str, list[Action]]:
        """The actions are those that were stored. Or it raises the error."""
        if self.error:
            raise self.error
        decisions = (
            self.prediction.decisions if self.prediction and not self.request.dry_run else []
        )
        return self.reply, [each.decision for each in decisions]


def predict(database: Database, registry: Registry, request: PredictRequest) -> Prediction:
    [result] = predict_batch(database, registry, [request])
    if result.error:
        raise result.error
    return result.prediction or Prediction.model_validate_json(result.reply)


def predict_body(
    parse: Callable[[bytes], PredictRequest], database: Database, data: bytes
) -> tuple[str, list[Action]]:
    """For a child process, which has no cache of versions."""
    return try_batch(database, Registry(database), [parse(data)])[0].reply_and_actions()


def try_batch(
    database: Database, registry: Registry, requests: Sequence[PredictRequest], tries: int = 3
) -> list[PredictResult]:
    """`predict_batch` that never raises: a failure becomes the `error` of a result."""
    try:
        return predict_batch(database, registry, requests)
    except Exception as error:
        if isinstance(error, OUTAGE_ERRORS) or tries == 1:
            return [PredictResult(request, error=error) for request in requests]
    # One request failed them all, most likely by racing its own repeat. Alone, each may still
    # lose such a race, but then its last try finds the winner's reply.
    return [try_batch(database, registry, [request], tries - 1)[0] for request in requests]


def predict_batch(
    database: Database, registry: Registry, requests: Sequence[PredictRequest]
) -> list[PredictResult]:
    """Find each request's version, decide its applications, and store the decisions.

    It returns only after the commit. If it raises, either all or none were stored.
    """
    results = [PredictResult(request) for request in requests]
    groups = _by_serving(database, results)
    for serving, group in groups.items():
        _decide(registry, serving, group)
    _store(database, groups)
    return results


def read_by_version(
    registry: Registry, serving: Serving, request: PredictRequest
) -> list[tuple[int, Input]]:
    """Each application's version and input. Raises, naming every fault."""
    model, applications, explain = serving.model, request.applications, request.explain
    if serving.challenger is None:
        artefact = registry.load(model, serving.version)
        inputs = read_inputs(artefact, applications, request.rows, explain=explain)
        return [(serving.version, each) for each in inputs]
    artefacts = {each: registry.load(model, each) for each in (serving.version, serving.challenger)}
    known = set().union(*(each.known_names for each in artefacts.values()))
    found, faults = [], []
    for row, application in zip(request.rows or count(1), applications, strict=False):
        version = serving.version_for(key := application.application_id or new_id())
        try:
            [read] = read_inputs(artefacts[version], [application], [row], READING, explain, known)
            found.append((version, replace(read, application_id=key)))
        except InvalidInput as error:
            faults += error.faults
    if faults:
        raise invalid(faults)
    return found


def decide_by_version(
    registry: Registry, model: str, inputs: list[tuple[int, Input]]
) -> list[Decision]:
    """Each version decides its own together. The decisions come in the order of the inputs."""
    decided = {}
    for version in {version for version, _ in inputs}:
        own = [each for its_version, each in inputs if its_version == version]
        decided[version] = iter(decide_inputs(registry.load(model, version), own, version))
    return [next(decided[version]) for version, _ in inputs]


def _by_serving(
    database: Database, results: list[PredictResult]
) -> dict[Serving, list[PredictResult]]:
    """Group the requests by version. A repeated request gets its first reply instead.

    The live versions are read after all these requests arrived, so none gets a stale one.
    """
    groups, found = defaultdict(list), dict[tuple[str, int | None, bool], Serving]()
    with database.read() as connection:
        keys = [key for each in results if (key := each.request.idempotency_key)]
        earlier = earlier_replies(connection, keys)
        for result in results:
            request, key = result.request, result.request.idempotency_key
            try:
                if key and (first := key.first_reply(earlier)):
                    result.reply = first
                    continue
                asked = request.model, request.version, request.governed and not request.dry_run
                if not request.serving and asked not in found:
                    found[asked] = find_serving(connection, *asked)
                groups[request.serving or found[asked]].append(result)
            except ServiceError as error:
                result.error = error
    return groups


def _decide(registry: Registry, serving: Serving, results: list[PredictResult]) -> None:
    for result in results:
        try:
            result.inputs = read_by_version(registry, serving, result.request)
        except ServiceError as error:
            result.error = error
    inputs = [each for result in results for each in result.inputs]
    try:
        decisions = iter(decide_by_version(registry, serving.model, inputs))
    except InvalidInput as error:  # an adjustment failed, which must not fail the other requests
        if len(results) == 1:
            results[0].error = error
        for result in results if len(results) > 1 else ():
            _decide(registry, serving, [result])
        return
    for result in results:
        if own := list(islice(decisions, len(result.inputs))):
            is_split = any(each.version != own[0].version for each in own)
            result.prediction = Prediction(
                model=serving.model,
                version=serving.version if is_split else own[0].version,
                decisions=own,
                dry_run=result.request.dry_run,
            )
            result.reply = result.prediction.model_dump_json()


def _store(database: Database, groups: dict[Serving, list[PredictResult]]) -> None:
    # Built before the transaction, which on SQLite makes every other writer wait.
    rows, kept = list[tuple](), list[tuple[IdempotencyKey, str]]()
    for serving, results in groups.items():
        for result in results:
            request, split = result.request, serving.challenger is not None
            if result.prediction and not request.dry_run:
                rows += decision_rows(
                    result.prediction, request.applications, request.caller, split
                )
                kept += [(request.idempotency_key, result.reply)] if request.idempotency_key else []
    if rows:
        with database.write() as connection:
            store_replies(connection, kept)
            store_decisions(connection, rows)
