"""How the model that serves decides the test rows, beside the fit that was measured on them."""

import math

from cssvm.limits import POSITIVE
from cssvm.scoring import Assessment
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions
from service.models.artefacts import Artefact
from service.models.metrics import Metrics, ServedFigures
from service.training.evaluation.actions import action_rates, assess_rows, decide_rows
from service.training.evaluation.held_out import OutOfFoldScores

# The two differ much beyond any of these.
MAX_APPROVAL_GAP = 0.05
MAX_SWAPPED = 0.25
MAX_RISK_FACTOR = 1.25
# Among few test rows, a handful of close calls can open such a gap.
STANDARD_ERRORS = 3


def served_figures(
    served: Artefact,
    measured: Decisions,
    test: TrainingData,
    was_refitted: bool,
    refit_folds: OutOfFoldScores | None,
) -> ServedFigures:
    """`measured` are the measured fit's decisions. Without a refit, that fit serves."""
    decisions = decide_rows(served, test, assess_rows(served, test)) if was_refitted else measured
    figures: ServedFigures = {
        **action_rates(served, decisions, test.counts),
        "mean_probability_bad": test.mean(decisions.assessment.probability_negative),
        "swapped": test.mean(decisions.actions != measured.actions),
    }
    if refit_folds:
        folds = refit_folds.of_places(test.places)
        unseen = Assessment(folds.score, folds.log_odds, decisions.assessment.estimated_costs)
        approved = decide_rows(served, test, unseen).actions == POSITIVE
        figures["out_of_fold_approval_rate"] = test.mean(approved)
    return figures


def served_warnings(metrics: Metrics) -> list[Notice]:
    """Warn if the metrics describe a model that is unlike the one that serves."""
    served = metrics.get("served")
    if not served or not _differs_much(served, metrics):
        return []
    warning = notice(
        "served_differs",
        served_approval_rate=served["approval_rate"],
        measured_approval_rate=metrics["approval_rate"],
        served_probability=served["mean_probability_bad"],
        measured_probability=metrics["mean_probability_bad"],
        swapped=served["swapped"],
    )
    return [warning]


def _differs_much(served: ServedFigures, measured: Metrics) -> bool:
    approval_gap = abs(served["approval_rate"] - (measured["approval_rate"] or 0))
    # As in McNemar's test: only the swapped rows add to the variance of the gap.
    standard_error = math.sqrt(served["swapped"] / measured["rows"])
    low, high = sorted((served["mean_probability_bad"], measured["mean_probability_bad"] or 0))
    return (
        approval_gap > max(MAX_APPROVAL_GAP, STANDARD_ERRORS * standard_error)
        or served["swapped"] > MAX_SWAPPED
        or high > MAX_RISK_FACTOR * low
    )
