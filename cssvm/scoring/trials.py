"""Trying other values of one feature, to see whether a kernel model would like an example better.

An attribution compares with a reference that differs in every feature. A kernel model need not be
monotone, so changing only the blamed feature may do nothing, or harm. Only scoring it shows that.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import RANK_SCALE, Category, Number
from cssvm.scoring.model import Scorer

# A number is moved past these shares of the training rows: a short way, and a long way.
STEPS = (0.05, 0.4)
# A category is tried at this many of the levels that are commonest in the reference.
LEVELS_TRIED = 2
# A smaller rise of the log odds or of the score is no help.
MIN_GAIN = 0.002
# A number whose steps do not all help is still a cause, of no direction, if one gains this much.
LARGE_GAIN = 0.1
# A rough gain that is this near to either is found again exactly, so that no batch can tip it.
ROUGH_ERROR = 0.0003
VALUES_AT_ONCE = 1_000_000

# An encoded column and its new value. The feature's other columns become 0.
Change = tuple[int, float]
# That a feature harms a row: the row, the feature's place, and the `Explanation`'s direction.
Claim = tuple[int, int, int]


class Results(NamedTuple):
    """For each claim."""

    # What the best of the tried values gains, or 0 if the claim is false.
    gains: NDArray
    # The claim's own if every step that way helps, and otherwise 0.
    directions: NDArray


class _NumberChanges:
    def __init__(self, number: Number, start: int, reference: NDArray) -> None:
        self._start = start
        self._flags = slice(start + 1, start + number.width)
        self._has_flags = number.width > 1
        self._knots = (RANK_SCALE * (np.array(number.ranks) - 0.5)).tolist()
        self._steps = (RANK_SCALE * np.array(STEPS)).tolist()
        self._in_reference = reference.item(start)
        self._commonest_flag = start + 1 + np.argmax([*reference[self._flags], 0]).item()

    def can_move(self, x: list[float]) -> bool:
        """Whether it is an ordinary value, and not a missing or a special one."""
        return not any(x[self._flags])

    def changes(self, x: list[float], direction: int) -> list[Change]:
        if not self.can_move(x):
            ranks = [self._knot_from(0, 1), self._knot_from(self._in_reference, 1)]
        elif direction:
            own = x[self._start]
            ranks = [self._knot_from(own - direction * step, -direction) for step in self._steps]
        else:
            return [(self._commonest_flag, 1.0)] if self._has_flags else []
        return [(self._start, rank) for rank in dict.fromkeys(ranks)]

    def _knot_from(self, target: float, way: int) -> float:
        """The first knot from the target on. A knot is a real value, unlike 0.3 late payments."""
        if way > 0:
            return self._knots[min(bisect_left(self._knots, target), len(self._knots) - 1)]
        return self._knots[max(bisect_right(self._knots, target) - 1, 0)]


class _CategoryChanges:
    def __init__(self, category: Category, start: int, reference: NDArray) -> None:
        named = enumerate(category.levels, start)
        columns = [column for column, level in named if level is not None]
        self._columns = sorted(columns, key=lambda column: -reference[column])[: LEVELS_TRIED + 1]

    def can_move(self, x: list[float]) -> bool:
        return False

    def changes(self, x: list[float], direction: int) -> list[Change]:
        return [(column, 1.0) for column in self._columns if not x[column]][:LEVELS_TRIED]


class Trials:
    """Tests claims about encoded rows. With `by_sign`, a change must also raise the score."""

    def __init__(
        self,
        scorer: Scorer,
        score: Callable[[NDArray, bool], NDArray],
        reference: NDArray,
        by_sign: bool,
    ) -> None:
        self._scorer = scorer
        self._score = score
        self._by_sign = by_sign
        starts = scorer.encoder.starts
        self._features = [
            _NumberChanges(feature, start, reference)
            if isinstance(feature, Number)
            else _CategoryChanges(feature, start, reference)
            for feature, start in zip(scorer.encoder.features, starts, strict=False)
        ]
        widths = [end - start for start, end in pairwise(starts)]
        self._feature_of_column = np.repeat(np.arange(len(widths)), widths)

    def all_claims(self, X: NDArray) -> list[Claim]:
        """That each feature harms each row, and for a number in either direction."""
        return [
            (row, place, direction)
            for row, x in enumerate(X.tolist())
            for place, feature in enumerate(self._features)
            for direction in ((-1, 1) if feature.can_move(x) else (0,))
        ]

    def test(self, X: NDArray, scores: NDArray, claims: Sequence[Claim]) -> Results:
        examples = X.tolist()
        trials = [
            (place, row, column, value)
            for place, (row, feature, direction) in enumerate(claims)
            for column, value in self._features[feature].changes(examples[row], direction)
        ]
        gains = self._gains(X, scores, np.array(trials).reshape(-1, 4)[:, 1:])

        gains_by_claim: list[list[float]] = [[] for _ in claims]
        for (place, *_), gain in zip(trials, gains.tolist(), strict=True):
            gains_by_claim[place].append(gain)
        verdicts = [
            _verdict(own_gains, direction if self._features[feature].can_move(examples[row]) else 0)
            for own_gains, (row, feature, direction) in zip(gains_by_claim, claims, strict=True)
        ]
        best_gains, directions = np.array(verdicts).reshape(-1, 2).T
        return Results(best_gains, directions.astype(int))

    def _gains(self, X: NDArray, scores: NDArray, trials: NDArray) -> NDArray:
        """What each trial gains. A trial is a row of X, a column, and that column's new value."""
        log_odds = self._scorer.log_odds(X, scores)

        def gains_of(part: NDArray, rough: bool) -> NDArray:
            rows, columns = part[:, :2].astype(int).T
            changed = self._changed(X[rows], columns, part[:, 2])
            new_scores = self._score(changed, rough)
            gains = self._scorer.log_odds(changed, new_scores) - log_odds[rows]
            return np.minimum(gains, new_scores - scores[rows]) if self._by_sign else gains

        gains = np.empty(len(trials))
        size = max(1, VALUES_AT_ONCE // X.shape[1])
        for low in range(0, len(trials), size):
            part = trials[low : low + size]
            found = gains_of(part, rough=True)
            is_close = np.minimum(abs(found - MIN_GAIN), abs(found - LARGE_GAIN)) < ROUGH_ERROR
            if is_close.any():
                found[is_close] = gains_of(part[is_close], rough=False)
            gains[low : low + size] = found
        return gains

    def _changed(self, X: NDArray, columns: NDArray, values: NDArray) -> NDArray:
        is_same_feature = self._feature_of_column == self._feature_of_column[columns, None]
        changed = np.where(is_same_feature, 0, X)
        changed[np.arange(len(X)), columns] = values
        return changed


def _verdict(gains: list[float], direction: int) -> tuple[float, int]:
    """A claim's `Results`, from what its trials gained."""
    best = max(gains, default=0)
    if best < MIN_GAIN:
        return 0, 0
    if not direction or min(gains) >= MIN_GAIN:
        return best, direction
    return (best if best >= LARGE_GAIN else 0), 0
