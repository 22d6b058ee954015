"""The monotone scorecard: a linear SVM on ramps, whose weights are constrained in sign."""

from typing import TYPE_CHECKING

from cssvm.lazy import lazy_exports
from cssvm.scorecard.options import (
    PAIRS,
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOG_ODDS,
    Direction,
    Monotony,
    has_order,
)

if TYPE_CHECKING:
    from cssvm.scorecard.estimator import ScorecardSVC

__all__ = [
    "PAIRS",
    "POINTS_AT_EVEN_ODDS",
    "POINTS_PER_LOG_ODDS",
    "Direction",
    "Monotony",
    "ScorecardSVC",
    "has_order",
]

__getattr__, __dir__ = lazy_exports(__name__, {"estimator": ["ScorecardSVC"]})
