"""A fitted model as plain data, and the code that scores and explains it. It needs only NumPy.

Stored models are scored by this package, so its arithmetic must give the same numbers in every
release.
"""

from cssvm.scoring.attribution import Attribution, KernelModel, safe_reference, typical_reference
from cssvm.scoring.calibration import Calibration
from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.effects import Effects
from cssvm.scoring.encoder import (
    BOOLEAN_LETTERS,
    BOOLEANS,
    MAX_KNOWN_LEVELS,
    UNKNOWN_LEVEL,
    Category,
    Column,
    Columns,
    Encoder,
    FeatureType,
    Number,
    Value,
    boolean_levels,
)
from cssvm.scoring.ensemble import Ensemble, PartInputs
from cssvm.scoring.kernels import KERNELS, UnknownKernel
from cssvm.scoring.lines import Line
from cssvm.scoring.model import (
    Assessment,
    Causes,
    Explainer,
    Explanation,
    FeatureRows,
    FittedModel,
    ModelKind,
    Scorer,
    kind_of,
)
from cssvm.scoring.rounding import MIN_ROWS_TO_NAME, round_end, round_number, round_outwards
from cssvm.scoring.scorecard import (
    HARM_STEP,
    MIN_POINTS,
    POINT_DECIMALS,
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOG_ODDS,
    Axis,
    Scorecard,
    Term,
    interpolate,
)
from cssvm.scoring.svm import Svm

__all__ = [
    "BOOLEANS",
    "BOOLEAN_LETTERS",
    "HARM_STEP",
    "KERNELS",
    "MAX_KNOWN_LEVELS",
    "MIN_POINTS",
    "MIN_ROWS_TO_NAME",
    "POINTS_AT_EVEN_ODDS",
    "POINTS_PER_LOG_ODDS",
    "POINT_DECIMALS",
    "UNKNOWN_LEVEL",
    "Assessment",
    "Attribution",
    "Axis",
    "Calibration",
    "Category",
    "Causes",
    "Column",
    "Columns",
    "CostModel",
    "Effects",
    "Encoder",
    "Ensemble",
    "Explainer",
    "Explanation",
    "FeatureRows",
    "FeatureType",
    "FittedModel",
    "KernelModel",
    "Line",
    "ModelKind",
    "Number",
    "PartInputs",
    "Scorecard",
    "Scorer",
    "Svm",
    "Term",
    "UnknownKernel",
    "Value",
    "boolean_levels",
    "interpolate",
    "kind_of",
    "round_end",
    "round_number",
    "round_outwards",
    "safe_reference",
    "typical_reference",
]
