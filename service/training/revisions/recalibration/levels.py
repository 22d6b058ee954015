"""Finding the level of risk that some loans show, however young they are.

A shift s is added to each loan's log odds of default z. With `due` the share of all defaults that
come by the loan's age, and c its sampling weight, s solves

    sum(c * sigmoid(z + s) * due) = sum(c * defaulted)
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from service.models.record import LevelFigures
from service.training.evaluation.intervals import share_interval, weighted_mean

# With 20 defaults, the level's standard error is already over a fifth of it.
MIN_DEFAULTS = 20
MAX_SHIFT = 30.0
FOLDS = 10
# A level that never changed passes this in about one book of twenty (Andrews' sup-LR test).
MIN_LOG_LIKELIHOOD_GAIN = 4.5
# Keeps the log loss finite for a default that came before any was due.
MIN_CHANCE = 1e-6


class WatchedLoans(NamedTuple):
    """What has been seen of some loans, in one array for each field."""

    defaulted: NDArray
    # The share of all defaults that come by the loan's age. 1 if its outcome is final.
    due: NDArray
    counts: NDArray
    # The day of its start, or NaT.
    started: NDArray

    def take(self, rows: NDArray) -> Self:
        return type(self)(*(field[rows] for field in self))


def risk_of(log_odds: NDArray) -> NDArray:
    return scipy.special.expit(log_odds)


def root_of(rising: Callable[[float], float]) -> float:
    """The shift at which the function is 0, or else the nearest that is allowed."""
    if rising(-MAX_SHIFT) >= 0:
        return -MAX_SHIFT
    if rising(MAX_SHIFT) <= 0:
        return MAX_SHIFT
    return float(scipy.optimize.brentq(rising, -MAX_SHIFT, MAX_SHIFT))


def shift_to_rate(log_odds: NDArray, counts: NDArray, bad_rate: float) -> float:
    """The shift after which the mean probability of default is `bad_rate`."""
    return root_of(lambda shift: weighted_mean(risk_of(log_odds + shift), counts) - bad_rate)


def shift_to_loans(log_odds: NDArray, loans: WatchedLoans) -> float:
    return shift_to_rate(log_odds, loans.counts * loans.due, observed_rate(loans))


def observed_rate(loans: WatchedLoans) -> float:
    """The bad rate at which these loans are on course to end."""
    return float(loans.counts @ loans.defaulted / (loans.counts @ loans.due))


def since_last_change(log_odds: NDArray, loans: WatchedLoans) -> NDArray:
    """A mask of the loans that started after the level last changed, or of all if it never did.

    This is binary segmentation of the start months, with Poisson counts of defaults.
    """
    _, month = np.unique(loans.started.astype("datetime64[M]"), return_inverse=True)
    seen = np.bincount(month, loans.counts * loans.defaulted)
    # At the book's own level, so that the result is the same after an earlier recalibration.
    risks = risk_of(log_odds + shift_to_loans(log_odds, loans))
    expected = np.bincount(month, loans.counts * loans.due * risks)
    first = 0
    while later := _first_month_after_change(seen[first:], expected[first:]):
        first += later
    return month >= first


def _first_month_after_change(seen: NDArray, expected: NDArray) -> int:
    """0 if one level explains all the months. Enough defaults must follow a change."""
    seen_before = seen.cumsum() - seen
    expected_before = expected.cumsum() - expected
    seen_after = seen.sum() - seen_before
    expected_after = expected.sum() - expected_before
    of_two_levels = _log_likelihood(seen_before, expected_before)
    of_two_levels += _log_likelihood(seen_after, expected_after)
    gains = of_two_levels - of_two_levels[0]
    gains[(seen_after < MIN_DEFAULTS) | (expected_after <= seen_after * MIN_CHANCE)] = 0
    return int(gains.argmax()) if gains.max() > MIN_LOG_LIKELIHOOD_GAIN else 0


def _log_likelihood(seen: NDArray, expected: NDArray) -> NDArray:
    """Of a Poisson count whose mean is the best multiple of `expected`, up to a constant."""
    return scipy.special.xlogy(seen, seen / expected.clip(MIN_CHANCE))


def shift_since_last_change(log_odds: NDArray, loans: WatchedLoans) -> float:
    rows = since_last_change(log_odds, loans)
    return shift_to_loans(log_odds[rows], loans.take(rows))


def cross_fitted_shifts(
    log_odds: NDArray,
    loans: WatchedLoans,
    seed: int,
    fit: Callable[[NDArray, WatchedLoans], float] = shift_to_loans,
) -> NDArray:
    """For each loan, the shift that the other folds give. So no loan is judged by its own."""
    folds = np.random.default_rng(seed).permutation(len(log_odds)) % FOLDS
    shifts = [fit(log_odds[folds != fold], loans.take(folds != fold)) for fold in range(FOLDS)]
    return np.array(shifts)[folds]


def observed_interval(loans: WatchedLoans) -> list[float]:
    """The 95% interval of `observed_rate`. It takes the curve of defaults by age as known."""
    due = weighted_mean(loans.due, loans.counts)
    return [min(end / due, 1.0) for end in share_interval(loans.defaulted, loans.counts)]


def level_figures(log_odds: NDArray, approved: NDArray, loans: WatchedLoans) -> LevelFigures:
    """Each loan counts in the predicted rate as it does in `observed_rate`."""
    risks = risk_of(log_odds)
    by_now = risks * loans.due
    chance_of_seen = np.where(loans.defaulted, by_now, 1 - by_now).clip(MIN_CHANCE)
    return {
        "predicted_bad_rate": weighted_mean(risks, loans.counts * loans.due),
        "log_loss": weighted_mean(-np.log(chance_of_seen), loans.counts),
        "approval_rate": weighted_mean(approved, loans.counts),
    }
