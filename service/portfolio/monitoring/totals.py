"""A model's running totals: by month and version, and its loans by their start.

Decisions, reviews and outcomes are only ever added, and an erasure keeps their figures. So three
row ids fix a moment, and totals can be brought up to date from the ids that have new rows:

    totals now = totals then + (those ids' totals now) - (those ids' totals then)

Most new decisions are their id's first, and have no review or outcome yet. So all of them are added
as if that were so, straight from the log. Only the other ids are then looked up and put right.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain
from typing import NamedTuple, Self

from pydantic import BaseModel
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Row,
    func,
    literal,
    select,
    union_all,
)

from service.core.application import MONTH_LENGTH
from service.core.iteration import chunks
from service.decisions.loans import (
    DECIDED_ON,
    KnownOutcomes,
    Loan,
    ended_loans,
    known_outcomes,
    open_approvals,
    open_loans,
)
from service.decisions.store import final_decision, unindexed, up_to
from service.platform.audit.sealing import newest_settled
from service.platform.db.engine import Database, prefer_indexes
from service.platform.db.tables import decisions, outcomes, reviews
from service.portfolio.monitoring.cohorts import CohortSums

# With more ids to put right than this share of the decisions, starting again is quicker.
START_AGAIN = 0.3
# A larger amount, such as a mistyped profit, has cost its sum too much precision to be subtracted.
MAX_SUBTRACTED = 1e12
# The version under which open loans are counted across all versions.
ALL = 0
LOANS_AT_ONCE = 10_000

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


class Selection(NamedTuple):
    """A model's decisions after one row id and up to the marks, as they stood at the marks."""

    model: str
    marks: Marks
    after: int = 0
    # Only those of these applications.
    ids: list[str] | None = None

    @property
    def condition(self) -> ColumnElement[bool]:
        rows = _id(self.after + 1), _id(self.marks.decision)
        if self.ids is None:
            return (decisions.c.model == self.model) & decisions.c.id.between(*rows)
        # Adding 0 stops a planner without statistics from preferring the primary key's index.
        in_rows = (unindexed(decisions.c.model) == self.model) & (decisions.c.id + 0).between(*rows)
        return in_rows & decisions.c.application_id.in_(self.ids)


class Totals(BaseModel):
    marks: Marks = Marks()
    known: KnownOutcomes | None = None
    # The row id of the last decision that a report has covered.
    reported_through: int = 0
    # By month, version and name.
    sums: dict[str, dict[int, dict[str, float]]] = {}
    decisions_by_day: dict[str, int] = {}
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
        return sum(self.decisions_by_day.values())

    def decisions_since(self, first_day: date) -> int:
        first = first_day.isoformat()
        return sum(count for day, count in self.decisions_by_day.items() if day >= first)

    def update(self, database: Database, model: str) -> None:
        then = self.marks
        with database.read() as connection:
            self.marks = Marks.now(connection)
        with database.snapshot() as connection:  # or an erasure could rename an id in between
            self._catch_up(connection, model, then)

    def _catch_up(self, connection: Connection, model: str, then: Marks) -> None:
        if not self.decisions:
            self._start_again(connection, model)
            return
        prefer_indexes(connection)
        new = Selection(model, Marks(decision=self.marks.decision), after=then.decision)
        changed = _reviewed_or_reported(connection, model, then, self.marks)
        changed |= _decided_before(connection, new)
        if len(changed) > START_AGAIN * self.decisions:
            self._start_again(connection, model)
            return
        if _has_new_reports(connection, model, then, self.marks):
            known = known_outcomes(connection, model, self.marks.outcome)
            if known is None and self.known:  # the last ending was taken back
                self._start_again(connection, model)
                return
            self._note_reports(connection, known, then)
        self._add(connection, new, 1)
        for ids in chunks(sorted(changed)):
            counted = Selection(model, then, ids=ids), new._replace(ids=ids)
            largest = max(self._add(connection, part, -1) for part in counted)
            if largest > MAX_SUBTRACTED:
                self._start_again(connection, model)
                return
            self._add(connection, Selection(model, self.marks, ids=ids), 1)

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
        self.decisions_by_day = {}
        self.cohorts = CohortSums()
        self._add(connection, Selection(model, self.marks), 1)

    def _add(self, connection: Connection, selection: Selection, sign: int) -> float:
        """Return the largest amount."""
        model = selection.model
        marks = selection.marks
        chosen = selection.condition
        counts = _decision_counts(connection, chosen, marks)
        if not counts:
            return 0
        for day, *_, count in counts:
            self.decisions_by_day[day] = self.decisions_by_day.get(day, 0) + sign * count
        parts = chain(_decision_parts(counts), _open_loan_parts(connection, chosen, marks))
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


def has_new_rows(connection: Connection, model: str, since: Marks, number: int) -> bool:
    """Whether the model has had at least that many decisions and outcomes since."""
    decided = (
        select(decisions.c.id).filter_by(model=model).where(decisions.c.id > _id(since.decision))
    )
    reported = select(outcomes.c.id).where(
        unindexed(outcomes.c.model) == model, outcomes.c.id > _id(since.outcome)
    )
    rows = union_all(decided, reported).limit(number).subquery()
    return connection.scalar(select(func.count()).select_from(rows)) == number


def _has_new_reports(connection: Connection, model: str, then: Marks, now: Marks) -> bool:
    is_new = outcomes.c.id.between(_id(then.outcome + 1), _id(now.outcome))
    reports = select(outcomes.c.id).where(is_new, unindexed(outcomes.c.model) == model)
    return connection.scalar(reports.limit(1)) is not None


def _reviewed_or_reported(connection: Connection, model: str, then: Marks, now: Marks) -> set[str]:
    """The application ids with a review or an outcome between the two moments."""
    ids = select(decisions.c.application_id).where(unindexed(decisions.c.model) == model)
    is_new_review = reviews.c.id.between(_id(then.review + 1), _id(now.review))
    is_new_outcome = outcomes.c.id.between(_id(then.outcome + 1), _id(now.outcome))
    reviewed = connection.scalars(ids.join(reviews).where(is_new_review)).all()
    reported = connection.scalars(ids.join(outcomes).where(is_new_outcome)).all()
    return {*reviewed, *reported}


def _decided_before(connection: Connection, new: Selection) -> set[str]:
    """The application ids among the new decisions that also have an earlier one."""
    # Each id once, or a new id that was sent n times would take n ** 2 steps.
    ids = select(decisions.c.application_id).where(new.condition).distinct().subquery()
    earlier = decisions.alias("earlier")
    found = select(earlier.c.id).where(
        earlier.c.application_id == ids.c.application_id,
        earlier.c.id + 0 <= _id(new.after),
        unindexed(earlier.c.model) == new.model,
    )
    # PostgreSQL may turn EXISTS into a join with the whole log. This stays a lookup for each id.
    has_earlier = found.limit(1).scalar_subquery().is_not(None)
    return set(connection.scalars(select(ids).where(has_earlier)))


def _decision_counts(
    connection: Connection, chosen: ColumnElement[bool], marks: Marks
) -> Sequence[Row]:
    """Rows of a day, a version, an action, the final action, and how many decisions have those."""
    final = final_decision(up_to(reviews, marks.review)).label("final")
    columns = select(DECIDED_ON.label("day"), decisions.c.version, decisions.c.decision, final)
    rows = columns.where(chosen).subquery()
    return connection.execute(select(rows, func.count()).group_by(*rows.c)).all()


def _decision_parts(counts: Iterable[Row]) -> Iterator[Part]:
    for day, version, action, final_action, count in counts:
        month = day[:MONTH_LENGTH]
        yield month, version, "decisions", count
        yield month, version, action, count
        if final_action == "refer":
            yield month, version, "open_referrals", count
        elif action not in ("refer", final_action):
            yield month, version, "overridden", count


def _open_loan_parts(
    connection: Connection, chosen: ColumnElement[bool], marks: Marks
) -> Iterator[Part]:
    """They are added up in SQL, since nearly all of a large book may be open.

    An id that was approved several times counts in its latest month, once for each version that
    approved it, and once among all versions.
    """
    approvals = (
        open_approvals(chosen, marks.review, marks.outcome).cte().prefix_with("MATERIALIZED").c
    )
    month = func.substr(func.max(approvals.decided_on), 1, MONTH_LENGTH).label("month")
    by_version = select(month, approvals.version).group_by(*approvals["application_id", "version"])
    of_all = select(month, literal(ALL)).group_by(approvals.application_id)
    loans = union_all(by_version, of_all).subquery()
    counts = select(loans, func.count()).group_by(*loans.c)
    for decided_in, version, count in connection.execute(counts):
        yield decided_in, version, "open_loans", count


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
