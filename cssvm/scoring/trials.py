"""Trying other values of one feature, to see whether a kernel model would like an example better.

An attribution compares with a reference that differs in every feature. A kernel model need not be
monotone, so changing only the blamed feature may do nothing, or harm. Only scoring it shows that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import RANK_SCALE, Category, Encoder, Number
from cssvm.scoring.model import Causes, Scorer

# A number is moved past these shares of the training rows: a short way, and a long way.
STEPS = (0.05, 0.4)
# A smaller rise of the log odds or of the score is no help.
MIN_GAIN = 0.002
# A number whose steps do not all help is still a cause, of no direction, if one gains this much.
LARGE_GAIN = 0.1
# A rough gain that is this near to either is found again exactly, so that no batch can tip it.
ROUGH_ERROR = 0.0003
VALUES_AT_ONCE = 1_000_000


class Claims(NamedTuple):
    """Each says that a feature harms a row. Features go by their places in the encoder."""

    rows: NDArray
    features: NDArray
    # As in `Explanation`.
    directions: NDArray


class Results(NamedTuple):
    """For each claim."""

    # What the better of its two trials gains, or 0 if the claim is false.
    gains: NDArray
    # The claim's own if both steps that way help, and otherwise 0.
    directions: NDArray


class _Changes:
    """Chooses two changes for each claim. A change sets one encoded column of the feature."""

    def __init__(self, encoder: Encoder, reference: NDArray) -> None:
        features = encoder.features
        self._starts = np.array(encoder.starts[:-1])
        # An ordered category is moved as a number is.
        self.is_number = np.array([bool(feature.ranks) for feature in features])
        self._feature_of_column = np.repeat(np.arange(len(features)), np.diff(encoder.starts))
        self._is_flag = np.ones(len(reference), bool)
        self._is_flag[encoder.rank_columns] = False
        self._reference = reference[self._starts]

        ranks = [feature.ranks or [0.5] for feature in features]
        width = max(map(len, ranks))
        padded = [np.pad(own, (0, width - len(own)), "edge") for own in ranks]
        self._knots = RANK_SCALE * (np.array(padded) - 0.5)
        self._commonest = np.array(
            [
                _commonest_flags(feature, start, reference)
                for feature, start in zip(features, encoder.starts, strict=False)
            ]
        )

    def is_ordinary_number(self, X: NDArray) -> NDArray:
        """By row and feature. A missing or a special value is none."""
        return self.is_number & (np.add.reduceat(X * self._is_flag, self._starts, axis=1) == 0)

    def choose(self, X: NDArray, claims: Claims, can_move: NDArray) -> tuple[NDArray, NDArray]:
        """The columns and their new values, each of shape (claims, 2).

        A number with a direction takes two steps. A missing or special one gets ordinary values.
        Anything else takes the levels or flags that are commonest in the reference.
        """
        rows, features, directions = claims
        starts = self._starts[features, None]
        steps = X[rows[:, None], starts] - directions[:, None] * RANK_SCALE * np.array(STEPS)
        median_and_reference = self._reference[features, None] * [0, 1]
        targets = np.where(can_move[:, None], steps, median_and_reference)
        ranks = self._knots_from(features, targets, downwards=directions > 0)

        commonest = self._commonest[features]
        own_last = np.argsort(X[rows[:, None], commonest], kind="stable")
        other_flags = np.take_along_axis(commonest, own_last[:, :2], axis=1)

        takes_flag = ~self.is_number[features] | (can_move & (directions == 0))
        columns = np.where(takes_flag[:, None], other_flags, starts)
        return columns, np.where(self._is_flag[columns], 1, ranks)

    def _knots_from(self, features: NDArray, targets: NDArray, downwards: NDArray) -> NDArray:
        """The first knots from the targets on. They are real values, unlike 0.3 late payments."""
        knots = self._knots[features]
        below = (knots[:, None] < targets[:, :, None]).sum(axis=2)
        places = np.clip(below - downwards[:, None], 0, knots.shape[1] - 1)
        return np.take_along_axis(knots, places, axis=1)

    def applied(self, X: NDArray, columns: NDArray, values: NDArray) -> NDArray:
        """Each row with its change. The feature's other columns become 0."""
        is_same_feature = self._feature_of_column == self._feature_of_column[columns, None]
        changed = np.where(is_same_feature, 0, X)
        changed[np.arange(len(X)), columns] = values
        return changed


def _commonest_flags(feature: Number | Category, start: int, reference: NDArray) -> list[int]:
    """Three columns of a category's levels, or of a number's flags. Too few are repeated."""
    if isinstance(feature, Number):
        columns = list(range(start + 1, start + feature.width))
    else:
        # That leaving a category empty would pay is no fault of its level.
        levels = [level for level in feature.flagged if level is not None]
        columns = [start + feature.places[level] for level in levels]
    columns.sort(key=lambda column: -reference[column])
    return (3 * (columns or [start]))[:3]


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
        self._changes = _Changes(scorer.encoder, reference)

    def best_changes(self, X: NDArray, scores: NDArray) -> Causes:
        """Try every feature, and a number both ways. Its strength is the most that it gains."""
        can_move = self._changes.is_ordinary_number(X)
        gains = np.zeros((2, *can_move.shape))
        directions = np.zeros(gains.shape, int)
        # The first layer lowers a number, and the second raises it. Others need only the first.
        is_tried = np.array([np.ones_like(can_move), can_move])
        ways, rows, features = is_tried.nonzero()
        claims = Claims(rows, features, 1 - 2 * ways)
        gains[is_tried], directions[is_tried] = self.test(X, scores, claims)
        better_way = np.where(gains[0] >= gains[1], directions[0], directions[1])
        return Causes(gains.max(axis=0), better_way)

    def test(self, X: NDArray, scores: NDArray, claims: Claims) -> Results:
        can_move = self._changes.is_ordinary_number(X)[claims.rows, claims.features]
        directions = claims.directions * can_move
        columns, values = self._changes.choose(X, claims._replace(directions=directions), can_move)

        trials = np.dstack([claims.rows[:, None].repeat(2, axis=1), columns, values])
        # The two are often the same, as for a boolean. It is then scored once.
        are_two = (trials[:, 0] != trials[:, 1]).any(axis=1)
        found = self._gains(X, scores, np.vstack([trials[:, 0], trials[are_two, 1]]))
        first = found[: len(trials)]
        second = first.copy()
        second[are_two] = found[len(trials) :]

        best = np.maximum(first, second)
        both_help = np.minimum(first, second) >= MIN_GAIN
        enough = np.where((directions == 0) | both_help, MIN_GAIN, LARGE_GAIN)
        return Results(best * (best >= enough), directions * both_help)

    def _gains(self, X: NDArray, scores: NDArray, trials: NDArray) -> NDArray:
        """What each trial gains. A trial is a row of X, a column, and that column's new value."""
        log_odds = self._scorer.log_odds(X, scores)

        def gains_of(part: NDArray, rough: bool) -> NDArray:
            rows, columns = part[:, :2].astype(int).T
            changed = self._changes.applied(X[rows], columns, part[:, 2])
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
