"""Allowing for the open loans that an import of a model's loans had to leave out.

The ended loans of their months are riskier than those months' whole lending, and the data set does
not show it. Its summary does, by how many loans each such month had.
"""

from collections import Counter

import polars as pl

from service.core.application import ENDED, MONTH_LENGTH, NOT_TAKEN_UP
from service.core.notices import Notice, notice
from service.data.reading.summary import Summary
from service.training.open_loans import MATURE_SHARE, MAX_LEFT_OUT, MIN_MATURE_PER_OUTCOME

MONTH = pl.col("applied_at").str.head(MONTH_LENGTH)
IS_LOAN = pl.col("outcome").ne_missing(NOT_TAKEN_UP)


def complete_months(frame: pl.DataFrame, summary: Summary) -> pl.DataFrame:
    """The frame, in which no row is a loan if its month lacks over a tenth of its loans."""
    lacking = _lacking_by_month(frame, summary)
    if not lacking:
        return frame
    is_left_out = MONTH.is_in(list(lacking))
    outcome = pl.when(is_left_out).then(pl.lit(NOT_TAKEN_UP)).otherwise("outcome")
    return frame.with_columns(outcome=outcome)


def rows_to_train_on(frame: pl.DataFrame, summary: Summary) -> tuple[pl.DataFrame, list[Notice]]:
    """The complete months. If those are too few, all rows, and a blocker if they lack many."""
    lacking = sum(_lacking_by_month(frame, summary).values())
    if not lacking:
        return frame, []
    complete = complete_months(frame, summary)
    loans = len(frame.filter(IS_LOAN)) - summary.erased
    if all((complete["outcome"] == outcome).sum() >= MIN_MATURE_PER_OUTCOME for outcome in ENDED):
        left_out = len(frame.filter(IS_LOAN)) - len(complete.filter(IS_LOAN))
        warning = notice("immature_months.not_imported", count=left_out, lacking=lacking)
        return complete, [warning] if left_out else []
    among = loans + lacking
    blocker = notice("open_loans.not_imported", count=lacking, among=among)
    return frame, [blocker] if lacking > MAX_LEFT_OUT * among else []


def _lacking_by_month(frame: pl.DataFrame, summary: Summary) -> dict[str, int]:
    """Loans are counted anew, since a later file may have brought the open ones."""
    expected = sum(map(Counter, summary.incomplete_months.values()), Counter[str]())
    if not expected:
        return {}
    held = Counter(frame.filter(IS_LOAN).select(MONTH).to_series())
    return {
        month: loans - held[month]
        for month, loans in expected.items()
        if held[month] < MATURE_SHARE * loans
    }
