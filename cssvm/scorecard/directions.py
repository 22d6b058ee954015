"""Choosing which way a number or a boolean may move the score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from cssvm.scorecard.features import Feature
from cssvm.scorecard.options import SIGNS, Direction, Monotony
from cssvm.tuned.evidence import CLEAR_EVIDENCE

# A turn is clear if it explains this share of an effect's variance, and this much noise.
MIN_SHARE, MIN_GAIN = 0.15, 8


class Evidence(NamedTuple):
    """What a feature shows alone."""

    # Its rank correlation with the positive class, in standard errors.
    strength: float = 0.0
    turns: bool = False

    @property
    def sign(self) -> int:
        """0 unless it is clear."""
        return int(np.sign(self.strength)) if abs(self.strength) > CLEAR_EVIDENCE else 0


def choose_direction(
    feature: Feature, effect: NDArray, evidence: Evidence, given: Direction | None
) -> tuple[Monotony, NDArray]:
    """The direction, and the sign of each ramp. A feature that is freed here may turn only once.

    `effect` is each cell's in a fit without signs, scaled so that noise has variance 1.
    """
    cells = feature.ordered
    shares, effect = feature.shares[:cells] + 1e-12, effect[:cells]

    def missed(sign: int, part: slice = slice(None)) -> float:
        """What the closest curve with that sign leaves unexplained."""
        closest = isotonic_regression(effect[part], weights=shares[part], increasing=sign > 0).x
        return shares[part] @ (effect[part] - closest) ** 2

    one_way = {sign: missed(sign) for sign in (-1, 1)}
    turning = {
        (sign, turn): missed(sign, slice(turn + 1)) + missed(-sign, slice(turn, None))
        for sign in (-1, 1)
        for turn in range(1, cells - 1)
    }
    least = min(one_way.values())
    centred = effect - shares @ effect / shares.sum()
    total = shares @ centred**2
    turns = least - min(turning.values(), default=least) > max(MIN_GAIN, MIN_SHARE * total)
    runs_against = evidence.sign * (shares * centred) @ feature.ranks < 0
    if given:
        chosen = Monotony(given, "user")
    elif turns and (evidence.turns or not runs_against):
        sign, turn = min(turning, key=turning.__getitem__)
        return Monotony("free", "fit"), np.where(np.arange(cells - 1) < turn, sign, -sign)
    elif evidence.sign:
        direction: Direction = "decreasing" if evidence.sign > 0 else "increasing"
        # A part that clearly goes the right way, such as one tail, is worth keeping.
        has_right_part = total - one_way[evidence.sign] > MIN_GAIN
        is_reversed = bool(runs_against and not has_right_part)
        chosen = Monotony(direction, "evidence", is_reversed=is_reversed)
    else:
        chosen = Monotony("decreasing" if one_way[1] == least else "increasing", "fit")
    sign = SIGNS[chosen.direction]
    overrules = bool(one_way.get(sign, 0) - least > MIN_GAIN)
    return chosen._replace(overrules_fit=overrules), np.full(cells - 1, sign)
