"""The decision flow, for a batch of requests that share one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Self

from pydantic_core import to_json

from service.access.keys import DRY_RUN, Caller, Scope
from service.db.bulk_insert import insert_rows
from service.db.engine import OUTAGE_ERRORS, Database
from service.db.idempotency import IdempotencyHeader, IdempotencyKey, earlier_replies, store_replies
from service.db.tables import as_bound, decisions, now
from service.decisions.deciding import Decided, decide
from service.decisions.schemas import READING, Action, Prediction, PredictionRequest
from service.domain.application import Application
from service.domain.errors import Fault, Forbidden, ServiceError, invalid
from service.domain.fields import new_ids
from service.domain.json_parsing import parse_json
from service.models.registry import Registry
from service.models.serving import Serving, find_serving

# The fields of a decision that have columns of their own.
COLUMNS = [
    *("decision_id", "application_id", "version", "decision"),
    *("probability_bad", "score", "expected_cost"),
]
# It is not stored, since replay gives it again.
EXPLANATION = ("base_points", "contributions")
NEEDS_PREDICT = "This route needs a key with the scope predict, unless it is a dry run."
NEEDS_MORE = f"A dry run needs a key with the scope {' or '.join(DRY_RUN)}."

_own_columns = itemgetter(*COLUMNS)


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


class Answer(NamedTuple):
    # A `Prediction` as JSON.
    reply: str
    # The actions that were stored. A repeat and a dry run have none.
    stored: list[Action]


# Gives a request, or raises. It is called in the thread or process that decides.
Reader = Callable[[], PredictRequest]


def predict(database: Database, registry: Registry, request: PredictRequest) -> Prediction:
    answer = answer_body(lambda _: request, registry, database, b"")
    return Prediction.model_validate_json(answer.reply)


def answer_body(
    parse: Callable[[bytes], PredictRequest],
    registry: Registry | None,
    database: Database,
    data: bytes,
) -> Answer:
    """A child process has no `registry`."""
    [answer] = answer_batch(database, registry or Registry(database), [lambda: parse(data)])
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
        self.decisions: dict[int, Decided] = {}
        self.faults: list[Fault] = []
        self.rows: list[tuple] = []
        try:
            self.request = read()
            self.sent = [each.to_stored() for each in self.request.applications]
        except ServiceError as error:
            self.answer = error


def _by_serving(database: Database, calls: list[_Call]) -> dict[Serving, list[_Call]]:
    """Group the calls by version. A repeated request gets its first reply instead.

    The live versions are read after all these requests arrived, so none gets a stale one.
    """
    groups, found = defaultdict(list), dict[tuple[str, int | None, bool], Serving]()
    with database.read() as connection:
        keys = [key for call in calls if (key := call.request.idempotency_key)]
        earlier = earlier_replies(connection, keys)
        for call in calls:
            request, key = call.request, call.request.idempotency_key
            try:
                if key and (first := key.first_reply(earlier)):
                    call.answer = Answer(first, [])
                    continue
                asked = request.model, request.version, request.governed and not request.dry_run
                if not request.serving and asked not in found:
                    found[asked] = find_serving(connection, *asked)
                groups[request.serving or found[asked]].append(call)
            except ServiceError as error:
                call.answer = error
    return groups


def _decide(registry: Registry, serving: Serving, calls: list[_Call]) -> None:
    """Each version decides all its applications together, whichever request they came in."""
    artefacts = {
        n: registry.load(serving.model, n) for n in (serving.version, serving.challenger) if n
    }
    known = set[str]().union(*(each.known_names for each in artefacts.values()))
    ids, parts = iter(new_ids(sum(len(call.sent) for call in calls))), defaultdict(list)
    for call in calls:
        for place, sent in enumerate(call.sent):
            named = {"application_id": next(ids), **sent}
            version = serving.version_for(named["application_id"])
            parts[version, call.request.explain].append((call, place, named))
    for (version, explain), part in parts.items():
        applications = [named for _, _, named in part]
        decided, faults = decide(artefacts[version], version, applications, explain, READING, known)
        for (call, place, _), decision in zip(part, decided, strict=True):
            call.decisions[place] = decision
        for fault in faults:
            call, place, _ = part[fault.row or 0]
            row = call.request.rows[place] if call.request.rows else place + 1
            call.faults.append(fault._replace(row=row))
    for call in calls:
        faults = sorted(call.faults, key=lambda fault: fault.row or 0)
        call.answer = invalid(faults) if faults else _serialise(call, serving)


def _serialise(call: _Call, serving: Serving) -> Answer:
    """The reply and the row share each decision's JSON."""
    request, decided = call.request, [call.decisions[place] for place in range(len(call.sent))]
    texts, versions = list(map(_json, decided)), {each["version"] for each in decided}
    head = {
        "model": serving.model,
        "version": serving.version if len(versions) > 1 else min(versions),
    }
    head |= {"dry_run": True} if request.dry_run else {}
    reply = f'{_json(head)[:-1]},"decisions":[{",".join(texts)}]}}'
    if request.dry_run:
        return Answer(reply, [])
    if request.explain:
        texts = [_json({k: each[k] for k in each if k not in EXPLANATION}) for each in decided]
    marks = _json({"reading": READING, "split": serving.challenger is not None})[1:]
    call.rows = [
        (*_own_columns(each), serving.model, request.caller, _json(sent), f"{text[:-1]},{marks}")
        for each, sent, text in zip(decided, call.sent, texts, strict=True)
    ]
    return Answer(reply, [each["decision"] for each in decided])


def _json(value: Any) -> str:
    return to_json(value, ensure_ascii=True).decode()


def _store(database: Database, calls: list[_Call]) -> None:
    if not (decided := [call for call in calls if call.rows]):
        return
    keyed = ((call.request.idempotency_key, call.answer) for call in decided)
    replies = [(key, answer.reply) for key, answer in keyed if key and isinstance(answer, Answer)]
    names = [*COLUMNS, "model", "created_by", "application", "reply", "created_at"]
    with database.write() as connection:
        store_replies(connection, replies)
        moment = as_bound(connection, now())
        rows = [(*row, moment) for call in decided for row in call.rows]
        insert_rows(connection, decisions, names, rows)
