"""Checking the audit log against itself, the rows that it covers, and a head kept elsewhere."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import BigInteger, Connection, exc, func, literal, select

from service.audit.schemas import Problem, Verification
from service.audit.sealing import seal
from service.db.audit_chain import FIRST_HEAD, event_hash
from service.db.engine import OUTAGE_ERRORS, Database
from service.db.row_digests import VIEWS, RowDigest, digest_rows
from service.db.tables import activations, audit_events, challenges, decisions, models
from service.domain.errors import LISTED_FAULTS

# What reading a row raises once it has been edited out of shape.
MALFORMED_ROW_ERRORS = (ValueError, TypeError, LookupError, AttributeError, exc.DataError)
NOT_A_HEAD = "What was given is not a head, which has 64 hexadecimal digits."
UNKNOWN_HEAD = "The head is not in this log: the log was cut or rewritten, or it is another's."


@dataclass
class _ChainState:
    """What following the chain has found so far."""

    kept_head: str | None
    head: str = FIRST_HEAD
    events: int = 0
    covers: list[tuple[int, RowDigest]] = field(default_factory=list)
    deleted_imports: set[int] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)

    def step(self, event: Any) -> None:
        if event_hash(self.head, event) != event["hash"]:
            message = "This event was edited, or one before it was removed."
            self.problems.append(Problem(event=event["id"], message=message))
        else:
            self.covers += [(event["id"], each) for each in event["details"].get("covers", [])]
            if event["action"] in ("dataset.deleted", "import.withdrawn"):
                self.deleted_imports.update(event["details"]["imports"])
        self.head, self.events = str(event["hash"]), self.events + 1
        if self.kept_head == self.head:
            self.kept_head = None

    def covers_still_in_force(self) -> list[tuple[int, RowDigest]]:
        return [
            (event, each)
            for event, each in self.covers
            if each["view"] not in ("imports", "applications")
            or each["first"] not in self.deleted_imports
        ]


def verify(database: Database, kept_head: str | None = None) -> Verification:
    """Seal first, so that the returned head covers every decision so far."""
    # A full, read-only or damaged database is still checked, also by a role that may only read.
    with suppress(*OUTAGE_ERRORS, *MALFORMED_ROW_ERRORS, exc.ProgrammingError):
        seal(database)
    state = _ChainState(None if kept_head in (None, FIRST_HEAD) else str(kept_head).strip().lower())
    with database.snapshot() as connection:
        _follow(connection, state)
        covers = state.covers_still_in_force()
        sealed = [each for _, each in covers if each["view"] == "decisions"]
        through = literal(max((each["last"] for each in sealed), default=0), BigInteger)
        unsealed = connection.scalar(select(func.count()).where(decisions.c.id > through)) or 0
        problems = [
            *state.problems,
            *_altered_rows(connection, covers),
            *_added_rows(connection, [each for _, each in covers], unsealed),
            *_wrong_live_versions(connection),
            *_wrong_challengers(connection),
        ]
    if state.kept_head is not None:
        message = UNKNOWN_HEAD if len(state.kept_head) == len(FIRST_HEAD) else NOT_A_HEAD
        problems.insert(0, Problem(event=None, message=message))
    return Verification(
        valid=not problems,
        head=state.head,
        events=state.events,
        sealed_decisions=sum(each["rows"] for each in sealed),
        unsealed_decisions=unsealed,
        problems=problems[:LISTED_FAULTS],
    )


def _follow(connection: Connection, state: _ChainState) -> None:
    query = select(audit_events).order_by(audit_events.c.id).execution_options(yield_per=1000)
    with connection.execute(query) as events:
        try:
            for event in events.mappings():
                state.step(event)
        except MALFORMED_ROW_ERRORS:
            state.problems.append(Problem(event=None, message="An event can no longer be read."))


def _altered_rows(connection: Connection, covers: list[tuple[int, RowDigest]]) -> Iterator[Problem]:
    for event, then in covers:
        with suppress(*MALFORMED_ROW_ERRORS):
            if _is_unchanged(connection, then):
                continue
        key = VIEWS[then["view"]].selected_columns[0].name
        span = " to ".join(map(str, sorted({then["first"], then["last"]})))
        message = f"The {then['view']} with {key} {span} are not as this event recorded them."
        yield Problem(event=event, message=message)


def _is_unchanged(connection: Connection, then: RowDigest) -> bool:
    rows = then["view"], then["first"], then["last"]
    if digest_rows(connection, *rows) == then:
        return True
    # Earlier releases hashed rounded floats on a server that was set to print them so.
    may_be_rounded = connection.dialect.name == "postgresql"
    return may_be_rounded and digest_rows(connection, *rows, rounded=True) == then


def _added_rows(
    connection: Connection, covers: list[RowDigest], unsealed: int
) -> Iterator[Problem]:
    expected = Counter(decisions=unsealed)
    for each in covers:
        expected[each["view"]] += each["rows"]
    for view, query in VIEWS.items():
        if view == "applications":  # those of an import under way are not yet in the log
            continue
        count = query.with_only_columns(func.count(query.selected_columns[0])).order_by(None)
        if (extra := (connection.scalar(count) or 0) - expected[view]) > 0:
            yield Problem(event=None, message=f"The log does not know {extra:,} of the {view}.")


def _wrong_live_versions(connection: Connection) -> Iterator[Problem]:
    history = select(activations.c.model, activations.c.version).order_by(activations.c.id)
    activated = dict(connection.execute(history).all())
    for name, live in connection.execute(select(models.c.name, models.c.active_version)):
        if live != activated.get(name):
            message = f"The live version of {name!r} is not the one last activated."
            yield Problem(event=None, message=message)


def _wrong_challengers(connection: Connection) -> Iterator[Problem]:
    history = connection.execute(select(challenges).order_by(challenges.c.id))
    latest = {row.model: (row.version, row.share) if row.share else None for row in history}
    for row in connection.execute(select(models)):
        if (row.challenger_version, row.challenger_share) != (latest.get(row.name) or (None, None)):
            message = f"The challenger of {row.name!r} is not the one last set."
            yield Problem(event=None, message=message)
