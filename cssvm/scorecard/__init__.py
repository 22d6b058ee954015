"""The monotone scorecard: a linear SVM on ramps, whose weights are constrained in sign."""

from typing import TYPE_CHECKING

from cssvm.lazy import lazy_exports
from cssvm.scorecard.options import (
    PAIRS,
    Direction,
    Monotony,
    has_order,
)
from cssvm.tuned.evidence import CLEAR_EVIDENCE, ordered_values, rank_evidence

if TYPE_CHECKING:
    from cssvm.scorecard.estimator import ScorecardSVC

__all__ = [
    "CLEAR_EVIDENCE",
    "PAIRS",
    "Direction",
    "Monotony",
    "ScorecardSVC",
    "has_order",
    "ordered_values",
    "rank_evidence",
]

__getattr__, __dir__ = lazy_exports(__name__, {"estimator": ["ScorecardSVC"]})
