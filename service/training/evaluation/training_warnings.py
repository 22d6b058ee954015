"""The warnings in a version's record that come from its training."""

from typing import Any

import numpy as np

from cssvm.scoring import Calibration
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.training.evaluation.comparison import baseline_warnings
from service.training.evaluation.leaks import copied_share, leaks
from service.training.evaluation.splits import Split

MIN_ROWS_TO_TRUST = 30
MAX_COPIES = 0.02
STANDARD_ERRORS = 3
# With enough rows any change is beyond chance, so it must also be this factor.
DRIFT_FACTOR = 1.2
MIN_AUC = 0.55


def training_warnings(
    data: TrainingData,
    split: Split,
    metrics: dict[str, Any],
    converged: bool,
    calibration: Calibration,
) -> list[Notice]:
    outcomes = np.bincount(data.good[split.test], minlength=2)
    warnings = leaks(data) + no_signal(metrics["auc"], outcomes.min()) + _extreme_stakes(data)
    if not converged:
        warnings.append(notice("not_converged"))
    if not calibration.score:
        warnings.append(notice("score_unused"))
    warnings += _about_the_split(data, split, bool(metrics.get("limits", {}).get("confidence")))
    if split.method == "latest":
        warnings += _drift(data, split, metrics["mean_probability_bad"])
    warnings += _expected_cost_warnings(metrics["reliability"])
    # Limits may rule out the better constant decision, so the model is judged without them.
    savings = (metrics["limits"]["without_limits"] if "limits" in metrics else metrics)["savings"]
    if savings is not None and savings <= 0:
        warnings.append(notice("no_savings.limits" if "limits" in metrics else "no_savings"))
    return warnings + baseline_warnings(metrics["baselines"])


def no_signal(auc: float, rarer_outcomes: int) -> list[Notice]:
    """On fewer test rows of either outcome, a low AUC may be chance."""
    is_weak = rarer_outcomes >= MIN_ROWS_TO_TRUST and auc < MIN_AUC
    return [notice("no_signal", auc=auc)] if is_weak else []


def _extreme_stakes(data: TrainingData) -> list[Notice]:
    """It gives no id or amount, which are the applicant's own."""
    extreme = np.argwhere(data.extreme_stakes())
    if not len(extreme):
        return []
    row, part = extreme[0]
    count = len(set(extreme[:, 0]))
    return [notice("extreme_stake", ("gain", "loss")[part], count=count, row=data.places[row])]


def _expected_cost_warnings(reliability: dict[str, Any]) -> list[Notice]:
    for part in ("all", "largest_tenth"):
        promised = reliability[part]
        expected, realised = promised["expected_cost"], promised["realised_cost"]
        if abs(realised - expected) > STANDARD_ERRORS * promised["standard_error"] > 0:
            figures = {"expected": expected, "realised": realised, "errors": STANDARD_ERRORS}
            return [notice(f"expected_costs_missed.{part}", **figures)]
    return []


def _about_the_split(data: TrainingData, split: Split, guaranteed: bool) -> list[Notice]:
    warnings = []
    if (copies := copied_share(data, split.test)) > MAX_COPIES:
        key = "copied_test_rows.guarantee" if guaranteed else "copied_test_rows"
        warnings.append(notice(key, share=copies))
    undated = int((data.dates == "").sum())
    if split.method == "random" and undated < len(data):
        warnings.append(notice("random_split"))
    if split.method == "latest" and undated:
        warnings.append(notice("undated_rows", count=undated))
    bad, good = np.bincount(data.good[split.test], minlength=2)
    if min(good, bad) < MIN_ROWS_TO_TRUST:
        warnings.append(notice("few_test_rows", good=good, bad=bad))
    return warnings


def _drift(data: TrainingData, split: Split, predicted: float) -> list[Notice]:
    """The latest rows' bad rate, against the earlier rows' and against the model's prediction."""
    bad = ~data.good
    earlier, latest, overall = (
        data.mean(bad, ~split.test),
        data.mean(bad, split.test),
        data.mean(bad),
    )
    sizes = (data.rate(bad, rows).among for rows in (~split.test, split.test))
    error = np.sqrt(overall * (1 - overall) * sum(1 / size for size in sizes))

    def departs_from(rate: float) -> bool:
        low, high = sorted((rate, latest))
        return high - low > STANDARD_ERRORS * error and high > DRIFT_FACTOR * low

    if not (departs_from(earlier) or departs_from(predicted)):
        return []
    return [notice("drift", latest=latest, since=split.since, earlier=earlier, predicted=predicted)]
