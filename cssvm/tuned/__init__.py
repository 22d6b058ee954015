"""The estimators that encode, tune and calibrate themselves: one SVM, or the ensemble.

What is exported here is for the service, and loads no estimator.
"""

from cssvm.parallel import Cluster
from cssvm.tuned.named_levels import (
    MAX_GROUPS,
    check_neighbours,
    read_groups,
    read_knots,
    read_order,
)
from cssvm.tuned.open_examples import chance_negative, ending_weights, estimated_stakes, split_open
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
from cssvm.tuned.orders import (
    LevelOrder,
    UnseenLevelWarning,
    choose_orders,
    nameable_levels,
    natural_levels,
)
from cssvm.tuned.policy import DecisionPolicy, FittedRule, counts_are_even
from cssvm.tuned.progress import Report, part_of
from cssvm.tuned.table import LabelledTable

__all__ = [
    "LANDMARKS",
    "MAX_GROUPS",
    "NOT_FOR_ENSEMBLES",
    "Cluster",
    "DecisionPolicy",
    "FittedRule",
    "Kernel",
    "LabelledTable",
    "LevelOrder",
    "PartName",
    "Report",
    "Rule",
    "Scaling",
    "SolverName",
    "UnseenLevelWarning",
    "Weighting",
    "chance_negative",
    "check_neighbours",
    "choose_orders",
    "counts_are_even",
    "ending_weights",
    "estimated_stakes",
    "nameable_levels",
    "natural_levels",
    "part_of",
    "read_groups",
    "read_knots",
    "read_order",
    "solver_for",
    "split_open",
]
