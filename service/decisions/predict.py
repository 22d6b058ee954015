"""The decision flow, for a batch of requests that share one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, islice
from operator import attrgetter
from typing import NamedTuple

import msgspec

from service.core.errors import MAX_FAULTS, Fault, ServiceError, invalid
from service.core.fields import new_ids
from service.decisions.replies import Decided, decide_applications
from service.decisions.requests import PredictRequest, parse_request
from service.decisions.schemas import READING, Action, Prediction
from service.models.registry import Registry
from service.models.serving import Serving, find_serving
from service.platform.context import Context
from service.platform.db.bulk_insert import insert_rows
from service.platform.db.engine import OUTAGE_ERRORS, Database
from service.platform.db.idempotency import IdempotencyHeader, earlier_replies, store_replies
from service.platform.db.tables import as_bound, decisions, now

# The fields of a decision that have columns of their own.
COLUMNS = [
    *("decision_id", "application_id", "version", "decision"),
    *("probability_bad", "score", "expected_cost"),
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
        for serving, group in _by_serving(database, [c for c in calls if not c.answer]).items():
            _decide(registry, serving, group)
        _store(database, calls)
        return [call.answer for call in calls if call.answer]
    except Exception as error:
        if isinstance(error, OUTAGE_ERRORS) or tries == 1:
            return [error] * len(readers)
    # One request failed them all, most likely by racing its own repeat. Alone, each may still
    # lose such a race, but then its last try finds the winner's reply.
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
    found: dict[tuple[str, int | None, bool, bool], Serving] = {}
    with database.read() as connection:
        keys = [key for call in calls if (key := call.request.idempotency_key)]
        earlier = earlier_replies(connection, keys)
        for call in calls:
            request, key = call.request, call.request.idempotency_key
            try:
                if key and (first := key.first_reply(earlier)):
                    call.answer = Answer(first.encode(), [])
                    continue
                asked = request.model, request.version, request.dry_run, request.governed
                if not request.serving and asked not in found:
                    found[asked] = find_serving(connection, *asked)
                groups[request.serving or found[asked]].append(call)
            except ServiceError as error:
                call.answer = error
    return groups


def _decide(registry: Registry, serving: Serving, calls: list[_Call]) -> None:
    """Each version decides all its applications together, whichever request they came in."""
    artefacts = {number: registry.load(serving.model, number) for number in serving.versions}
    known = set[str]().union(*(each.known_names for each in artefacts.values()))
    sent = [each for call in calls for each in call.request.applications]
    ids = [e.get("application_id", new) for e, new in zip(sent, new_ids(len(sent)), strict=True)]
    explain, versions = (
        any(call.request.explain for call in calls),
        list(map(serving.version_for, ids)),
    )
    decided, faults = {}, dict[int, list[Fault]]()
    # A large request is alone, and once it is sure to be refused the rest need not be read.
    most_faults = MAX_FAULTS if len(calls) == 1 else None
    for version in set(versions):
        rows = [row for row, each in enumerate(versions) if each == version]
        own = [sent[row] for row in rows], [ids[row] for row in rows]
        found, its_faults = decide_applications(
            artefacts[version], version, *own, explain, READING, known, most_faults
        )
        decided[version] = iter(found)
        for fault in its_faults:
            faults.setdefault(rows[fault.row or 0], []).append(fault)
    in_order = [decision for version in versions for decision in islice(decided[version], 1)]
    start = 0
    for call in calls:
        span = range(start, start := start + len(call.request.applications))
        named = zip(span, call.request.rows or count(1), strict=False) if faults else ()
        if own_faults := [e._replace(row=name) for row, name in named for e in faults.get(row, ())]:
            call.answer = invalid(own_faults)
        else:
            _serialise(call, serving, in_order[span.start : span.stop])


def _serialise(call: _Call, serving: Serving, decided: list[Decided]) -> None:
    request = call.request
    versions = {decision.version for decision in decided}
    reply = {
        "model": serving.model,
        "version": serving.version if len(versions) > 1 else min(versions),
        "decisions": decided if request.explain else [each.unexplained() for each in decided],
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
    if not (decided := [call for call in calls if call.rows]):
        return
    keyed = ((call.request.idempotency_key, call.answer) for call in decided)
    replies = [
        (key, answer.reply.decode()) for key, answer in keyed if key and isinstance(answer, Answer)
    ]
    names = [*COLUMNS, "model", "created_by", "application", "reply", "created_at"]
    with database.write() as connection:
        store_replies(connection, replies)
        moment = as_bound(connection, now())
        rows = [(*row, moment) for call in decided for row in call.rows]
        insert_rows(connection, decisions, names, rows)
