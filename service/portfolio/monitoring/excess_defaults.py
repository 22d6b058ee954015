"""The test behind the alert `bad_rate`. It may be repeated as often as outcomes are reported.

Some vintages have D defaults, where E were expected at their ages. The version's level is an
estimate from k bad loans, so the true level is taken to be gamma(k, k) times it. That the level has
since grown by the factor r then has the likelihood ratio

    r^D * ((k + E) / (k + r * E))^(k + D)

With no change, that is a martingale as loans age and are added. By Ville's inequality, it ever
reaches a value L with a chance of at most 1 / L.

Every run of consecutive vintages is tested, as in a CUSUM, so good years cannot bury a bad one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.portfolio.monitoring.cohorts import Cohorts
from service.portfolio.monitoring.vintages import Tally

# r. It finds a doubling soonest, and never flags under 1.25 + 10.9 / k times the expected defaults.
RISE = 1.6
# L for the runs from the first vintage, and for the many more that begin later.
EVIDENCE_FROM_FIRST = 60
EVIDENCE_FROM_LATER = 3000
# A run is past if its last vintage had its last default this many months before the book's.
PAST_AFTER_MONTHS = 12
# Of a longer book, runs may begin only in so many of the latest vintages, or in the first.
MAX_BEGINNINGS = 240


class Excess(NamedTuple):
    """A run of vintages with too many defaults."""

    first_month: str
    last_month: str
    loans: int
    defaults: int
    expected: float


def log_likelihood_ratio(defaults: NDArray, expected: NDArray, bad_in_training: float) -> NDArray:
    known = max(bad_in_training, 1)
    shrinkage = (known + expected) / (known + RISE * expected)
    return defaults * np.log(RISE) + (known + defaults) * np.log(shrinkage)


def find_excess(
    vintages: Tally, bad_in_training: float, current_from: np.datetime64, only_whole: bool = False
) -> Excess | None:
    """The run with the most evidence, if that is enough. It must reach the month `current_from`."""
    count = len(vintages.months)
    firsts = np.union1d(np.arange(count)[-MAX_BEGINNINGS:], [0])
    lasts = np.flatnonzero(vintages.months >= current_from)[-MAX_BEGINNINGS:]
    if only_whole:
        firsts = firsts[:1]
        lasts = lasts[-1:]
    if not len(lasts):
        return None

    def in_runs(by_month: NDArray) -> NDArray:
        """By first and last vintage. A run that ends before it begins has 0."""
        before = np.append(0, by_month.cumsum())
        return (before[lasts + 1] - before[firsts, None]).clip(0)

    defaults = in_runs(vintages.defaults)
    expected = in_runs(vintages.expected)
    needed = np.where(firsts == 0, EVIDENCE_FROM_FIRST, EVIDENCE_FROM_LATER)
    margins = log_likelihood_ratio(defaults, expected, bad_in_training) - np.log(needed)[:, None]
    best = np.unravel_index(margins.argmax(), margins.shape)
    if margins[best] < 0:
        return None
    return Excess(
        first_month=str(vintages.months[firsts[best[0]]]),
        last_month=str(vintages.months[lasts[best[1]]]),
        loans=int(in_runs(vintages.loans)[best]),
        defaults=int(defaults[best]),
        expected=float(expected[best]),
    )


def first_current_month(cohorts: Cohorts) -> np.datetime64:
    """The oldest vintage that has defaulted lately. NaT if none ever has."""
    bad = cohorts.take(cohorts.loans.is_bad)
    if not len(bad.month):
        return np.datetime64("NaT", "M")
    months_ago = bad.loans.age - bad.loans.default_age
    return bad.month[months_ago <= months_ago.min() + PAST_AFTER_MONTHS].min()
