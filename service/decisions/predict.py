"""The decision flow, for a batch of requests that share one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from service.db.engine import OUTAGE_ERRORS, Database
from service.db.idempotency import IdempotencyHeader, IdempotencyKey, earlier_replies, store_replies
from service.decisions.deciding import decide_inputs
from service.decisions.inputs import Input, read_inputs
from service.decisions.schemas import Action, Prediction, PredictionRequest
from service.decisions.store import decision_rows, store_decisions
from service.domain.application import Application
from service.domain.errors import ServiceError
from service.domain.json_parsing import parse_json
from service.models.artefacts import Artefact
from service.models.registry import Registry, resolve_version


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

    @classmethod
    def parse(cls, caller: str, idempotency: IdempotencyHeader | None, data: bytes) -> Self:
        body = parse_json(data, PredictionRequest)
        key = idempotency and idempotency.key_for(body)
        return cls(body.model, body.version, body.applications, caller, key, explain=body.explain)


@dataclass
class PredictResult:
    """The reply as JSON, or why there is none."""

    request: PredictRequest
    reply: str = ""
    error: Exception | None = None
    # None for a repeat, which decides nothing.
    prediction: Prediction | None = None
    inputs: list[Input] = field(default_factory=list)

    def reply_and_actions(self) -> tuple[str, list[Action]]:
        """Or raises the error."""
        if self.error:
            raise self.error
        decisions = self.prediction.decisions if self.prediction else []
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
    for (model, version), group in _by_version(database, results).items():
        try:
            _decide(registry.load(model, version), model, version, group)
        except ServiceError as error:
            for each in group:
                each.error = error
    _store(database, results)
    return results


def _by_version(
    database: Database, results: list[PredictResult]
) -> dict[tuple[str, int], list[PredictResult]]:
    """Group the requests by version. A repeated request gets its first reply instead.

    The live versions are read after all these requests arrived, so none gets a stale one.
    """
    groups, numbers = defaultdict(list), dict[tuple[str, int | None], int]()
    with database.read() as connection:
        keys = [key for each in results if (key := each.request.idempotency_key)]
        earlier = earlier_replies(connection, keys)
        for result in results:
            request, key = result.request, result.request.idempotency_key
            try:
                if key and (first := key.first_reply(earlier)):
                    result.reply = first
                    continue
                if (asked := (request.model, request.version)) not in numbers:
                    numbers[asked] = resolve_version(connection, *asked)
                groups[request.model, numbers[asked]].append(result)
            except ServiceError as error:
                result.error = error
    return groups


def _decide(artefact: Artefact, model: str, version: int, results: list[PredictResult]) -> None:
    for result in results:
        try:
            result.inputs = read_inputs(
                artefact,
                result.request.applications,
                result.request.rows,
                explain=result.request.explain,
            )
        except ServiceError as error:
            result.error = error
    decisions = decide_inputs(artefact, [each for result in results for each in result.inputs])
    for result in results:
        if own := list(islice(decisions, len(result.inputs))):
            result.prediction = Prediction(model=model, version=version, decisions=own)
            result.reply = result.prediction.model_dump_json()


def _store(database: Database, results: list[PredictResult]) -> None:
    # Built before the transaction, which on SQLite makes every other writer wait.
    rows, kept = list[tuple](), list[tuple[IdempotencyKey, str]]()
    for result in results:
        if result.prediction:
            request = result.request
            rows += decision_rows(result.prediction, request.applications, request.caller)
            kept += [(request.idempotency_key, result.reply)] if request.idempotency_key else []
    if rows:
        with database.write() as connection:
            store_replies(connection, kept)
            store_decisions(connection, rows)
