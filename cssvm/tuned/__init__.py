"""The model that encodes, tunes and calibrates itself, and the types of its parts and options."""

from typing import TYPE_CHECKING

from cssvm.lazy import lazy_exports
from cssvm.parallel import Cluster
from cssvm.scoring import Category, CostModel, Encoder, FeatureType, Number
from cssvm.tuned.options import (
    LANDMARKS,
    NOT_FOR_ENSEMBLES,
    Kernel,
    PartName,
    Rule,
    Scaling,
    SolverName,
    Weighting,
    solver_for,
)
from cssvm.tuned.policy import FittedRule, Policy, counts_are_even
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.table import Table

if TYPE_CHECKING:
    from cssvm.tuned.base import TableClassifier
    from cssvm.tuned.estimator import TunedCostSVC

__all__ = [
    "LANDMARKS",
    "NOT_FOR_ENSEMBLES",
    "Category",
    "Cluster",
    "CostModel",
    "Encoder",
    "FeatureType",
    "FittedRule",
    "Kernel",
    "Number",
    "PartName",
    "Policy",
    "Report",
    "Rule",
    "Scaling",
    "SolverName",
    "Table",
    "TableClassifier",
    "TunedCostSVC",
    "Weighting",
    "counts_are_even",
    "part_of",
    "solver_for",
]

__getattr__, __dir__ = lazy_exports(
    __name__, {"base": ["TableClassifier"], "estimator": ["TunedCostSVC"]}
)
