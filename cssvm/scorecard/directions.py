"""Choosing which way a number or a boolean may move the score."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from cssvm.scorecard.evidence import CLEAR_EVIDENCE
from cssvm.scorecard.features import Feature
from cssvm.scorecard.options import SIGNS, Direction, Monotony

# A U is clear if the best monotone curve misses this share of its variance, and this much noise.
MIN_MISSED_SHARE = 0.1
MIN_MISSED = 8


def choose_direction(
    feature: Feature, effect: NDArray, evidence: float, given: Direction | None
) -> Monotony:
    """`effect` is each cell's in a fit without directions, scaled so that noise has variance 1."""
    shares, effect = feature.shares[: feature.ordered] + 1e-12, effect[: feature.ordered]
    total = shares @ (effect - np.average(effect, weights=shares)) ** 2
    missed: dict[Direction, float] = {
        direction: shares
        @ (effect - isotonic_regression(effect, weights=shares, increasing=SIGNS[direction] > 0).x)
        ** 2
        for direction in ("increasing", "decreasing")
    }
    best = min(missed, key=missed.__getitem__)
    if given:
        chosen = Monotony(given, "user")
    elif missed[best] > max(MIN_MISSED, MIN_MISSED_SHARE * total):
        chosen = Monotony("free", "fit")
    elif abs(evidence) > CLEAR_EVIDENCE:
        chosen = Monotony("decreasing" if evidence > 0 else "increasing", "evidence")
    else:
        chosen = Monotony(best, "fit")
    lost = missed.get(chosen.direction, 0) - missed[best]
    return chosen._replace(overrules_fit=bool(lost > MIN_MISSED))
