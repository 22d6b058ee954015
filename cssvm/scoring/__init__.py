"""A fitted model as plain data, and the code that scores and explains it. It needs only NumPy.

Stored models are scored by this package, so its arithmetic must give the same numbers in every
release.
"""

from cssvm.scoring.attribution import Attribution, safe_reference, typical_reference
from cssvm.scoring.calibration import Calibration
from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.effects import Effects
from cssvm.scoring.encoder import (
    BOOLEAN_LETTERS,
    BOOLEANS,
    Category,
    Columns,
    Encoder,
    FeatureType,
    Number,
    Value,
    boolean_levels,
)
from cssvm.scoring.ensemble import Ensemble, Inputs
from cssvm.scoring.kernels import KERNELS, UnknownKernel
from cssvm.scoring.lines import Line
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_end, round_number, round_outwards
from cssvm.scoring.scorecard import Axis, Scorecard, Term
from cssvm.scoring.scorer import Assessment, Scorer
from cssvm.scoring.svm import Svm

__all__ = [
    "BOOLEANS",
    "BOOLEAN_LETTERS",
    "KERNELS",
    "MIN_ROWS_TO_NAME",
    "Assessment",
    "Attribution",
    "Axis",
    "Calibration",
    "Category",
    "Columns",
    "CostModel",
    "Effects",
    "Encoder",
    "Ensemble",
    "FeatureType",
    "Inputs",
    "Line",
    "Number",
    "Scorecard",
    "Scorer",
    "Svm",
    "Term",
    "UnknownKernel",
    "Value",
    "boolean_levels",
    "round_end",
    "round_number",
    "round_outwards",
    "safe_reference",
    "typical_reference",
]
