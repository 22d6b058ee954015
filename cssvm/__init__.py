"""Support vector machines that weigh every example by its own cost."""

from typing import TYPE_CHECKING

from cssvm.lazy import lazy_exports

if TYPE_CHECKING:
    from cssvm.bayes import BayesClassifier
    from cssvm.calibration import CostCalibrator
    from cssvm.costs import bayes_decision, example_costs, expected_costs, reduce_costs
    from cssvm.limits import Limits, Referral
    from cssvm.low_rank import LowRankSVC
    from cssvm.metrics import cost_scorer, mean_cost, savings_score, savings_scorer
    from cssvm.neyman_pearson.estimator import NeymanPearsonSVC
    from cssvm.resampling import CostResamplingClassifier
    from cssvm.scorecard import ScorecardSVC
    from cssvm.scoring import Effects
    from cssvm.solver.problem import Progress
    from cssvm.svc import CostSensitiveSVC
    from cssvm.theory import empirical_risk, optimal_score, probability_from_score, risk_bound
    from cssvm.tuned import TunedCostSVC

__version__ = "0.1.0"

__all__ = [
    "BayesClassifier",
    "CostCalibrator",
    "CostResamplingClassifier",
    "CostSensitiveSVC",
    "Effects",
    "Limits",
    "LowRankSVC",
    "NeymanPearsonSVC",
    "Progress",
    "Referral",
    "ScorecardSVC",
    "TunedCostSVC",
    "bayes_decision",
    "cost_scorer",
    "empirical_risk",
    "example_costs",
    "expected_costs",
    "mean_cost",
    "optimal_score",
    "probability_from_score",
    "reduce_costs",
    "risk_bound",
    "savings_score",
    "savings_scorer",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "bayes": ["BayesClassifier"],
        "calibration": ["CostCalibrator"],
        "costs": ["bayes_decision", "example_costs", "expected_costs", "reduce_costs"],
        "limits": ["Limits", "Referral"],
        "low_rank": ["LowRankSVC"],
        "metrics": ["cost_scorer", "mean_cost", "savings_score", "savings_scorer"],
        "neyman_pearson.estimator": ["NeymanPearsonSVC"],
        "resampling": ["CostResamplingClassifier"],
        "scorecard": ["ScorecardSVC"],
        "scoring": ["Effects"],
        "solver.problem": ["Progress"],
        "svc": ["CostSensitiveSVC"],
        "theory": ["empirical_risk", "optimal_score", "probability_from_score", "risk_bound"],
        "tuned": ["TunedCostSVC"],
    },
)
