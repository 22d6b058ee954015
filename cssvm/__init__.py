"""Support vector machines that weigh every example by its own cost."""

from cssvm.calibration import CostCalibrator
from cssvm.costs import bayes_decision, example_costs, expected_costs, reduce_costs
from cssvm.low_rank import LowRankSVC
from cssvm.metrics import cost_scorer, mean_cost, savings_score, savings_scorer
from cssvm.solver.problem import Progress
from cssvm.svc import CostSensitiveSVC

__version__ = "0.1.0"

__all__ = [
    "CostCalibrator",
    "CostSensitiveSVC",
    "LowRankSVC",
    "Progress",
    "bayes_decision",
    "cost_scorer",
    "example_costs",
    "expected_costs",
    "mean_cost",
    "reduce_costs",
    "savings_score",
    "savings_scorer",
]
