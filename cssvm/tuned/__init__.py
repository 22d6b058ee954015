"""The tuned, calibrated model, and the parts of it that a caller may store and score with."""

from cssvm.parallel import Cluster
from cssvm.tuned.candidates import Kernel, Rule, Scaling, Weighting
from cssvm.tuned.cost_model import CostModel
from cssvm.tuned.encoder import Category, Encoder, FeatureType, Number
from cssvm.tuned.estimator import TunedCostSVC
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.solvers import LANDMARKS, SolverName, solver_for
from cssvm.tuned.table import Table

__all__ = [
    "LANDMARKS",
    "Category",
    "Cluster",
    "CostModel",
    "Encoder",
    "FeatureType",
    "Kernel",
    "Number",
    "Report",
    "Rule",
    "Scaling",
    "SolverName",
    "Table",
    "TunedCostSVC",
    "Weighting",
    "part_of",
    "solver_for",
]
