"""What a training does about rows that the model itself selected, by approving them.

They are safer than applicants are. So the model learns from them, but is measured on other rows.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection

from service.core.notices import Notice, notice
from service.data.snapshots import Snapshot
from service.models.record import OwnApprovals
from service.training.book import Book
from service.training.checks import MIN_ROWS_PER_CLASS
from service.training.own_approvals import declined_share, find_own_approvals

# Beyond both, the version is blocked.
MAX_OWN_SHARE = 0.9
MAX_DECLINED_SHARE = 0.2
# So many other rows are worth measuring on, however small their share.
AMPLE_OTHER_ROWS = 200


class Selection(NamedTuple):
    # Those of the model's own approvals in the data set.
    places: NDArray
    declined_share: float

    @classmethod
    def read(
        cls, connection: Connection, model: str, snapshot: Snapshot, frame: pl.DataFrame
    ) -> Self:
        places = find_own_approvals(connection, model, snapshot, frame)
        return cls(places, declined_share(connection, model) if len(places) else 0.0)

    def apply(self, book: Book) -> tuple[Book, OwnApprovals | None]:
        """The book to train on, and what its record says. Without own approvals, nothing."""
        is_own = np.isin(book.loans.places, self.places)
        if not is_own.any():
            return book, None
        has_enough_others = _has_enough_others(book, is_own)
        described: OwnApprovals = {
            "rows": int(is_own.sum()),
            "declined_share": self.declined_share,
            "measured_on_others": has_enough_others,
        }
        return book.with_selected(self.places) if has_enough_others else book, described


def _has_enough_others(book: Book, is_own: NDArray) -> bool:
    outcomes = np.bincount(book.take(~is_own).endings.good, minlength=2)
    is_ample = outcomes.sum() >= AMPLE_OTHER_ROWS or is_own.mean() <= MAX_OWN_SHARE
    return bool(is_ample and outcomes.min() >= MIN_ROWS_PER_CLASS)


def selection_warnings(own: OwnApprovals | None, loans: int) -> list[Notice]:
    if not own:
        return []
    share = own["rows"] / loans
    declined = own["declined_share"]
    if share > MAX_OWN_SHARE and declined > MAX_DECLINED_SHARE:
        return [notice("selected_sample", share=share, declined=declined)]
    if declined and not own["measured_on_others"]:
        return [notice("measured_on_approvals", declined=declined)]
    return []
