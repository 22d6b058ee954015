"""Choosing which of a model's loans an import stores, and in which state.

Defaults end sooner than repayments, so the open loans must come along or be counted. But a key
that may not read decisions must get no applicant whose outcome was never reported.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from service.core.application import ENDED, MONTH_LENGTH, NOT_TAKEN_UP
from service.core.fields import trimmed
from service.data.application_ids import with_padded
from service.data.reading.frames import as_record
from service.data.snapshots import find_snapshot, rows_with_ids
from service.decisions.loans import Loan, count_ended_loans, ended_loans, open_loans
from service.decisions.store import OUTCOME_COUNTS
from service.platform.db.tables import IS_ERASED_DECISION, applications, decisions, outcomes

# An application of a data set, in its JSON form.
Held = dict[str, Any]


@dataclass(frozen=True)
class ImportableLoans:
    # Oldest first.
    loans: list[Loan]
    # By trimmed id, what the data set has already of the model's loans.
    held: dict[str, Held]
    # Rows of the data set that turned out to be no loans.
    not_taken_up: list[Held]
    # How many more loans have ended, but have a damaged decision.
    damaged: int
    open_left_out: int
    # For the start month of each of those, the number of all its loans.
    incomplete_months: dict[str, int]


def importable_loans(
    connection: Connection, model: str, dataset: str, with_open: bool
) -> ImportableLoans:
    its_own = (decisions.c.model == model) & ~IS_ERASED_DECISION
    ended = list(ended_loans(connection, its_own, with_application=True))
    damaged = count_ended_loans(connection, its_own) - len(ended)
    # Of ids that differ only in an earlier release's padding, the last report counts.
    by_id = _by_id(open_loans(connection, model, its_own, with_application=True)) | _by_id(ended)
    never_loans = _reported_ids(connection, model, (NOT_TAKEN_UP,), OUTCOME_COUNTS)
    once_reported = _reported_ids(connection, model, (*ENDED, NOT_TAKEN_UP))
    held = _held_rows(connection, dataset, [*by_id, *never_loans])

    def is_imported(key: str, loan: Loan) -> bool:
        if loan.outcome:
            return True
        if key not in held:
            return with_open
        # Only a withdrawn report reopens a row. A file may know more than the model was told.
        return key in once_reported and held[key]["outcome"] is not None

    loans = [loan for key, loan in by_id.items() if is_imported(key, loan)]
    left_out = [loan for key, loan in by_id.items() if not (key in held or is_imported(key, loan))]
    by_month = Counter(map(_month_of, by_id.values()))
    return ImportableLoans(
        loans=sorted(loans, key=lambda loan: loan.row_id),
        held=held,
        not_taken_up=[
            held[key]
            for key in sorted(never_loans - by_id.keys())
            if key in held and held[key]["outcome"] != NOT_TAKEN_UP
        ],
        damaged=damaged,
        open_left_out=len(left_out),
        incomplete_months={month: by_month[month] for month in sorted({*map(_month_of, left_out)})},
    )


def _by_id(loans: Iterable[Loan]) -> dict[str, Loan]:
    oldest_first = sorted(loans, key=lambda loan: loan.row_id)
    return {trimmed(loan.application_id): loan for loan in oldest_first}


def _month_of(loan: Loan) -> str:
    return loan.start[:MONTH_LENGTH]


def _reported_ids(
    connection: Connection, model: str, kinds: tuple[str, ...], *chosen: ColumnElement[bool]
) -> set[str]:
    query = select(outcomes.c.application_id)
    query = query.where(outcomes.c.model == model, outcomes.c.outcome.in_(kinds), *chosen)
    return set(map(trimmed, connection.scalars(query)))


def _held_rows(connection: Connection, dataset: str, ids: list[str]) -> dict[str, Held]:
    snapshot = find_snapshot(connection, dataset)
    if snapshot is None:
        return {}
    spellings = with_padded(connection, applications, ids)
    records = map(as_record, rows_with_ids(connection, snapshot, spellings))
    return {trimmed(record["application_id"]): record for record in records}
