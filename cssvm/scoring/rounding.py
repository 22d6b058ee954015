"""Round numbers, which a reader can take in and which are no one example's own."""

import math
from collections.abc import Callable

# A value that fewer examples have could point to one of them.
MIN_ROWS_TO_NAME = 5


def round_number(
    value: float, spread: float = math.inf, how: Callable[[float], int] = round, digits: int = 3
) -> float:
    """Round to significant `digits`. It keeps more if the `spread` is small, as with years."""
    size = min(abs(value), 10 * spread or math.inf)
    if size < 1e-290:  # too near zero to have a step
        return float(value)
    step = 10.0 ** (math.floor(math.log10(size)) + 1 - digits)
    return float(f"{how(round(value / step, 9)) * step:.15g}")


def round_outwards(value: float, way: int, spread: float = math.inf) -> float:
    """The next number of two digits above (1) or below (-1) an end of a range. Zero stays."""
    beyond = value + way * 1e-6 * min(abs(value), spread)
    return round_end(beyond, way, spread, digits=2)


def round_end(value: float, way: int, spread: float = math.inf, digits: int = 3) -> float:
    """Rounded up (1) or down (-1). A round number stays."""
    return round_number(value, spread, math.ceil if way > 0 else math.floor, digits)
