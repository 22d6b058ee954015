"""Finding the day on which the outcomes of a book's older loans stop.

A history that was extracted two years ago may share a data set with today's loans. Its open loans
have not lasted two more years: nobody has looked at them since. Their endings show this, because
they stop although many were due. Such loans count as watched only up to that day.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from service.core.loan_ages import MAX_HORIZON_MONTHS, LoanDates
from service.models.record import OutcomeStop

# Outcomes have stopped if so many endings were due, and at most this share of them came.
MIN_DUE = 20
MAX_SHARE_SEEN = 0.1
# Keeps the logarithm finite where every loan of an age has ended.
MAX_HAZARD = 0.999


def find_stops(dates: LoanDates, as_of: np.datetime64) -> list[OutcomeStop]:
    """The clearest first. Each is looked for in what the ones before it leave."""
    stops: list[OutcomeStop] = []
    while True:
        stop = _clearest_stop(dates, known_up_to(dates.started, as_of, stops))
        if stop is None or stop in stops:
            return stops
        stops.append(stop)


def known_up_to(started: NDArray, as_of: np.datetime64, stops: Sequence[OutcomeStop]) -> NDArray:
    """For each loan, the last day of which its outcome is known."""
    days = np.full(len(started), as_of, "datetime64[D]")
    for stop in stops:
        is_stopped = started <= np.datetime64(stop["last_start"])
        days[is_stopped] = np.minimum(days[is_stopped], np.datetime64(stop["day"]))
    return days


class _Vintages(NamedTuple):
    """A row for each month in which loans started. Months are counted from `first`."""

    first: np.datetime64
    # By calendar month: the loans that ended in it, and those watched through it that had not.
    ended: NDArray
    still_open: NDArray
    # The endings without a date. They may have come in any month.
    undated: NDArray
    # The last month through which the vintage was watched.
    watched_through: NDArray

    @classmethod
    def of(cls, dates: LoanDates, known_to: NDArray) -> Self:
        first = _month(dates.started.min())
        started = _months_since(first, dates.started)
        known_in = _months_since(first, known_to)
        size = known_in.max() + 1
        is_dated = dates.ended <= known_to
        is_undated = (dates.is_good | dates.is_bad) & np.isnat(dates.ended)

        def table(rows: NDArray, months: NDArray) -> NDArray:
            cells = started[rows] * size + np.maximum(months, started[rows])
            return np.bincount(cells, minlength=size * size).reshape(size, size)

        is_open = ~is_dated & ~is_undated
        ended = table(is_dated, _months_since(first, dates.ended[is_dated]))
        left = ended + table(is_open, known_in[is_open])
        still_open = (table(~is_undated, started[~is_undated]) - left).cumsum(axis=1)
        watched_through = np.full(size, size)
        np.minimum.at(watched_through, started, known_in - 1)
        undated = np.bincount(started[is_undated], minlength=size)
        return cls(first, ended, still_open, undated, watched_through)

    def seen_after(self, month: int) -> NDArray:
        """Each vintage's endings after that month."""
        return self.ended[:, month + 1 :].sum(axis=1) + self.undated

    def due_after(self, month: int, log_survival: NDArray) -> NDArray:
        """How many it should have had, if it ended at the same ages as the loans before."""
        starts = np.arange(len(self.ended))
        first_age = (month - starts).clip(0)
        last_age = (self.watched_through - starts).clip(first_age, starts[-1])
        loans = self.still_open[starts, np.maximum(month, starts)]
        return loans * -np.expm1(log_survival[last_age] - log_survival[first_age])

    def log_survival(self) -> NDArray:
        """A row for each month, from what had been seen by then. It has a column for each age."""
        ended = _by_month_and_age(self.ended).cumsum(axis=0)
        at_risk = _by_month_and_age(self.ended + self.still_open).cumsum(axis=0)
        hazards = np.minimum(ended / np.maximum(at_risk, 1), MAX_HAZARD)
        return np.log1p(-hazards).cumsum(axis=1)


def _clearest_stop(dates: LoanDates, known_to: NDArray) -> OutcomeStop | None:
    """Try each month, with the loans that had started by each other month."""
    longest_ago = _month(np.fmax.reduce(known_to, initial=np.datetime64("NaT", "D")))
    longest_ago -= MAX_HORIZON_MONTHS
    is_counted = (longest_ago < dates.started) & (dates.started <= known_to)
    dates = dates.take(is_counted)
    if np.isnat(dates.ended).all():
        return None

    vintages = _Vintages.of(dates, known_to[is_counted])
    survival = vintages.log_survival()
    months = range(len(survival))
    due = np.array([vintages.due_after(month, survival[month]).cumsum() for month in months])
    seen = np.array([vintages.seen_after(month).cumsum() for month in months])
    shortfall = _shortfall(due, seen)
    if not shortfall.any():
        return None
    month, last_vintage = np.unravel_index(shortfall.argmax(), shortfall.shape)
    last_start = _last_day(vintages.first + last_vintage)
    endings = dates.ended[dates.started <= last_start]
    day = endings[endings <= _last_day(vintages.first + month)].max()
    # The month of an extract may hold the first loans of the next one, and their endings.
    if month - 1 <= last_vintage <= month:
        last_start = day
    return {"last_start": str(last_start), "day": str(day)}


def _shortfall(due: NDArray, seen: NDArray) -> NDArray:
    """By month and last vintage: the Poisson log likelihood ratio of a stop, or 0 if it is none."""
    has_stopped = (due >= MIN_DUE) & (seen <= MAX_SHARE_SEEN * due)
    # Loans that started after a stop share it only if none of them has an outcome.
    has_stopped &= seen <= seen.diagonal()[:, None]
    ratio = np.maximum(due, 1) / np.maximum(seen, 1)
    return np.where(has_stopped, due - seen - seen * np.log(ratio), 0)


def _by_month_and_age(by_vintage_and_month: NDArray) -> NDArray:
    starts, months = np.triu_indices(len(by_vintage_and_month))
    table = np.zeros(by_vintage_and_month.shape)
    table[months, months - starts] = by_vintage_and_month[starts, months]
    return table


def _month(day: np.datetime64) -> np.datetime64:
    return day.astype("datetime64[M]")


def _months_since(first: np.datetime64, days: NDArray) -> NDArray:
    return (days.astype("datetime64[M]") - first).astype(int)


def _last_day(month: np.datetime64) -> np.datetime64:
    return (month + 1).astype("datetime64[D]") - 1
