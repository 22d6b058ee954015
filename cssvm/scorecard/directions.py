"""Choosing which way a number, a boolean or an ordered category may move the score."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from cssvm.scorecard.features import Feature
from cssvm.scorecard.options import SIGNS, Direction, Monotony
from cssvm.tuned.evidence import CLEAR_EVIDENCE

# A turn is clear if it explains this share of an effect's variance, and this much noise.
MIN_SHARE = 0.15
MIN_GAIN = 8


class UnivariateEvidence(NamedTuple):
    """What a feature shows alone."""

    # Its rank correlation with the positive class, in standard errors.
    strength: float = 0.0
    turns: bool = False

    @property
    def sign(self) -> int:
        """0 unless it is clear."""
        return int(np.sign(self.strength)) if abs(self.strength) > CLEAR_EVIDENCE else 0


class _Shape(NamedTuple):
    """How well monotone curves, and curves that turn once, fit a feature's effect."""

    total_squares: float
    # The squared error of the closest curve with each sign.
    monotone_errors: dict[int, float]
    # The same for curves that turn, by their first sign and the cell at which they turn.
    turning_errors: dict[tuple[int, int], float]
    # The effect's covariance with the rank.
    trend: float

    @property
    def least_monotone_error(self) -> float:
        return min(self.monotone_errors.values())

    @property
    def turns_clearly(self) -> bool:
        least = self.least_monotone_error
        gain = least - min(self.turning_errors.values(), default=least)
        return gain > max(MIN_GAIN, MIN_SHARE * self.total_squares)


def choose_direction(
    feature: Feature, effect: NDArray, evidence: UnivariateEvidence, given: Direction | None
) -> tuple[Monotony, NDArray]:
    """The direction, and the sign of each ramp. A feature that is freed here may turn only once.

    `effect` is each cell's in a fit without signs, scaled so that noise has variance 1.
    """
    ramps = feature.ordered - 1
    shape = _shape_of(feature, effect)
    errors = shape.monotone_errors
    runs_against = evidence.sign * shape.trend < 0
    # A grade that is monotone alone must not turn just to correct a relative, such as the rate.
    is_monotone_scale = feature.axis.type == "category" and evidence.sign != 0
    may_turn = evidence.turns or not (runs_against or is_monotone_scale)
    if given:
        chosen = Monotony(given, "user")
    elif shape.turns_clearly and may_turn:
        sign, turn = min(shape.turning_errors, key=shape.turning_errors.__getitem__)
        return Monotony("free", "fit"), np.where(np.arange(ramps) < turn, sign, -sign)
    elif evidence.sign:
        direction: Direction = "decreasing" if evidence.sign > 0 else "increasing"
        # A part that clearly goes the right way, such as one tail, is worth keeping.
        has_right_part = shape.total_squares - errors[evidence.sign] > MIN_GAIN
        is_reversed = bool(runs_against and not has_right_part)
        chosen = Monotony(direction, "evidence", is_reversed=is_reversed)
    else:
        chosen = Monotony("decreasing" if errors[1] <= errors[-1] else "increasing", "fit")
    sign = SIGNS[chosen.direction]
    overrules = bool(errors.get(sign, 0) - shape.least_monotone_error > MIN_GAIN)
    return chosen._replace(overrules_fit=overrules), np.full(ramps, sign)


def _shape_of(feature: Feature, effect: NDArray) -> _Shape:
    cells = feature.ordered
    shares = feature.shares[:cells] + 1e-12
    effect = effect[:cells]

    def isotonic_error(sign: int, part: slice = slice(None)) -> float:
        closest = isotonic_regression(effect[part], weights=shares[part], increasing=sign > 0).x
        return shares[part] @ (effect[part] - closest) ** 2

    def turning_error(sign: int, turn: int) -> float:
        return isotonic_error(sign, slice(turn + 1)) + isotonic_error(-sign, slice(turn, None))

    turns = product((-1, 1), range(1, cells - 1))
    centred = effect - shares @ effect / shares.sum()
    return _Shape(
        total_squares=shares @ centred**2,
        monotone_errors={sign: isotonic_error(sign) for sign in (-1, 1)},
        turning_errors={(sign, turn): turning_error(sign, turn) for sign, turn in turns},
        trend=(shares * centred) @ feature.ranks,
    )
