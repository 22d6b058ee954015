"""Learning from examples whose class shows only when they end, while some are still open.

Negative examples may end sooner than positive ones. Leaving the open ones out then overstates the
share of negatives, and counting them as positive understates it. Let S0(a) and S1(a) be the shares
of each class that have not ended at age a. An example that is open at age a, and that was negative
with probability p at its start, is now negative with probability

    q = p * S0(a) / (p * S0(a) + (1 - p) * S1(a))

S0 and S1 are found by expectation maximisation, as in Turnbull's estimator. If every ending has an
age and p is the same for all, that is the estimator of Aalen and Johansen.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

# A round costs little, and closes as much of the gap as the share of the endings that were seen.
ROUNDS = 300
# An example that outlasts every ending seen is positive. This mass keeps a place for it.
TRACE = 1e-9


@dataclass(frozen=True)
class Observations:
    """What has been seen of each example. One that reaches the horizon ends there, as positive."""

    is_open: NDArray
    # It means nothing for an open example.
    positive: NDArray
    # The age at which it ended. NaN if it is open, or ended at an unknown age.
    ended: NDArray
    # How long it was watched, whether it ended or not. Infinite if its start is unknown.
    watched: NDArray
    # How many examples each row stands for.
    counts: NDArray
    horizon: float = np.inf

    def take(self, rows: NDArray) -> Self:
        return replace(
            self,
            is_open=self.is_open[rows],
            positive=self.positive[rows],
            ended=self.ended[rows],
            watched=self.watched[rows],
            counts=self.counts[rows],
        )


class Endings:
    """The ages at which the examples of each class end, the open ones included.

    Pass each example's q as `chance_negative` if it is known. Otherwise all have the same p.
    """

    def __init__(self, seen: Observations, chance_negative: NDArray | None = None) -> None:
        self._seen = seen
        self._is_dated = ~np.isnan(seen.ended)
        self._is_undated = ~self._is_dated & ~seen.is_open
        # An ending's age, or else the age up to which the example is known.
        known_to = np.where(self._is_dated, seen.ended, np.minimum(seen.watched, seen.horizon))
        self.ages = np.union1d(known_to, [seen.horizon])
        self._places = np.searchsorted(self.ages, known_to)
        self._dated = self._by_class_and_age(self._is_dated)
        self._undated = self._by_class_and_age(self._is_undated)

        # How many end at each of the `ages`, in a row for each class.
        self.mass = self._dated + self._spread_undated(np.ones_like(self._dated))
        self.mass[1, -1] += TRACE
        open_counts = self._by_class_and_age(seen.is_open).sum(axis=0)
        by_class = None if chance_negative is None else self._open_by_class(chance_negative)
        for _ in range(ROUNDS):
            later = _after(self.mass)
            alike = open_counts * _ratio(later, later.sum(axis=0))
            self._share_out(alike if by_class is None else by_class)

    def negative_by(self, ages: NDArray) -> NDArray:
        """1 - S0: the share of the negative examples that have ended by each of the `ages`."""
        ended = np.append(0, self.mass[0].cumsum())
        return _ratio(ended[np.searchsorted(self.ages, ages, side="right")], ended[-1])

    def weights(self) -> NDArray:
        """How many examples each ending stands for: 1 / the share that were watched for so long.

        An open example has 0. It passes its weight on to those that ended at a later age.
        """
        passed_on = _ratio(self.mass, self._dated + self._spread_undated(self.mass))
        mean_so_far = _ratio((self.mass * passed_on).cumsum(axis=1), self.mass.cumsum(axis=1))
        cell = self._seen.positive.astype(int), self._places
        return np.select([self._is_dated, self._is_undated], [passed_on[cell], mean_so_far[cell]])

    def chance_negative(self, at_start: NDArray) -> NDArray:
        """q for each open example, from each example's p. One that ended has 0 or 1."""
        negative, positive = self.likelihoods() * [at_start, 1 - at_start]
        return _ratio(negative, negative + positive)

    def likelihoods(self) -> NDArray:
        """For each class and example: how likely what was seen is, up to the example's own factor.

        That is S0 and S1 for an open example. One that ended has 1 for its class, and else 0.
        """
        still_open = _ratio(_after(self.mass), self.mass.sum(axis=1, keepdims=True))
        positive = self._seen.positive
        return np.where(self._seen.is_open, still_open[:, self._places], [~positive, positive])

    def refine(self, chance_negative: NDArray) -> None:
        """One more round, with each open example's own q."""
        self._share_out(self._open_by_class(chance_negative))

    def _open_by_class(self, chance_negative: NDArray) -> NDArray:
        counts = self._seen.counts * self._seen.is_open
        by_class = [counts * chance_negative, counts * (1 - chance_negative)]
        size = len(self.ages)
        return np.array([np.bincount(self._places, part, size) for part in by_class])

    def _share_out(self, open_counts: NDArray) -> None:
        """Spread each class's open examples over the later ages, in proportion to the mass."""
        per_later_ending = _ratio(open_counts, _after(self.mass))
        from_younger = per_later_ending.cumsum(axis=1) - per_later_ending
        self.mass = self._dated + self._spread_undated(self.mass) + self.mass * from_younger
        self.mass[1, -1] = max(self.mass[1, -1], TRACE)

    def _spread_undated(self, mass: NDArray) -> NDArray:
        """Spread the endings without an age over the ages that they may have had."""
        per_earlier_ending = _ratio(self._undated, mass.cumsum(axis=1))
        return mass * _from_here_on(per_earlier_ending)

    def _by_class_and_age(self, rows: NDArray) -> NDArray:
        seen = self._seen
        counts = np.zeros((2, len(self.ages)))
        np.add.at(counts, (seen.positive[rows].astype(int), self._places[rows]), seen.counts[rows])
        return counts


def _from_here_on(values: NDArray) -> NDArray:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _after(values: NDArray) -> NDArray:
    return np.pad(_from_here_on(values)[:, 1:], [(0, 0), (0, 1)])


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    """0 where the whole is 0."""
    return np.where(whole > 0, part, 0) / np.where(whole > 0, whole, 1)
