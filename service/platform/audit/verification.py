"""Checking the audit log against itself, the rows that it covers, and a head kept elsewhere."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sqlalchemy import BigInteger, Connection, exc, func, literal, select

from service.core.errors import LISTED_FAULTS
from service.platform.audit.chain import FIRST_HEAD, event_hash
from service.platform.audit.edits import ERASED, RENEWED, RETIRED
from service.platform.audit.row_checks import altered_range, altered_rows, rows_of
from service.platform.audit.row_digests import (
    Cover,
    DigestList,
    Span,
    digest_of_lists,
    read_digests,
)
from service.platform.audit.schemas import Problem, Verification
from service.platform.audit.sealing import seal
from service.platform.audit.views import VIEWS, VIEWS_OF_IMPORT
from service.platform.context import Context
from service.platform.db.damaged_rows import MALFORMED_ROW_ERRORS
from service.platform.db.engine import OUTAGE_ERRORS
from service.platform.db.tables import (
    activations,
    audit_events,
    challenges,
    decisions,
    digest_lists,
    models,
)

NOT_A_HEAD = "What was given is not a head, which has 64 hexadecimal digits."
UNKNOWN_HEAD = "The head is not in this log: the log was cut or rewritten, or it is another's."


@dataclass
class _ChainState:
    """What following the chain has found so far."""

    # A head that the auditor kept. It becomes None once the chain has passed it.
    kept_head: str | None
    head: str = FIRST_HEAD
    events: int = 0
    covers: list[tuple[int, Cover]] = field(default_factory=list)
    # The later covers of the rows that erasures changed.
    erasures: dict[Span, list[Cover]] = field(default_factory=dict)
    renewed: set[Span] = field(default_factory=set)
    deleted_imports: set[int] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)

    def step(self, event: Any) -> None:
        if event_hash(self.head, event) != event["hash"]:
            message = "This event was edited, or one before it was removed."
            self.problems.append(Problem(event=event["id"], message=message))
        else:
            self._note(event["id"], event["action"], event["details"])
        self.head = str(event["hash"])
        self.events += 1
        if self.kept_head == self.head:
            self.kept_head = None

    def _note(self, event: int, action: str, details: dict[str, Any]) -> None:
        for cover in details.get("covers", []):
            if action in (ERASED, RETIRED) and "follows" in cover:
                self.erasures.setdefault(Span.of(cover), []).append(cover)
            else:
                self.covers.append((event, cover))
        if action == RENEWED:
            self.renewed.update(map(Span.of, details["covers"]))
        if action in ("dataset.deleted", "import.withdrawn"):
            self.deleted_imports.update(details["imports"])
        for message in details.get("mismatches", []):
            self.problems.append(Problem(event=event, message=f"An erasure found this: {message}"))

    def covers_still_in_force(self) -> list[tuple[int, Cover]]:
        def is_in_force(cover: Cover) -> bool:
            is_of_import = cover["view"] in VIEWS_OF_IMPORT
            if is_of_import and cover["first"] in self.deleted_imports:
                return False
            return "list" in cover or Span.of(cover) not in self.renewed

        return [(event, cover) for event, cover in self.covers if is_in_force(cover)]


def verify(context: Context, kept_head: str | None = None) -> Verification:
    """Seal first, so that the returned head covers every decision so far."""
    database = context.database
    # A full, read-only or damaged database is still checked, also by a role that may only read.
    with suppress(*OUTAGE_ERRORS, *MALFORMED_ROW_ERRORS, exc.ProgrammingError):
        seal(database)
    with database.snapshot() as connection:
        return check(connection, kept_head)


def check(connection: Connection, kept_head: str | None = None) -> Verification:
    if kept_head == FIRST_HEAD:  # every log starts from it
        kept_head = None
    state = _ChainState(kept_head and kept_head.strip().lower())
    _follow(connection, state)
    covers = state.covers_still_in_force()
    sealed = [cover for _, cover in covers if cover["view"] == "decisions"]
    through = literal(max((cover["last"] for cover in sealed), default=0), BigInteger)
    unsealed = connection.scalar(select(func.count()).where(decisions.c.id > through)) or 0
    problems = [
        *state.problems,
        *islice(_altered_rows(connection, covers, state.erasures), LISTED_FAULTS),
        *_added_rows(connection, [cover for _, cover in covers], unsealed),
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
        sealed_decisions=sum(cover["rows"] for cover in sealed),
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


def _altered_rows(
    connection: Connection, covers: list[tuple[int, Cover]], erasures: dict[Span, list[Cover]]
) -> Iterator[Problem]:
    for event, cover in covers:
        if "list" not in cover:
            for message in altered_range(connection, cover):
                yield Problem(event=event, message=message)
        elif lists := _stored_lists(connection, [cover, *erasures.get(Span.of(cover), [])]):
            for message, decision_id in altered_rows(connection, lists):
                yield Problem(event=event, message=message, decision_id=decision_id)
        else:
            message = f"The digests of the {rows_of(Span.of(cover))} were altered."
            yield Problem(event=event, message=message)


def _stored_lists(connection: Connection, covers: list[Cover]) -> list[DigestList] | None:
    """A span's lists of digests, in order. None if one differs from what its event recorded."""
    recorded = [cover["sha256"] for cover in covers]
    for place, cover in enumerate(covers[1:], 1):
        if cover["follows"] != digest_of_lists(recorded[:place]):
            return None
    lists = []
    try:
        for cover in covers:
            row = connection.execute(select(digest_lists).filter_by(id=cover["list"])).first()
            if row is None or hashlib.sha256(row.digests).hexdigest() != cover["sha256"]:
                return None
            lists.append(read_digests(Span.of(covers[0]), row))
    except MALFORMED_ROW_ERRORS:
        return None
    return lists


def _added_rows(connection: Connection, covers: list[Cover], unsealed: int) -> Iterator[Problem]:
    expected = Counter(decisions=unsealed)
    for cover in covers:
        expected[cover["view"]] += cover["rows"]
    published_imports = select(VIEWS["imports"].id).where(VIEWS["imports"].where)
    for name, view in VIEWS.items():
        count = select(func.count(view.id)).where(view.where)
        if name == "applications":  # those of an import under way are not yet in the log
            count = count.where(view.id.in_(published_imports))
        extra = (connection.scalar(count) or 0) - expected[name]
        if extra > 0:
            yield Problem(event=None, message=f"The log does not know {extra:,} of the {name}.")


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
