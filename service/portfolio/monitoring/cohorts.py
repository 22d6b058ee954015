"""A model's loans, added up by version, start day and state, so that any book is a small table."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from service.core.loan_ages import as_days, months_between
from service.decisions.loan_timing import AgedLoans
from service.decisions.loans import Loan

# The states. A default's is followed by its age in whole months, rounded up, as in "bad_at 7".
OPEN = "open"
# Open, and decided after the model's latest report of an ending.
UNREPORTED = "unreported"
GOOD = "good"
BAD_AT = "bad_at"
# It has no `outcome_at`, so its age is that at the report.
BAD_BY = "bad_by"

# The sums of 1, p, p * loss and p * p * loss, where p is a loan's probability of default.
Sums = tuple[int, float, float, float]
NO_LOANS: Sums = (0, 0, 0, 0)


class Cohorts(NamedTuple):
    """The table on one day, in an array for each column."""

    loans: AgedLoans
    version: NDArray
    # In which they started, as NumPy's months.
    month: NDArray
    # No report can have covered them by that day.
    is_unreported: NDArray
    # Each row's `Sums`, after its count.
    risk: NDArray
    expected_loss: NDArray
    risk_times_expected_loss: NDArray

    def take(self, rows: NDArray) -> Self:
        return type(self)(self.loans.take(rows), *(column[rows] for column in self[1:]))


class CohortSums(BaseModel):
    # By version, start day and state.
    sums: dict[int, dict[str, dict[str, Sums]]] = {}

    def add(self, loans: Sequence[Loan], sign: int, reported_through: int) -> None:
        """`reported_through` is the row id of the last decision before the latest report."""
        starts = as_days([loan.start for loan in loans])
        endings = as_days([loan.ended_by for loan in loans])
        ages = np.ceil(months_between(starts, endings).clip(0)).tolist()
        for loan, age in zip(loans, ages, strict=True):
            self._add_one(loan, _state(loan, age, reported_through), sign)

    def _add_one(self, loan: Loan, state: str, sign: int) -> None:
        by_state = self.sums.setdefault(loan.version, {}).setdefault(loan.start, {})
        count, risks, losses, weighted_losses = by_state.pop(state, NO_LOANS)
        risk = loan.probability_bad
        expected_loss = risk * loan.loss
        # The last loan takes its row along, or rounding errors would stay behind.
        if count + sign:
            by_state[state] = (
                count + sign,
                risks + sign * risk,
                losses + sign * expected_loss,
                weighted_losses + sign * risk * expected_loss,
            )

    def mark_all_reported(self) -> None:
        for by_start in self.sums.values():
            for by_state in by_start.values():
                if UNREPORTED in by_state:
                    count, *amounts = np.add(by_state.pop(UNREPORTED), by_state.get(OPEN, NO_LOANS))
                    by_state[OPEN] = (round(count), *amounts)

    def on(self, day: np.datetime64) -> Cohorts:
        rows = self.rows()
        starts = as_days([start for _, start, _, _ in rows])
        states = [state.partition(" ") for _, _, state, _ in rows]
        names = np.array([name for name, _, _ in states], str)
        counts, *amounts = np.array([sums for *_, sums in rows], float).reshape(-1, 4).T
        loans = AgedLoans(
            age=months_between(starts, day).clip(0),
            is_open=np.isin(names, (OPEN, UNREPORTED)),
            is_bad=np.isin(names, (BAD_AT, BAD_BY)),
            default_age=np.array([float(age or "nan") for _, _, age in states]),
            is_dated=names == BAD_AT,
            counts=counts,
        )
        versions = np.array([version for version, *_ in rows], int)
        months = starts.astype("datetime64[M]")
        is_unreported = (names == UNREPORTED) | (starts > day)
        return Cohorts(loans, versions, months, is_unreported, *amounts)

    def rows(self) -> list[tuple[int, str, str, Sums]]:
        return [
            (version, start, state, sums)
            for version, by_start in self.sums.items()
            for start, by_state in by_start.items()
            for state, sums in by_state.items()
        ]


def _state(loan: Loan, age_at_end: float, reported_through: int) -> str:
    if loan.outcome is None:
        return UNREPORTED if loan.row_id > reported_through else OPEN
    if loan.outcome == "good":
        return GOOD
    return f"{BAD_AT if loan.outcome_at else BAD_BY} {age_at_end:.0f}"
