"""Checking reports of how loans ended: which loan each is about, and whether it is news."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from service.core.application import DAY_LENGTH, NOT_TAKEN_UP
from service.core.callers import READ_DECISIONS, Caller
from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.fields import trimmed
from service.core.formatting import quote
from service.core.iteration import chunks
from service.core.loan_ages import ends_before_start, latest_today
from service.core.notices import Notice, as_warnings, notice
from service.data.application_ids import with_padded
from service.decisions.loans import IS_OUTDATED, LoanApproval, granting_approvals, named_approvals
from service.decisions.store import OUTCOME_COUNTS, unindexed
from service.models.versions import find_model
from service.platform.db.tables import decisions, outcomes
from service.portfolio.schemas import Reported

# One text for every cause, so that it tells nobody which holds.
WHY_NO_APPROVAL = (
    "it was never decided, not approved, or erased. If a person granted a loan that the model "
    "declined or referred, record that review first"
)
ROWS_IN_WARNING = 10
# One transaction stores them, and on SQLite decisions wait for it. This keeps that to seconds.
MAX_NEW_OUTCOMES = 250_000


class Report(NamedTuple):
    """How one loan ended, as it was sent. `row` is a file's line, or a list's place."""

    row: int
    application_id: str | None
    outcome: str
    outcome_at: str | None
    realised_profit: float | None
    decision_id: str | None = None

    @property
    def day(self) -> str | None:
        return self.outcome_at and self.outcome_at[:DAY_LENGTH]


@dataclass(frozen=True)
class Reports:
    model: str
    ended: Sequence[Report]
    # The rest is for a file. By field, the name of its column.
    columns: Mapping[str, str] | None = None
    # By id, the line of each loan that is still open.
    open_rows: Mapping[str, int] = field(default_factory=dict)
    skip_unmatched: bool = False
    warnings: Sequence[Notice] = ()


class OutcomeRow(NamedTuple):
    """As the table `outcomes` has it."""

    application_id: str
    decision_id: str
    outcome: str
    outcome_at: str | None = None
    realised_profit: float | None = None


class Checked(NamedTuple):
    # Those that are new, or that differ from the loan's latest.
    rows: list[OutcomeRow]
    # Of all the loans that were reported on, trimmed.
    application_ids: Collection[str]
    reply: Reported


class _Matches(NamedTuple):
    found: list[tuple[Report, LoanApproval]]
    unmatched: list[Report]
    # Of the other reports.
    faults: list[Fault]


def check_reports(connection: Connection, reports: Reports, caller: Caller) -> Checked:
    """Raises InvalidInput with all that is wrong in them."""
    may_read_decisions = caller.may(*READ_DECISIONS)
    model = find_model(connection, reports.model).name
    found, unmatched, faults = _match(connection, model, reports.ended)
    known_lapses = _rows_of_known_lapses(connection, reports)
    unmatched = [report for report in unmatched if report.row not in known_lapses]
    known = latest_reports(connection, model, [approval.application_id for _, approval in found])
    latest_day = latest_today()
    rows = []
    for sent, approval in found:
        before = known.get(approval.application_id)
        report = _completed(sent, before, reports.columns)
        if report.row in known_lapses or (before and _repeats(report, before)):
            continue
        faults += _faults(report, approval, latest_day, may_read_decisions)
        ids = approval.application_id, approval.decision_id
        rows.append(OutcomeRow(*ids, report.outcome, report.outcome_at, report.realised_profit))
    if faults or (unmatched and not reports.skip_unmatched):
        raise _refusal(reports, faults, [] if reports.skip_unmatched else unmatched)
    if len(rows) > MAX_NEW_OUTCOMES:
        raise InvalidInput(
            f"The file has {len(rows):,} new outcomes, and at most {MAX_NEW_OUTCOMES:,} are stored "
            "at once. Send it in parts this time. Known outcomes do not count against that limit."
        )

    warnings = [
        *reports.warnings,
        *_profit_warning(reports.ended),
        *_skipped_warnings(connection, model, unmatched, may_read_decisions),
        *_reopened_warning(connection, model, reports.open_rows),
    ]
    is_file = reports.columns is not None
    reply = Reported(
        stored=len(rows),
        corrected=sum(row.application_id in known for row in rows),
        unchanged=len(reports.ended) - len(unmatched) - len(rows),
        open=len(reports.open_rows) if is_file else None,
        skipped=len(unmatched) if is_file else None,
        **as_warnings(warnings),
    )
    return Checked(rows, {trimmed(approval.application_id) for _, approval in found}, reply)


def latest_reports(
    connection: Connection, model: str, ids: Collection[str]
) -> dict[str, OutcomeRow]:
    """By application id, the report that counts."""
    chosen = (outcomes.c.model == model) & ~IS_OUTDATED
    found = _last_reports(connection, chosen, outcomes.c.application_id, ids)
    return {report.application_id: report for report in found}


def _last_reports(
    connection: Connection,
    chosen: ColumnElement[bool],
    column: ColumnElement[str],
    keys: Iterable[str],
) -> Iterator[OutcomeRow]:
    query = select(*outcomes.c[OutcomeRow._fields]).where(chosen, OUTCOME_COUNTS)
    for part in chunks(keys):
        yield from map(OutcomeRow._make, connection.execute(query.where(column.in_(part))))


def _rows_of_known_lapses(connection: Connection, reports: Reports) -> set[int]:
    """The reports that repeat a stored `not_taken_up`, whatever became of the offer since.

    A review may have declined it. Or its id may have a new offer, of which a report that names the
    old decision says nothing.
    """
    lapsed = [report for report in reports.ended if report.outcome == NOT_TAKEN_UP]
    ids = {report.application_id for report in lapsed if report.application_id}
    latest = latest_reports(connection, reports.model, with_padded(connection, decisions, ids))
    by_id = {trimmed(key): report for key, report in latest.items()}
    decision_ids = [report.decision_id for report in lapsed if report.decision_id]
    its_own = unindexed(outcomes.c.model) == reports.model
    named = _last_reports(connection, its_own, outcomes.c.decision_id, decision_ids)
    by_decision = {report.decision_id: report for report in named}

    def is_repeat(report: Report) -> bool:
        _, key = _naming_field(report)
        before = by_decision.get(key) if report.decision_id else by_id.get(key)
        if before is None or report.application_id not in (None, trimmed(before.application_id)):
            return False
        return _repeats(_completed(report, before, reports.columns), before)

    return {report.row for report in lapsed if is_repeat(report)}


def _match(connection: Connection, model: str, reports: Sequence[Report]) -> _Matches:
    """For each report: the approval that it names, or else the one that granted its id's loan."""
    decision_ids = [report.decision_id for report in reports if report.decision_id]
    days = {str(report.application_id): report.day for report in reports if not report.decision_id}
    named = named_approvals(connection, model, decision_ids)
    granting = granting_approvals(connection, model, days)
    matches = _Matches([], [], [])
    first_rows: dict[str, int] = {}
    for report in reports:
        name, key = _naming_field(report)
        approval = named.get(key) if report.decision_id else granting.get(key)
        if approval is None:
            matches.unmatched.append(report)
            continue
        if report.application_id not in (None, trimmed(approval.application_id)):
            problem = f"is not a decision on {quote(report.application_id)}"
        elif approval.application_id in first_rows:
            problem = f"is also in row {first_rows[approval.application_id]}"
        else:
            first_rows[approval.application_id] = report.row
            matches.found.append((report, approval))
            continue
        matches.faults.append(Fault(report.row, name, f"{quote(key)} {problem}"))
    return matches


def _naming_field(report: Report) -> tuple[str, str]:
    """The field by which the report names its loan, and its value."""
    if report.decision_id:
        return "decision_id", report.decision_id
    return "application_id", str(report.application_id)


def _completed(
    report: Report, before: OutcomeRow | None, columns: Collection[str] | None
) -> Report:
    """A file without a column of dates or profits does not take back those of the same outcome."""
    if columns is None or before is None or before.outcome != report.outcome:
        return report
    lacking = [name for name in ("outcome_at", "realised_profit") if name not in columns]
    return report._replace(**{name: getattr(before, name) for name in lacking})


def _repeats(report: Report, before: OutcomeRow) -> bool:
    return (
        report.decision_id in (None, before.decision_id)
        and report.outcome == before.outcome
        and report.outcome_at == before.outcome_at
        and report.realised_profit == before.realised_profit
    )


def _faults(
    report: Report, approval: LoanApproval, latest_day: str, may_read_decisions: bool
) -> Iterator[Fault]:
    if report.outcome == NOT_TAKEN_UP and report.realised_profit is not None:
        yield Fault(report.row, "realised_profit", notice("profit_without_loan"))
    day = report.day
    if day and day > latest_day:
        yield Fault(report.row, "outcome_at", notice("outcome_date.future", value=day))
    elif day and ends_before_start(day, approval.start):
        yield Fault(report.row, "outcome_at", _too_early(day, approval, may_read_decisions))


def _too_early(day: str, approval: LoanApproval, may_read_decisions: bool) -> Notice:
    if not may_read_decisions:
        return notice("outcome_date.early", value=day)
    starts_at_decision = approval.start == approval.decided_on
    key = "outcome_date.before_decision" if starts_at_decision else "outcome_date.before_start"
    return notice(key, value=day, start=approval.start)


def _refusal(reports: Reports, faults: list[Fault], unmatched: list[Report]) -> InvalidInput:
    """A file's faults are named by its own columns."""
    faults = faults + [_no_approval(report, reports.model) for report in unmatched[:MAX_FAULTS]]
    faults.sort(key=lambda fault: fault.row or 0)
    columns = reports.columns or {}
    error = invalid(
        [fault._replace(field=columns.get(str(fault.field), fault.field)) for fault in faults]
    )
    if not (columns and unmatched):
        return error
    counts = {"count": len(unmatched), "ended": len(reports.ended)}
    return error.with_advice(notice("unmatched_loans", reports.model, **counts))


def _no_approval(report: Report, model: str) -> Fault:
    name, key = _naming_field(report)
    verb = "is" if report.decision_id else "has"
    problem = f"{quote(key)} {verb} no approval on record under {model!r}: {WHY_NO_APPROVAL}"
    return Fault(report.row, name, problem)


def _profit_warning(reports: Sequence[Report]) -> list[Notice]:
    count = sum(report.outcome == "bad" and (report.realised_profit or 0) > 0 for report in reports)
    return [notice("bad_loan_with_profit", count=count)] if count else []


def _skipped_warnings(
    connection: Connection, model: str, skipped: list[Report], may_read_decisions: bool
) -> list[Notice]:
    """A loan that the model declined or referred is no stranger: it lacks only its review."""
    # Telling the two apart would show a key that may not read decisions who was declined.
    if not may_read_decisions:
        return _about_rows("loans_skipped.no_approval", model, [report.row for report in skipped])
    query = select(decisions.c.application_id).where(unindexed(decisions.c.model) == model)
    decided: set[str | None] = set()
    for part in chunks(report.application_id for report in skipped):
        decided.update(connection.scalars(query.where(decisions.c.application_id.in_(part))))
    never_decided = [report.row for report in skipped if report.application_id not in decided]
    not_approved = [report.row for report in skipped if report.application_id in decided]
    return [
        *_about_rows("loans_skipped", model, never_decided),
        *_about_rows("loans_skipped.not_approved", model, not_approved),
    ]


def _reopened_warning(
    connection: Connection, model: str, open_rows: Mapping[str, int]
) -> list[Notice]:
    rows = [open_rows[key] for key in latest_reports(connection, model, open_rows)]
    return _about_rows("outcome_kept", model, sorted(rows))


def _about_rows(key: str, model: str, rows: list[int]) -> list[Notice]:
    """It names lines and not ids, since a reply may be stored."""
    if not rows:
        return []
    listed = ", ".join(map(str, rows[:ROWS_IN_WARNING]))
    if len(rows) > ROWS_IN_WARNING:
        listed += " and more"
    return [notice(key, model, count=len(rows), rows=listed)]
