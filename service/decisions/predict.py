"""The decision flow: find the version, decide, and store.

Each step takes a batch of requests, and gives a result or an error for each. `answer_request` takes
one request through them, and `batching` does so for many at once.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

import msgspec

from service.core.errors import MAX_FAULTS, Fault, ServiceError, invalid
from service.core.fields import new_ids
from service.decisions.inputs import READING, Sent
from service.decisions.replies import DecisionStruct, ReadOptions, decide_applications
from service.decisions.requests import PredictRequest, parse_request
from service.decisions.schemas import Prediction
from service.decisions.writer import OWN_COLUMNS, Answer, Decided, store_decisions
from service.models.artefacts import Artefact
from service.models.registry import Registry
from service.models.serving import Serving, find_serving
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.idempotency import IdempotencyHeader, StoredReply, earlier_replies

_own_columns = attrgetter(*OWN_COLUMNS)
_json = msgspec.json.Encoder().encode


def predict(context: Context, registry: Registry, request: PredictRequest) -> Prediction:
    answer = answer_request(context.database, registry, request)
    return Prediction.model_validate_json(answer.reply)


def answer_body(
    context: Context, registry: Registry | None, idempotency: IdempotencyHeader | None, data: bytes
) -> Answer:
    """Answer the JSON body of one request. A child process has no `registry`."""
    request = parse_request(context, idempotency, data)
    return answer_request(context.database, registry or Registry(context.database), request)


def answer_request(database: Database, registry: Registry, request: PredictRequest) -> Answer:
    while True:  # a request that loses a race with its own repeat then finds the winner's reply
        [found] = find_versions(database, [request])
        if isinstance(found, ServiceError):
            raise found
        if isinstance(found, Answer):
            return found
        [decided] = decide_requests(found, registry.load_all(found), [request])
        if isinstance(decided, ServiceError):
            raise decided
        if request.dry_run or all(store_decisions(database, [decided])):
            return decided.answer


def find_versions(
    database: Database, requests: Sequence[PredictRequest]
) -> list[Serving | Answer | ServiceError]:
    """The versions that serve each request now. A repeated request gets its first reply instead."""
    keys = [request.idempotency_key for request in requests if request.idempotency_key]
    found: list[Serving | Answer | ServiceError] = []
    with database.read() as connection:
        earlier = earlier_replies(connection, keys)
        serving_for = cache(partial(find_serving, connection))
        for request in requests:
            try:
                repeated = _first_answer(request, earlier)
                found.append(repeated or request.serving or serving_for(*request.asked))
            except ServiceError as error:
                found.append(error)
    return found


def _first_answer(request: PredictRequest, earlier: dict[str, StoredReply]) -> Answer | None:
    key = request.idempotency_key
    first_reply = key.first_reply(earlier) if key else None
    return Answer(first_reply.encode(), []) if first_reply else None


class _Results(NamedTuple):
    """By row, counting from 0 through the applications of all the requests."""

    decisions: dict[int, DecisionStruct]
    faults: dict[int, list[Fault]]


def decide_requests(
    serving: Serving, artefacts: Mapping[int, Artefact], requests: Sequence[PredictRequest]
) -> list[Decided | ServiceError]:
    """Decide the applications of all the requests together. It does not touch the database."""
    applications = [sent for request in requests for sent in request.applications]
    explain = any(request.explain for request in requests)
    # A large request is alone, and once it is sure to be refused the rest need not be read.
    max_faults = MAX_FAULTS if len(requests) == 1 else None
    results = _decide_by_version(serving, artefacts, applications, explain, max_faults)
    decided: list[Decided | ServiceError] = []
    for request, rows in _split_by_request(requests):
        if faults := _faults_of(request, rows, results):
            decided.append(invalid(faults))
        else:
            decided.append(_accept(request, serving, [results.decisions[row] for row in rows]))
    return decided


def _decide_by_version(
    serving: Serving,
    artefacts: Mapping[int, Artefact],
    applications: Sequence[Sent],
    explain: bool,
    max_faults: int | None,
) -> _Results:
    """The live version and its challenger each decide their share in one go."""
    known_names = set[str]().union(*(artefact.known_names for artefact in artefacts.values()))
    options = ReadOptions(READING, known_names, max_faults)
    ids = _application_ids(applications)
    results = _Results({}, {})
    for version, rows in _rows_by_version(serving, ids).items():
        its_applications = [applications[row] for row in rows]
        its_ids = [ids[row] for row in rows]
        decided, faults = decide_applications(
            artefacts[version], version, its_applications, its_ids, explain, options
        )
        results.decisions.update(zip(rows, decided, strict=False))  # fewer after `max_faults`
        for fault in faults:
            results.faults.setdefault(rows[fault.row or 0], []).append(fault)
    return results


def _application_ids(applications: Sequence[Sent]) -> list[str]:
    """Each application's own id, or else a new one."""
    ids = [sent.get("application_id") for sent in applications]
    spares = iter(new_ids(ids.count(None)) if None in ids else ())
    return [next(spares) if own is None else own for own in ids]


def _rows_by_version(serving: Serving, ids: list[str]) -> dict[int, list[int]]:
    rows = defaultdict(list)
    for row, application_id in enumerate(ids):
        rows[serving.version_for(application_id)].append(row)
    return rows


def _split_by_request(
    requests: Sequence[PredictRequest],
) -> Iterator[tuple[PredictRequest, range]]:
    """Each request, with the rows of its applications."""
    start = 0
    for request in requests:
        end = start + len(request.applications)
        yield request, range(start, end)
        start = end


def _faults_of(request: PredictRequest, rows: range, results: _Results) -> list[Fault]:
    """The faults in these rows, numbered as the request's sender knows them."""
    if not results.faults:
        return []
    numbers = request.rows or range(1, len(rows) + 1)
    return [
        fault._replace(row=number)
        for row, number in zip(rows, numbers, strict=True)
        for fault in results.faults.get(row, ())
    ]


def _accept(request: PredictRequest, serving: Serving, decided: list[DecisionStruct]) -> Decided:
    """The request's reply and, unless it is a dry run, the rows to store."""
    versions = {decision.version for decision in decided}
    shown = decided if request.explain else [decision.unexplained() for decision in decided]
    reply = {
        "model": serving.model,
        "version": serving.version if len(versions) > 1 else min(versions),
        "decisions": shown,
    }
    if request.dry_run:
        return Decided(request, serving, Answer(_json(reply | {"dry_run": True}), []), [])
    is_split = serving.challenger is not None
    author = request.caller.name, request.caller.key_to_record
    rows = [
        (
            *_own_columns(decision),
            serving.model,
            *author,
            _json(sent).decode(),
            _json(decision.as_stored(is_split)).decode(),
        )
        for decision, sent in zip(decided, request.applications, strict=True)
    ]
    actions = [decision.decision for decision in decided]
    return Decided(request, serving, Answer(_json(reply), actions), rows)
