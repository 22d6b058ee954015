"""Round numbers, which a reader can take in and which are no one example's own."""

import math
from collections.abc import Callable

DIGITS = 3
# A value that fewer examples have could point to one of them.
MIN_ROWS_TO_NAME = 5


def round_number(
    value: float, spread: float = math.inf, how: Callable[[float], int] = round
) -> float:
    """With three digits, or with more if the values' `spread` is small, as that of years is."""
    size = min(abs(value), 10 * spread or math.inf)
    if size < 1e-290:  # too near zero to have a step
        return float(value)
    step = 10.0 ** (math.floor(math.log10(size)) + 1 - DIGITS)
    return float(f"{how(round(value / step, 9)) * step:.15g}")
