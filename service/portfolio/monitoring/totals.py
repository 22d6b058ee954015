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
    exists,
    func,
    literal,
    select,
)

from service.core.iteration import chunks
from service.decisions.store import final_decision, outcome_counts, unindexed
from service.platform.audit.sealing import newest_settled
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.tables import decisions, outcomes, reviews
from service.portfolio.outcomes import costs_before_adjust

# If the rows have grown by this factor, starting again is quicker than updating.
START_AGAIN = 1.3
# Adding a larger amount, such as a mistyped profit, has rounded the other amounts away.
MAX_SUBTRACTED = 1e12
# The version under which open loans are counted across all versions.
ALL = 0
# Both databases write a time as ISO text in UTC.
MONTH = func.substr(cast(decisions.c.created_at, Text), 1, len("2026-01"))

# The month, the version, the figure's name, and an amount to add to it.
Part = tuple[str, int, str, float]


class Marks(NamedTuple):
    """The last row ids that count."""

    decision: int = 0
    review: int = 0
    outcome: int = 0

    @classmethod
    def now(cls, connection: Connection) -> Self:
        review, outcome = (connection.scalar(select(func.max(t.c.id))) for t in (reviews, outcomes))
        return cls(newest_settled(connection), review or 0, outcome or 0)


class Totals(BaseModel):
    marks: Marks = Marks()
    # By month, version and name.
    sums: dict[str, dict[int, dict[str, float]]] = {}

    def of(self, month: str, version: int | None = None) -> dict[str, float]:
        """A figure that has no rows is 0."""
        found, by_version = defaultdict[str, float](float), self.sums[month]
        for sums in [by_version.get(version, {})] if version else by_version.values():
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
        with database.read() as connection:
            then, self.marks = self.marks, Marks.now(connection)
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
    ids = select(decisions.c.application_id).where(unindexed(decisions.c.model) == model)
    sources = {decisions: ids, reviews: ids.join(reviews), outcomes: ids.join(outcomes)}
    return {
        key
        for (table, query), low, high in zip(sources.items(), then, now, strict=True)
        for key in connection.scalars(query.where(table.c.id.between(_id(low + 1), _id(high))))
    }


def _parts(
    connection: Connection, model: str, marks: Marks, ids: list[str] | None
) -> Iterator[Part]:
    """What these application ids, or all, add to the totals at that moment."""
    chosen = decisions.c.model == model
    if ids is not None:
        chosen = (unindexed(decisions.c.model) == model) & decisions.c.application_id.in_(ids)
    # The sum hides the index of ids, which a planner without statistics would prefer.
    chosen &= decisions.c.id + 0 <= _id(marks.decision)
    final, counts = final_decision(reviews.c.id <= marks.review), outcome_counts(marks.outcome)
    if not (decided := list(_decisions(connection, chosen, final))):
        return
    yield from decided
    its_outcome = (outcomes.c.model == model) & (
        outcomes.c.application_id == decisions.c.application_id
    )
    yield from _open_loans(
        connection, chosen & (final == "approve") & ~exists().where(its_outcome, counts)
    )
    yield from _resolved_loans(connection, chosen & counts)


def _decisions(
    connection: Connection, chosen: ColumnElement[bool], final: ColumnElement[str]
) -> Iterator[Part]:
    shown = MONTH.label("month"), decisions.c.version, decisions.c.decision, final.label("final")
    rows = select(*shown).where(chosen).subquery()
    for month, version, action, last, count in connection.execute(
        select(rows, func.count()).group_by(*rows.c)
    ):
        yield month, version, "decisions", count
        yield month, version, action, count
        if last == "refer":
            yield month, version, "open_referrals", count
        elif action not in ("refer", last):
            yield month, version, "overridden", count


def _open_loans(connection: Connection, approved: ColumnElement[bool]) -> Iterator[Part]:
    """An id that was approved several times is one loan, in the month of the last."""
    latest = func.max(MONTH).label("month"), func.max(decisions.c.probability_bad).label("risk")
    for version, keys in ((literal(ALL), []), (decisions.c.version, [decisions.c.version])):
        by_loan = select(version.label("version"), *latest).where(approved)
        loans = by_loan.group_by(decisions.c.application_id, *keys).subquery().c
        query = select(loans.month, loans.version, func.count(), func.sum(loans.risk))
        for month, number, count, risks in connection.execute(
            query.group_by(loans.month, loans.version)
        ):
            yield month, number, "open_loans", count
            yield month, number, "open_expected_bad", risks


def _resolved_loans(connection: Connection, chosen: ColumnElement[bool]) -> Iterator[Part]:
    shown = (
        *decisions.c["version", "probability_bad"],
        json_or_null(connection, decisions.c.reply),
        *outcomes.c["outcome", "realised_profit"],
    )
    query = select(MONTH, *shown).join_from(outcomes, decisions).where(chosen)
    for month, version, risk, reply, outcome, profit in connection.execute(
        query.execution_options(yield_per=1000)
    ):
        if not (isinstance(reply, dict) and "costs" in reply):  # a damaged row
            continue
        costs = costs_before_adjust(reply)
        at_outcome = costs[f"approve_{outcome}"]
        figures = {
            "resolved": 1,
            "expected_cost": (1 - risk) * costs["approve_good"] + risk * costs["approve_bad"],
            "realised_cost": at_outcome if profit is None else -profit,
            "cost_at_outcomes": at_outcome,
            "expected_bad": risk,
            "bad": outcome == "bad",
        }
        yield from ((month, version, name, amount) for name, amount in figures.items())


def _id(number: int) -> ColumnElement[int]:
    return literal(number, BigInteger)
