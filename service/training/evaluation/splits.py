"""Choosing the test rows."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.core.errors import InvalidInput
from service.core.training_data import TrainingData
from service.training.book import Book

TEST_SHARE = 0.2
MIN_ROWS_TO_FIT = 5


class Split(NamedTuple):
    test: NDArray
    method: Literal["latest", "random"]
    # The first date of the test rows, when they are the latest.
    since: str | None = None
    # Whether the random rows were drawn from each month, because loans are open.
    by_month: bool = False


def hold_out(book: Book, seed: int) -> Split:
    """Of the book's `loans`. Own approvals are no test rows, being safer than applicants."""
    is_eligible = book.loans.is_unselected
    if is_eligible.all():
        return _fifth(book, seed)
    of_eligible = _fifth(book.take(is_eligible), seed)
    test = np.zeros(len(book.loans), bool)
    test[is_eligible] = of_eligible.test
    return of_eligible._replace(test=test)


def _fifth(book: Book, seed: int) -> Split:
    """The latest loans cannot show a whole horizon while some are open."""
    return _fifth_of_each_month(book, seed) if book.open_loans else _latest_fifth(book.loans, seed)


def _fifth_of_each_month(book: Book, seed: int) -> Split:
    loans = book.loans
    months = loans.dates.astype(f"U{len('2026-01')}")
    order = np.lexsort(
        (np.random.default_rng(seed).random(len(loans)), months, book.is_open, loans.good)
    )
    test = np.zeros(len(loans), bool)
    test[order[:: round(1 / TEST_SHARE)]] = True
    return Split(test, "random", by_month=True)


def _latest_fifth(data: TrainingData, seed: int) -> Split:
    """Where dates allow, and without dividing a date. Otherwise a fifth at random."""
    dates, counts = np.unique(data.dates, return_counts=True)
    later_shares = counts[::-1].cumsum()[::-1] / len(data)
    cut = np.abs(later_shares - TEST_SHARE).argmin()
    if not 0.05 <= later_shares[cut] <= 0.5:
        return Split(data.stratified_folds(round(1 / TEST_SHARE), seed) == 0, "random")
    test = data.dates >= dates[cut]
    for outcome, members in (("good", data.good), ("bad", ~data.good)):
        count = (members & ~test & (data.own_costs > 0)).sum()
        if count < MIN_ROWS_TO_FIT:
            raise InvalidInput(
                f"Applications from {dates[cut]} on are kept for measuring, which leaves {count} "
                f"{outcome} ones with a cost to learn from; at least {MIN_ROWS_TO_FIT} are needed."
            )
    return Split(test, "latest", dates[cut])
