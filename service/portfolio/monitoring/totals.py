"""A model's running totals: by month and version, and its loans by their start.

Decisions, reviews and outcomes are only ever added, and an erasure keeps their figures. So three
row ids fix a moment, and totals can be brought up to date from the ids that have new rows:

    totals now = totals then + (those ids' totals now) - (those ids' totals then)
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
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

from service.core.application import MONTH_LENGTH
from service.core.iteration import chunks
from service.decisions.loans import (
    KnownOutcomes,
    Loan,
    ended_loans,
    known_outcomes,
    open_approvals,
    open_loans,
)
from service.decisions.store import final_decision, unindexed
from service.platform.audit.sealing import newest_settled
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.tables import decisions, outcomes, reviews
from service.portfolio.monitoring.cohorts import CohortSums

# If the rows have grown by this factor, starting again is quicker than updating.
START_AGAIN = 1.3
# A larger amount, such as a mistyped profit, has cost its sum too much precision to be subtracted.
MAX_SUBTRACTED = 1e12
# The version under which open loans are counted across all versions.
ALL = 0
LOANS_AT_ONCE = 10_000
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
    known: KnownOutcomes | None = None
    # The row id of the last decision that a report has covered.
    reported_through: int = 0
    # By month, version and name.
    sums: dict[str, dict[int, dict[str, float]]] = {}
    cohorts: CohortSums = CohortSums()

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
        found["open_loans"] = own.get("open_loans", 0)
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
        if _has_new_reports(connection, model, then, self.marks):
            known = known_outcomes(connection, model, self.marks.outcome)
            if known is None and self.known:  # the last ending was taken back
                self._start_again(connection, model)
                return
            self._note_reports(connection, known, then)
        prefer_indexes(connection)
        for ids in chunks(sorted(_changed_ids(connection, model, then, self.marks))):
            if self._add(connection, model, then, list(ids), -1) > MAX_SUBTRACTED:
                self._start_again(connection, model)
                return
            self._add(connection, model, self.marks, list(ids), 1)

    def _note_reports(
        self, connection: Connection, known: KnownOutcomes | None, then: Marks
    ) -> None:
        """A report that was not there at the last update came after all the loans counted then."""
        before = self.known
        self.known = known
        if known and (before is None or known.reported_at != before.reported_at):
            self.reported_through = max(self._last_covered_decision(connection), then.decision)
            self.cohorts.mark_all_reported()

    def _last_covered_decision(self, connection: Connection) -> int:
        if self.known is None:
            return 0
        before = select(decisions.c.id).where(decisions.c.created_at <= self.known.reported_at)
        latest = before.order_by(decisions.c.created_at.desc(), decisions.c.id.desc()).limit(1)
        return min(connection.scalar(latest) or 0, self.marks.decision)

    def _start_again(self, connection: Connection, model: str) -> None:
        self.known = known_outcomes(connection, model, self.marks.outcome)
        self.reported_through = self._last_covered_decision(connection)
        self.sums = {}
        self.cohorts = CohortSums()
        self._add(connection, model, self.marks, None, 1)

    def _add(
        self, connection: Connection, model: str, marks: Marks, ids: list[str] | None, sign: int
    ) -> float:
        """Add what these application ids, or all, had at that moment. Return the largest amount."""
        chosen = _decisions_of(model, ids, marks)
        parts = list(_decision_parts(connection, chosen, marks))
        if not parts:
            return 0
        parts += _open_loan_parts(connection, chosen, marks)
        largest = self._add_parts(parts, sign)
        ended = ended_loans(connection, chosen, last_outcome=marks.outcome)
        still_open = open_loans(
            connection, model, chosen, last_review=marks.review, last_outcome=marks.outcome
        )
        for loans in chunks(chain(ended, still_open), LOANS_AT_ONCE):
            self.cohorts.add(loans, sign, self.reported_through)
            largest_part = self._add_parts(_ended_loan_parts(loans), sign)
            largest = max(largest, largest_part, *(abs(loan.loss) for loan in loans))
        return largest

    def _add_parts(self, parts: Iterable[Part], sign: int) -> float:
        largest = 0.0
        for month, version, name, amount in parts:
            sums = self.sums.setdefault(month, {}).setdefault(version, {})
            sums[name] = sums.get(name, 0) + sign * amount
            largest = max(largest, abs(amount))
        return largest


def _has_new_reports(connection: Connection, model: str, then: Marks, now: Marks) -> bool:
    is_new = outcomes.c.id.between(_id(then.outcome + 1), _id(now.outcome))
    reports = select(outcomes.c.id).where(is_new, unindexed(outcomes.c.model) == model)
    return connection.scalar(reports.limit(1)) is not None


def _changed_ids(connection: Connection, model: str, then: Marks, now: Marks) -> set[str]:
    """The application ids with a decision, review or outcome between the two moments."""
    ids = select(decisions.c.application_id).where(unindexed(decisions.c.model) == model)
    sources = {decisions: ids, reviews: ids.join(reviews), outcomes: ids.join(outcomes)}
    changed: set[str] = set()
    for (table, query), low, high in zip(sources.items(), then, now, strict=True):
        is_new = table.c.id.between(_id(low + 1), _id(high))
        changed.update(connection.scalars(query.where(is_new)))
    return changed


def _decisions_of(model: str, ids: list[str] | None, marks: Marks) -> ColumnElement[bool]:
    chosen = decisions.c.model == model
    if ids is not None:
        chosen = (unindexed(decisions.c.model) == model) & decisions.c.application_id.in_(ids)
    # Adding 0 stops a planner without statistics from preferring the primary key's index.
    return chosen & (decisions.c.id + 0 <= _id(marks.decision))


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
        month = func.substr(loans.decided_on, 1, MONTH_LENGTH).label("month")
        version = (loans.version if by_version else literal(ALL)).label("version")
        rows = select(month, version).subquery()
        counts = select(rows, func.count()).group_by(*rows.c)
        for decided_in, number, count in connection.execute(counts):
            yield decided_in, number, "open_loans", count


def _ended_loan_parts(loans: Iterable[Loan]) -> Iterator[Part]:
    for loan in loans:
        if loan.outcome is None:
            continue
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
