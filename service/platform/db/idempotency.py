"""Answering a repeated request with its first reply.

The reply is stored under a unique key, in the same transaction as the request's change. If two
repeats race, the second stores nothing. That request then looks up the first reply.
"""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection, Row, bindparam, delete, exc, select

from service.core.errors import Conflict, InvalidInput, NotFound
from service.core.iteration import chunks
from service.core.notices import notice
from service.platform.db.engine import Database, run_sql
from service.platform.db.tables import IS_ERASED_DECISION, as_bound, decisions, now, replies

KEPT_FOR = timedelta(hours=48)
DELETED_AT_ONCE = 1000
DECISION_ID = re.compile(r'"decision_id": ?"([^"\\]+)"')
BY_KEYS = select(replies).where(replies.c.key_sha256.in_(bindparam("keys", expanding=True)))
ERASED_AMONG = select(decisions.c.decision_id).where(
    IS_ERASED_DECISION, decisions.c.decision_id.in_(bindparam("ids", expanding=True))
)

INSERT_NEW = (
    "INSERT INTO replies (key_sha256, request_sha256, reply, created_at) VALUES {}"
    " ON CONFLICT (key_sha256) DO NOTHING RETURNING key_sha256"
)

_sorted_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode

Reply = TypeVar("Reply", bound=BaseModel)


class StoredReply(NamedTuple):
    request_sha256: str
    # Empty after an erasure.
    reply: str


@dataclass(frozen=True)
class IdempotencyKey:
    """The hashes of an Idempotency-Key header and of the request that it came with."""

    key_sha256: str
    request_sha256: str

    def first_reply(self, earlier: dict[str, StoredReply]) -> str | None:
        row = earlier.get(self.key_sha256)
        if row and not row.reply:
            raise Conflict(notice("reply_erased"))
        if row and row.request_sha256 != self.request_sha256:
            raise InvalidInput(
                "This Idempotency-Key was used for another request; give each its own key."
            )
        return row.reply if row else None


class IdempotencyHeader(NamedTuple):
    """An Idempotency-Key as it was sent. Keys count per caller and route."""

    caller: str
    route: str
    key: str

    def key_for(self, *request: bytes | BaseModel | dict[str, Any]) -> IdempotencyKey:
        """A parsed body is hashed by its content, so spacing and key order change nothing."""
        digest = hashlib.sha256()
        for part in request:
            digest.update(hashlib.sha256(_canonical(part)).digest())
        return IdempotencyKey(hashlib.sha256(_canonical(self)).hexdigest(), digest.hexdigest())


def earlier_replies(
    connection: Connection, requests: Sequence[IdempotencyKey]
) -> dict[str, StoredReply]:
    """The stored replies to these requests, by the hash of their key.

    One with an erased decision is empty, even if the erasure has not yet come to it.
    """
    keys = [request.key_sha256 for request in requests]
    rows = connection.execute(BY_KEYS, {"keys": keys}).all() if keys else []
    erased = with_erased_decisions(connection, rows)
    return {
        row.key_sha256: StoredReply(
            row.request_sha256, "" if row.key_sha256 in erased else row.reply
        )
        for row in rows
    }


def with_erased_decisions(connection: Connection, rows: Sequence[Row]) -> set[str]:
    """The keys of those rows of `replies` that hold an erased decision."""
    named = {row.key_sha256: DECISION_ID.findall(row.reply) for row in rows}
    erased = {
        decision_id
        for part in chunks(set(chain.from_iterable(named.values())))
        for decision_id in connection.scalars(ERASED_AMONG, {"ids": part})
    }
    return {key for key, decision_ids in named.items() if not erased.isdisjoint(decision_ids)}


def store_new_replies(
    connection: Connection, answered: Sequence[tuple[IdempotencyKey, str]]
) -> list[bool]:
    """Whether each was stored. One is not if its key was used before, or earlier in the list."""
    if not answered:
        return []
    moment = as_bound(connection, now())
    rows = [(key.key_sha256, key.request_sha256, reply, moment) for key, reply in answered]
    # In one order everywhere, or two transactions could each wait for a key of the other.
    rows.sort(key=itemgetter(0))
    placeholders = ",".join(["(?,?,?,?)"] * len(rows))
    values = list(chain.from_iterable(rows))
    stored = {key for (key,) in run_sql(connection, INSERT_NEW.format(placeholders), values)}
    are_new = []
    for key, _ in answered:
        are_new.append(key.key_sha256 in stored)
        stored.discard(key.key_sha256)
    return are_new


def store_reply(
    connection: Connection, idempotency_key: IdempotencyKey | None, reply: Reply
) -> Reply:
    """Raises `Conflict` if the key was used meanwhile."""
    if idempotency_key:
        [is_new] = store_new_replies(connection, [(idempotency_key, reply.model_dump_json())])
        if not is_new:
            raise Conflict("A request with this Idempotency-Key was just answered; repeat it.")
    return reply


def run_idempotently(
    database: Database,
    idempotency_key: IdempotencyKey | None,
    shape: type[Reply],
    act: Callable[[], Reply],
) -> Reply:
    """Call `act`, unless the request is a repeat.

    `act` must call `store_reply` in the transaction that makes its change.
    """
    if idempotency_key is None:
        return act()

    def first() -> Reply | None:
        with database.read() as connection:
            reply = idempotency_key.first_reply(earlier_replies(connection, [idempotency_key]))
        return shape.model_validate_json(reply) if reply else None

    try:
        return first() or act()
    except (exc.IntegrityError, Conflict, NotFound):  # as when its own repeat was quicker
        if reply := first():
            return reply
        raise


def write_idempotently(
    database: Database,
    idempotency_key: IdempotencyKey | None,
    shape: type[Reply],
    change: Callable[[Connection], Reply],
) -> Reply:
    """`run_idempotently`, for a change that takes one transaction."""

    def act() -> Reply:
        with database.write() as connection:
            return store_reply(connection, idempotency_key, change(connection))

    return run_idempotently(database, idempotency_key, shape, act)


def delete_old_replies(database: Database) -> None:
    is_old = replies.c.created_at < now() - KEPT_FOR
    batch = select(replies.c.id).where(is_old).limit(DELETED_AT_ONCE)
    while True:
        with database.read() as connection:
            ids = connection.scalars(batch).all()
        if not ids:
            return
        with database.write() as connection:
            # Another clean-up may have freed these ids meanwhile, and SQLite reuses them.
            connection.execute(delete(replies).where(replies.c.id.in_(ids), is_old))


def _canonical(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    content = value.model_dump() if isinstance(value, BaseModel) else value
    return _sorted_json(content).encode()
