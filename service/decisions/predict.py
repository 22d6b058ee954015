"""The decision flow, for a batch of requests that share one commit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import msgspec

from service.core.errors import MAX_FAULTS, Fault, ServiceError, invalid
from service.core.fields import new_ids
from service.decisions.engine import Action
from service.decisions.inputs import READING, Sent
from service.decisions.replies import DecisionStruct, ReadOptions, decide_applications
from service.decisions.requests import PredictRequest, parse_request
from service.decisions.schemas import Prediction
from service.models.registry import Registry
from service.models.serving import Serving, find_serving
from service.platform.context import Context
from service.platform.db.bulk_insert import insert_rows
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.idempotency import IdempotencyHeader, earlier_replies, store_replies
from service.platform.db.tables import as_bound, decisions, now

# The fields of a decision that have columns of their own.
COLUMNS = [
    "decision_id",
    "application_id",
    "version",
    "decision",
    "probability_bad",
    "score",
    "expected_cost",
]

_own_columns = attrgetter(*COLUMNS)
_json = msgspec.json.Encoder().encode


class Answer(NamedTuple):
    # A `Prediction` as JSON.
    reply: bytes
    # The actions that were stored. A repeat and a dry run have none.
    stored: list[Action]


# Gives a request, or raises. It is called in the thread or process that decides.
Reader = Callable[[], PredictRequest]


def predict(context: Context, registry: Registry, request: PredictRequest) -> Prediction:
    answer = _answer_alone(context.database, registry, lambda: request)
    return Prediction.model_validate_json(answer.reply)


def answer_body(
    context: Context, registry: Registry | None, idempotency: IdempotencyHeader | None, data: bytes
) -> Answer:
    """Answer the JSON body of one request. A child process has no `registry`."""
    read = partial(parse_request, context, idempotency, data)
    return _answer_alone(context.database, registry or Registry(context.database), read)


def _answer_alone(database: Database, registry: Registry, read: Reader) -> Answer:
    [answer] = answer_batch(database, registry, [read])
    if isinstance(answer, Exception):
        raise answer
    return answer


def answer_batch(
    database: Database, registry: Registry, readers: Sequence[Reader], tries: int = 3
) -> list[Answer | Exception]:
    """Read the requests, find their versions, decide, and store all decisions in one commit."""
    try:
        calls = [_Call(read) for read in readers]
        readable = [call for call in calls if not call.answer]
        for serving, group in _by_serving(database, readable).items():
            _decide(registry, serving, group)
        _store(database, calls)
        return [call.answer for call in calls if call.answer]
    except Exception as error:
        if isinstance(error, OUTAGE_ERRORS) or tries == 1:
            return [error] * len(readers)
    # One request failed the whole batch, most likely by racing a repeat with its Idempotency-Key.
    # Alone, a request may still lose such a race, but then its last try finds the winner's reply.
    return [answer_batch(database, registry, [read], tries - 1)[0] for read in readers]


class _Call:
    """A request on its way. Once it has an `answer`, nothing more is done but to store its rows."""

    def __init__(self, read: Reader) -> None:
        self.answer: Answer | Exception | None = None
        self.rows: list[tuple] = []
        try:
            self.request = read()
        except ServiceError as error:
            self.answer = error


def _by_serving(database: Database, calls: list[_Call]) -> dict[Serving, list[_Call]]:
    """Group the calls by version. A repeated request gets its first reply instead.

    The live versions are read after all these requests arrived, so none gets a stale one.
    """
    groups = defaultdict(list)
    servings: dict[tuple[str, int | None, bool, bool], Serving] = {}
    keys = [call.request.idempotency_key for call in calls if call.request.idempotency_key]
    with database.read() as connection:
        earlier = earlier_replies(connection, keys)
        for call in calls:
            request = call.request
            key = request.idempotency_key
            try:
                first_reply = key.first_reply(earlier) if key else None
                if first_reply:
                    call.answer = Answer(first_reply.encode(), [])
                    continue
                asked = (request.model, request.version, request.dry_run, request.governed)
                if not request.serving and asked not in servings:
                    servings[asked] = find_serving(connection, *asked)
                groups[request.serving or servings[asked]].append(call)
            except ServiceError as error:
                call.answer = error
    return groups


class _Results(NamedTuple):
    """By row, counting from 0 through the applications of all the requests."""

    decisions: dict[int, DecisionStruct]
    faults: dict[int, list[Fault]]


def _decide(registry: Registry, serving: Serving, calls: list[_Call]) -> None:
    """Decide the applications of all the calls together, and give each call its answer."""
    applications = [sent for call in calls for sent in call.request.applications]
    explain = any(call.request.explain for call in calls)
    # A large request is alone, and once it is sure to be refused the rest need not be read.
    max_faults = MAX_FAULTS if len(calls) == 1 else None
    results = _decide_by_version(registry, serving, applications, explain, max_faults)
    for call, rows in _split_by_call(calls):
        if faults := _faults_of(call.request, rows, results):
            call.answer = invalid(faults)
        else:
            _accept(call, serving, [results.decisions[row] for row in rows])


def _decide_by_version(
    registry: Registry,
    serving: Serving,
    applications: Sequence[Sent],
    explain: bool,
    max_faults: int | None,
) -> _Results:
    """The live version and its challenger each decide their share in one go."""
    artefacts = {number: registry.load(serving.model, number) for number in serving.versions}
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


def _split_by_call(calls: list[_Call]) -> Iterator[tuple[_Call, range]]:
    """Each call, with the rows of its applications."""
    start = 0
    for call in calls:
        end = start + len(call.request.applications)
        yield call, range(start, end)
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


def _accept(call: _Call, serving: Serving, decided: list[DecisionStruct]) -> None:
    """Give the call its reply and, unless it is a dry run, the rows to store."""
    request = call.request
    versions = {decision.version for decision in decided}
    shown = decided if request.explain else [decision.unexplained() for decision in decided]
    reply = {
        "model": serving.model,
        "version": serving.version if len(versions) > 1 else min(versions),
        "decisions": shown,
    }
    if request.dry_run:
        call.answer = Answer(_json(reply | {"dry_run": True}), [])
        return
    call.answer = Answer(_json(reply), [decision.decision for decision in decided])
    is_split = serving.challenger is not None
    call.rows = [
        (
            *_own_columns(decision),
            serving.model,
            request.caller,
            _json(sent).decode(),
            _json(decision.as_stored(is_split)).decode(),
        )
        for decision, sent in zip(decided, request.applications, strict=True)
    ]


def _store(database: Database, calls: list[_Call]) -> None:
    """Commit the decisions, with the replies that a repeated request would get."""
    accepted = [call for call in calls if call.rows]
    if not accepted:
        return
    replies = [
        (call.request.idempotency_key, call.answer.reply.decode())
        for call in accepted
        if call.request.idempotency_key and isinstance(call.answer, Answer)
    ]
    names = [*COLUMNS, "model", "created_by", "application", "reply", "created_at"]
    with database.write() as connection:
        store_replies(connection, replies)
        moment = as_bound(connection, now())
        rows = [(*row, moment) for call in accepted for row in call.rows]
        insert_rows(connection, decisions, names, rows)
