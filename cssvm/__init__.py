"""Support vector machines that weigh every example by its own cost."""

from typing import TYPE_CHECKING

from cssvm.lazy import lazy_exports

if TYPE_CHECKING:
    from cssvm.costs import bayes_decision, example_costs, expected_costs, reduce_costs
    from cssvm.limits import Limits, Referral
    from cssvm.papers.bayes import BayesClassifier
    from cssvm.papers.neyman_pearson import NeymanPearsonSVC
    from cssvm.papers.resampling import CostResamplingClassifier
    from cssvm.papers.theory import (
        empirical_risk,
        optimal_score,
        probability_from_score,
        risk_bound,
    )
    from cssvm.scorecard import ScorecardSVC
    from cssvm.scoring import Effects
    from cssvm.solver.problem import Progress
    from cssvm.svm.calibration import CostCalibrator
    from cssvm.svm.exact import CostSensitiveSVC
    from cssvm.svm.low_rank import LowRankSVC
    from cssvm.svm.metrics import cost_scorer, mean_cost, savings_score, savings_scorer
    from cssvm.tuned.estimator import TunedCostSVC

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
        "costs": ["bayes_decision", "example_costs", "expected_costs", "reduce_costs"],
        "limits": ["Limits", "Referral"],
        "papers.bayes": ["BayesClassifier"],
        "papers.neyman_pearson": ["NeymanPearsonSVC"],
        "papers.resampling": ["CostResamplingClassifier"],
        "papers.theory": [
            "empirical_risk",
            "optimal_score",
            "probability_from_score",
            "risk_bound",
        ],
        "scorecard": ["ScorecardSVC"],
        "scoring": ["Effects"],
        "solver.problem": ["Progress"],
        "svm.calibration": ["CostCalibrator"],
        "svm.exact": ["CostSensitiveSVC"],
        "svm.low_rank": ["LowRankSVC"],
        "svm.metrics": ["cost_scorer", "mean_cost", "savings_score", "savings_scorer"],
        "tuned.estimator": ["TunedCostSVC"],
    },
)
