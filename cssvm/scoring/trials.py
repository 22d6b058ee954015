"""Trying other values of one feature, to see whether a kernel model would like an example better.

An attribution compares with a reference that differs in every feature. A kernel model need not be
monotone, so changing only the blamed feature may do nothing, or harm. Only scoring it shows that.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.encoder import MIDDLE, RANK_SCALE, Category, Number
from cssvm.scoring.model import Assessment, Causes, FeatureRows, Scorer

if TYPE_CHECKING:
    from cssvm.scoring.attribution import KernelModel

# A number is moved past these shares of the training rows: a short way, and a long way.
SHORT_STEP = float(0.05 * RANK_SCALE)
LONG_STEP = float(0.4 * RANK_SCALE)
# A smaller rise of the log odds or of the score is no help.
MIN_GAIN = 0.002
# A number whose steps do not all help is still a cause, of no direction, if one gains this much.
LARGE_GAIN = 0.1
# A rough gain that is this near to either is found again exactly, so that no batch can tip it.
# A model whose rough scores may be further off has a wider margin.
MIN_MARGIN = 0.0003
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


class _Plan(NamedTuple):
    """How some claims will be tested."""

    # For each claim, the direction that is tested.
    directions: list[int]
    # A trial is a row of X, a column, and that column's new value.
    trials: NDArray
    # Where each claim's trials begin, and then their number.
    bounds: list[int]


# One encoded column of a feature, and its new value. The feature's other columns become 0.
Change = tuple[int, float]


class _Alternatives:
    """Chooses the changes that test a claim about one feature."""

    def __init__(self, feature: Number | Category, start: int, reference: NDArray) -> None:
        self._start = start
        self._flags = range(start + 1, start + feature.width)
        # An ordered category is moved as a number is.
        self._knots = [float(RANK_SCALE * (rank - MIDDLE)) for rank in feature.ranks]
        # With both ends repeated, for a target that lies beyond them.
        self._padded_knots = self._knots[:1] + self._knots + self._knots[-1:]
        self._in_reference = reference.item(start)
        self._commonest = _commonest_flags(feature, start, reference)

    def can_move(self, row: NDArray) -> bool:
        """Whether it is a number, and neither missing nor special."""
        return bool(self._knots) and not any(map(row.item, self._flags))

    def choose(self, row: NDArray, direction: int) -> tuple[int, Change, Change]:
        """The direction that is tested, and two changes, which may be the same."""
        if not self._knots:
            return 0, *self._other_flags(row)
        if not self.can_move(row):
            return 0, self._knot_from(0.0), self._knot_from(self._in_reference)
        if not direction:
            return 0, *self._other_flags(row)
        own = row.item(self._start)
        short = self._knot_from(own - direction * SHORT_STEP, downwards=direction > 0)
        long = self._knot_from(own - direction * LONG_STEP, downwards=direction > 0)
        return direction, short, long

    def _knot_from(self, target: float, downwards: bool = False) -> Change:
        """The first knot from the target on. It is a real value, unlike 0.3 late payments."""
        below = bisect_left(self._knots, target)
        return self._start, self._padded_knots[below if downwards else below + 1]

    def _other_flags(self, row: NDArray) -> tuple[Change, Change]:
        """The levels or flags that are commonest in the reference, other than the row's own."""
        first, second, _ = sorted(self._commonest, key=row.item)
        if self._knots and first == self._start:  # a number without flags
            nearest = self._knot_from(row.item(first))
            return nearest, nearest
        return (first, 1.0), (second, 1.0)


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
        self, scorer: Scorer, model: "KernelModel", reference: NDArray, by_sign: bool
    ) -> None:
        self._scorer = scorer
        self._model = model
        self._by_sign = by_sign
        self._margin = max(MIN_MARGIN, model.rough_error)
        encoder = scorer.encoder
        placed = zip(encoder.features, encoder.starts, strict=False)
        self._features = [_Alternatives(feature, start, reference) for feature, start in placed]
        self._feature_of_column = np.repeat(np.arange(len(self._features)), np.diff(encoder.starts))

    def best_changes(self, X: NDArray, assessment: Assessment) -> Causes:
        """Try every feature, and a number both ways. Its strength is the most that it gains."""
        can_move = np.array([[feature.can_move(row) for feature in self._features] for row in X])
        gains = np.zeros((2, *can_move.shape))
        directions = np.zeros(gains.shape, int)
        # The first layer lowers a number, and the second raises it. Others need only the first.
        is_tried = np.array([np.ones_like(can_move), can_move])
        ways, rows, features = is_tried.nonzero()
        claims = Claims(rows, features, 1 - 2 * ways)
        # These gains also rank the features, which only the more precise rough scores can do.
        rough = self._model.rough_error <= MIN_MARGIN
        gains[is_tried], directions[is_tried] = self.test(X, assessment, claims, rough)
        better_way = np.where(gains[0] >= gains[1], directions[0], directions[1])
        return Causes(gains.max(axis=0), better_way)

    def test(
        self, X: NDArray, assessment: Assessment, claims: Claims, rough: bool = True
    ) -> Results:
        """With `rough`, only the trials that are near a threshold are scored exactly."""
        directions, trials, bounds = self._plan(X, claims)
        gains = self._gains(X, assessment, trials, rough)
        close = [place for place, gain in enumerate(gains) if self._is_close(gain)]
        if rough and close:
            exact = self._gains(X, assessment, trials[close], rough=False)
            for place, gain in zip(close, exact, strict=True):
                gains[place] = gain

        results = Results(np.empty(len(directions)), np.empty(len(directions), int))
        for claim, (start, end) in enumerate(pairwise(bounds)):
            result = _result(directions[claim], gains[start], gains[end - 1])
            results.gains[claim], results.directions[claim] = result
        return results

    def _plan(self, X: NDArray, claims: Claims) -> _Plan:
        directions = []
        trials: list[float] = []
        bounds = [0]
        for row, feature, claimed in zip(*(array.tolist() for array in claims), strict=True):
            direction, first, second = self._features[feature].choose(X[row], claimed)
            directions.append(direction)
            trials += (row, *first)
            # The two are often the same, as for a boolean. That is then scored once.
            if second != first:
                trials += (row, *second)
            bounds.append(len(trials) // 3)
        return _Plan(directions, np.array(trials).reshape(-1, 3), bounds)

    def _is_close(self, gain: float) -> bool:
        return abs(gain - MIN_GAIN) < self._margin or abs(gain - LARGE_GAIN) < self._margin

    def _gains(self, X: NDArray, before: Assessment, trials: NDArray, rough: bool) -> list[float]:
        gains = []
        size = max(1, VALUES_AT_ONCE // X.shape[1])
        for low in range(0, len(trials), size):
            gains += self._batch_gains(X, before, trials[low : low + size], rough).tolist()
        return gains

    def _batch_gains(self, X: NDArray, before: Assessment, trials: NDArray, rough: bool) -> NDArray:
        rows = trials[:, 0].astype(int)
        columns = trials[:, 1].astype(int)
        changed = X.take(rows, axis=0)
        changed[self._feature_of_column == self._feature_of_column[columns][:, None]] = 0.0
        changed[np.arange(len(rows)), columns] = trials[:, 2]

        scores = self._model.score(changed, rough)
        log_odds = self._scorer.log_odds(FeatureRows(self._scorer.encoder, {}, changed), scores)
        gains = log_odds - before.log_odds[rows]
        return np.minimum(gains, scores - before.score[rows]) if self._by_sign else gains


def _result(direction: int, first_gain: float, second_gain: float) -> tuple[float, int]:
    """One claim's entries in `Results`, from the gains of its two trials."""
    best = max(first_gain, second_gain)
    if min(first_gain, second_gain) >= MIN_GAIN:
        return best, direction
    enough = LARGE_GAIN if direction else MIN_GAIN
    return (best if best >= enough else 0.0), 0
