"""Storing the decisions of several requests in one transaction."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import Connection

from service.core.errors import ServiceError
from service.decisions.engine import Action
from service.decisions.requests import PredictRequest
from service.models.serving import Asked, Serving, find_serving
from service.platform.db.bulk_insert import insert_rows
from service.platform.db.engine import Database
from service.platform.db.idempotency import store_new_replies
from service.platform.db.tables import as_bound, decisions, now

# The fields of a decision that have columns of their own.
OWN_COLUMNS = [
    "decision_id",
    "application_id",
    "version",
    "decision",
    "probability_bad",
    "score",
    "expected_cost",
]
COLUMNS = [*OWN_COLUMNS, "model", "created_by", "key_name", "application", "reply", "created_at"]


class Answer(NamedTuple):
    # A `Prediction` as JSON.
    reply: bytes
    # The actions that were stored. A repeat and a dry run have none.
    stored: list[Action]


class Decided(NamedTuple):
    """A request whose answer may be sent once its rows are stored."""

    request: PredictRequest
    serving: Serving
    answer: Answer
    # The values of `COLUMNS`, without the last.
    rows: list[tuple]
    # False if `serving` was found before the request arrived.
    is_confirmed: bool = True


class Writer:
    """Stores decisions from one thread.

    On SQLite it keeps its connection. PostgreSQL's may have been ended, which the pool tests.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: Connection | None = None

    def store(self, batches: list[list[Decided]]) -> list[list[bool]]:
        """`store_decisions` for all the batches at once."""
        if self._kept is None and self._database.is_sqlite:
            self._kept = self._database.read()
        try:
            are_stored = iter(store_decisions(self._database, list(chain(*batches)), self._kept))
        except Exception:
            self.close()  # the pool rolls back what a failed commit has left open
            raise
        return [list(islice(are_stored, len(batch))) for batch in batches]

    def close(self) -> None:
        if self._kept is not None:
            self._kept.close()
            self._kept = None


def store_decisions(
    database: Database, batch: Sequence[Decided], kept: Connection | None = None
) -> list[bool]:
    """Commit the decisions, with the replies that a repeated request would get.

    False for a request of which nothing was stored: it is a repeat, or other versions serve it now.
    """
    with database.write(kept) as connection:
        current = _by_current_versions(connection, dict(enumerate(batch)))
        accepted = _first_with_their_keys(connection, current)
        moment = as_bound(connection, now())
        rows = [(*row, moment) for decided in accepted.values() for row in decided.rows]
        insert_rows(connection, decisions, COLUMNS, rows)
    return [place in accepted for place in range(len(batch))]


def _by_current_versions(connection: Connection, batch: dict[int, Decided]) -> dict[int, Decided]:
    to_confirm = {decided.request.asked for decided in batch.values() if not decided.is_confirmed}
    current = {asked: _serving_or_none(connection, asked) for asked in to_confirm}
    return {
        place: decided
        for place, decided in batch.items()
        if decided.is_confirmed or decided.serving == current[decided.request.asked]
    }


def _serving_or_none(connection: Connection, asked: Asked) -> Serving | None:
    try:
        return find_serving(connection, *asked)
    except ServiceError:
        return None


def _first_with_their_keys(connection: Connection, batch: dict[int, Decided]) -> dict[int, Decided]:
    """Store the replies, and leave out the requests whose Idempotency-Key was used before."""
    answered = {
        place: (decided.request.idempotency_key, decided.answer.reply.decode())
        for place, decided in batch.items()
        if decided.request.idempotency_key
    }
    are_new = store_new_replies(connection, list(answered.values()))
    repeats = {place for place, is_new in zip(answered, are_new, strict=True) if not is_new}
    return {place: decided for place, decided in batch.items() if place not in repeats}
