"""SMO on a block of rows whose kernel values are in memory.

Each step moves one pair: the row i with the largest residual among those that can rise, and the
row j that then lowers the objective most (second-order selection; Fan, Chen and Lin, JMLR 2005).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.solver.jit import compiled, inlined
from cssvm.solver.simd import VECTOR_BYTES, fma, if_greater, lane, load, splat, store

LANES = VECTOR_BYTES // 8
LANE_NUMBERS = np.arange(LANES, dtype=np.float64)
# Stands in for the curvature of identical rows, or of a kernel that is not positive definite.
MIN_CURVATURE = 1e-12


@inlined
def _best_lane(values: Any, places: Any) -> tuple[float, int]:
    """The largest of a vector's values, and the place in the same lane."""
    best = lane(values, 0)
    place = lane(places, 0)
    for index in range(1, LANES):
        if lane(values, index) > best:
            best = lane(values, index)
            place = lane(places, index)
    return best, int(place)


@compiled
def solve_block(  # noqa: PLR0913
    K: NDArray,
    diagonal: NDArray,
    beta: NDArray,
    residual: NDArray,
    lower: NDArray,
    upper: NDArray,
    target_gap: float,
    max_steps: int,
) -> int:
    """Change `beta` and `residual` in place until the gap is small; return the steps taken.

    K includes the ridge. The length is a multiple of LANES, and padding rows have lower == upper.
    """
    size = len(beta)
    minus_infinity = splat(-np.inf)
    zero = splat(0.0)
    min_curvature = splat(MIN_CURVATURE)
    stride = splat(float(LANES))
    first_places = load(LANE_NUMBERS, 0)
    i = 0
    j = 0
    step = 0.0
    for steps in range(max_steps + 1):
        # Account for the last step, and find i in the same pass.
        best = minus_infinity
        best_places = zero
        places = first_places
        for t in range(0, size, LANES):
            r = fma(splat(step), load(K, j * size + t) - load(K, i * size + t), load(residual, t))
            store(residual, t, r)
            rising = if_greater(load(upper, t), load(beta, t), r, minus_infinity)
            best_places = if_greater(rising, best, places, best_places)
            best = if_greater(rising, best, rising, best)
            places = places + stride
        top, i = _best_lane(best, best_places)

        # Find j, and the gap.
        best = zero
        best_places = zero
        places = first_places
        gap = zero
        for t in range(0, size, LANES):
            excess = splat(top) - load(residual, t)
            excess = if_greater(load(beta, t), load(lower, t), excess, zero)
            excess = if_greater(excess, zero, excess, zero)
            gap = if_greater(excess, gap, excess, gap)
            curve = fma(splat(-2.0), load(K, i * size + t), splat(diagonal[i]) + load(diagonal, t))
            gain = excess * excess / if_greater(curve, min_curvature, curve, min_curvature)
            best_places = if_greater(gain, best, places, best_places)
            best = if_greater(gain, best, gain, best)
            places = places + stride
        j = _best_lane(best, best_places)[1]
        if _best_lane(gap, zero)[0] <= target_gap or steps == max_steps:
            break

        room_i = upper[i] - beta[i]
        room_j = beta[j] - lower[j]
        curvature = max(diagonal[i] + diagonal[j] - 2 * K[i, j], MIN_CURVATURE)
        step = min((top - residual[j]) / curvature, room_i, room_j)
        # Land on a bound exactly, since rounding would leave the row looking free.
        beta[i] = upper[i] if step == room_i else beta[i] + step
        beta[j] = lower[j] if step == room_j else beta[j] - step
    return steps
