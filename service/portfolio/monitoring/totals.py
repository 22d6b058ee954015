"""A model's running totals by month and version.

Decisions, reviews and outcomes are only ever added, and an erasure keeps their figures. So three
row ids fix a moment, and totals can be brought up to date from the ids that have new rows:

    totals now = totals then + (those ids' totals now) - (those ids' totals then)
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from pydantic import BaseModel
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Text,
    cast,
    func,
    literal,
    select,
)

from service.core.iteration import chunks
from service.decisions.loans import ended_loans, open_approvals
from service.decisions.store import final_decision, unindexed
from service.platform.audit.sealing import newest_settled
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.tables import decisions, outcomes, reviews

# If the rows have grown by this factor, starting again is quicker than updating.
START_AGAIN = 1.3
# A larger amount, such as a mistyped profit, has cost its sum too much precision to be subtracted.
MAX_SUBTRACTED = 1e12
# The version under which open loans are counted across all versions.
ALL = 0
MONTH_LENGTH = len("2026-01")
# Both databases write a time as ISO text in UTC.
MONTH = func.substr(cast(decisions.c.created_at, Text), 1, MONTH_LENGTH)

# The month, the version, the figure's name, and an amount to add to it.
Part = tuple[str, int, str, float]


class Marks(NamedTuple):
    """The last row ids that count."""

    decision: int = 0
    review: int = 0
    outcome: int = 0

    @classmethod
    def now(cls, connection: Connection) -> Self:
        review = connection.scalar(select(func.max(reviews.c.id)))
        outcome = connection.scalar(select(func.max(outcomes.c.id)))
        return cls(newest_settled(connection), review or 0, outcome or 0)


class Totals(BaseModel):
    marks: Marks = Marks()
    # By month, version and name.
    sums: dict[str, dict[int, dict[str, float]]] = {}

    def of(self, month: str, version: int | None = None) -> dict[str, float]:
        """The month's figures, of one version or of all. A figure that has no rows is 0."""
        by_version = self.sums[month]
        chosen = [by_version.get(version, {})] if version else list(by_version.values())
        found = defaultdict[str, float](float)
        for sums in chosen:
            for name, amount in sums.items():
                found[name] += amount
        # An id that two versions approved is one loan.
        own = by_version.get(version or ALL, {})
        found.update({name: own.get(name, 0) for name in ("open_loans", "open_expected_bad")})
        return found

    @property
    def decisions(self) -> int:
        return round(sum(self.of(month)["decisions"] for month in self.sums))

    def update(self, database: Database, model: str) -> None:
        then = self.marks
        with database.read() as connection:
            self.marks = Marks.now(connection)
        with database.snapshot() as connection:  # or an erasure could rename an id in between
            self._catch_up(connection, model, then)

    def _catch_up(self, connection: Connection, model: str, then: Marks) -> None:
        if sum(self.marks) > START_AGAIN * sum(then):
            self._start_again(connection, model)
            return
        prefer_indexes(connection)
        for ids in chunks(sorted(_changed_ids(connection, model, then, self.marks))):
            before = list(_parts(connection, model, then, list(ids)))
            if any(abs(amount) > MAX_SUBTRACTED for *_, amount in before):
                self._start_again(connection, model)
                return
            self._add(before, -1)
            self._add(_parts(connection, model, self.marks, list(ids)), 1)

    def _start_again(self, connection: Connection, model: str) -> None:
        self.sums = {}
        self._add(_parts(connection, model, self.marks, None), 1)

    def _add(self, parts: Iterable[Part], sign: int) -> None:
        for month, version, name, amount in parts:
            sums = self.sums.setdefault(month, {}).setdefault(version, {})
            sums[name] = sums.get(name, 0) + sign * amount


def _changed_ids(connection: Connection, model: str, then: Marks, now: Marks) -> set[str]:
    """The application ids with a decision, review or outcome between the two moments."""
    ids = select(decisions.c.application_id).where(unindexed(decisions.c.model) == model)
    sources = {decisions: ids, reviews: ids.join(reviews), outcomes: ids.join(outcomes)}
    changed: set[str] = set()
    for (table, query), low, high in zip(sources.items(), then, now, strict=True):
        is_new = table.c.id.between(_id(low + 1), _id(high))
        changed.update(connection.scalars(query.where(is_new)))
    return changed


def _parts(
    connection: Connection, model: str, marks: Marks, ids: list[str] | None
) -> Iterator[Part]:
    """What these application ids, or all, add to the totals at that moment."""
    chosen = decisions.c.model == model
    if ids is not None:
        chosen = (unindexed(decisions.c.model) == model) & decisions.c.application_id.in_(ids)
    # Adding 0 stops a planner without statistics from preferring the primary key's index.
    chosen &= decisions.c.id + 0 <= _id(marks.decision)
    decided = list(_decision_parts(connection, chosen, marks))
    if decided:
        yield from decided
        yield from _open_loan_parts(connection, chosen, marks)
        yield from _ended_loan_parts(connection, chosen, marks)


def _decision_parts(
    connection: Connection, chosen: ColumnElement[bool], marks: Marks
) -> Iterator[Part]:
    final = final_decision(reviews.c.id <= marks.review).label("final")
    columns = select(MONTH.label("month"), decisions.c.version, decisions.c.decision, final)
    rows = columns.where(chosen).subquery()
    counts = select(rows, func.count()).group_by(*rows.c)
    for month, version, action, final_action, count in connection.execute(counts):
        yield month, version, "decisions", count
        yield month, version, action, count
        if final_action == "refer":
            yield month, version, "open_referrals", count
        elif action not in ("refer", final_action):
            yield month, version, "overridden", count


def _open_loan_parts(
    connection: Connection, chosen: ColumnElement[bool], marks: Marks
) -> Iterator[Part]:
    """They are added up in SQL, since nearly all of a large book may be open."""
    for by_version in (False, True):
        loans = open_approvals(chosen, marks.review, marks.outcome, by_version).subquery().c
        rows = (
            select(
                func.substr(loans.decided_on, 1, MONTH_LENGTH).label("month"),
                (loans.version if by_version else literal(ALL)).label("version"),
                loans.probability_bad,
            )
            .subquery()
            .c
        )
        sums = select(rows.month, rows.version, func.count(), func.sum(rows.probability_bad))
        for month, version, count, risks in connection.execute(
            sums.group_by(rows.month, rows.version)
        ):
            yield month, version, "open_loans", count
            yield month, version, "open_expected_bad", risks


def _ended_loan_parts(
    connection: Connection, chosen: ColumnElement[bool], marks: Marks
) -> Iterator[Part]:
    for loan in ended_loans(connection, chosen, last_outcome=marks.outcome):
        month = loan.decided_on[:MONTH_LENGTH]
        yield month, loan.version, "resolved", 1
        yield month, loan.version, "expected_cost", loan.expected_cost
        yield month, loan.version, "realised_cost", loan.realised_cost
        yield month, loan.version, "cost_at_outcomes", loan.cost_at_outcome
        yield month, loan.version, "expected_bad", loan.probability_bad
        yield month, loan.version, "bad", loan.outcome == "bad"


def _id(number: int) -> ColumnElement[int]:
    """A row id as a 64-bit parameter."""
    return literal(number, BigInteger)
