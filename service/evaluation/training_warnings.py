"""The warnings in a version's record that come from its training."""

from typing import Any

import numpy as np

from cssvm.scoring import Calibration
from service.domain.formatting import format_money
from service.domain.training_data import TrainingData
from service.evaluation.comparison import baseline_warnings
from service.evaluation.leaks import copied_share, leak_warnings
from service.evaluation.splits import Split

MIN_ROWS_TO_TRUST = 30
MAX_COPIES = 0.02
STANDARD_ERRORS = 3
# With enough rows any change is beyond chance, so it must also be this factor.
DRIFT_FACTOR = 1.2


def training_warnings(
    data: TrainingData,
    split: Split,
    metrics: dict[str, Any],
    converged: bool,
    calibration: Calibration,
) -> list[str]:
    warnings = leak_warnings(data) + _extreme_stakes(data)
    if not converged:
        warnings.append("The solver did not converge. Lower svm.C, or raise svm.max_iter.")
    if not calibration.score:
        warnings.append(
            "In cross-validation the score did not predict outcomes, so the probabilities do not "
            "use it. Train on more applications, or with other features."
        )
    warnings += _about_the_split(data, split, bool(metrics.get("limits", {}).get("confidence")))
    if split.method == "latest":
        warnings += _drift(data, split, metrics["mean_probability_bad"])
    warnings += _expected_cost_warnings(metrics["reliability"])
    # Limits may rule out the better constant decision, so the model is judged without them.
    savings = (metrics["limits"]["without_limits"] if "limits" in metrics else metrics)["savings"]
    if savings is not None and savings <= 0:
        terms = "Without limits, on" if "limits" in metrics else "On"
        warnings.append(f"{terms} the test rows, one decision for everybody did as well or better.")
    return warnings + baseline_warnings(metrics["baselines"])


def _extreme_stakes(data: TrainingData) -> list[str]:
    """It gives no id, which could never be removed from a version's record."""
    extreme = np.argwhere(data.extreme_stakes())
    if not len(extreme):
        return []
    (row, part), others = extreme[0], len(set(extreme[:, 0])) - 1
    return [
        f"Row {data.places[row]} of the data set has a {('gain', 'loss')[part]} of "
        f"{format_money(data.stakes()[row, part])}, far above nearly all others"
        f"{f' ({others:,} more rows are as extreme)' if others else ''}. The cost estimates leave "
        "it out, but the fit and the metrics count it. If it is a mistake, correct it."
    ]


def _expected_cost_warnings(reliability: dict[str, Any]) -> list[str]:
    parts = {"all": "the test rows", "largest_tenth": "the largest tenth of the test rows"}
    for part, label in parts.items():
        promised = reliability[part]
        expected, realised = promised["expected_cost"], promised["realised_cost"]
        if abs(realised - expected) > STANDARD_ERRORS * promised["standard_error"] > 0:
            return [
                f"Expected costs did not hold on {label}: the decisions were to cost "
                f"{format_money(expected)} and cost {format_money(realised)}, which is over "
                f"{STANDARD_ERRORS} standard errors away."
            ]
    return []


def _about_the_split(data: TrainingData, split: Split, guaranteed: bool) -> list[str]:
    warnings = []
    if (copies := copied_share(data, split.test)) > MAX_COPIES:
        void = "the guarantee is void and " if guaranteed else ""
        warnings.append(
            f"{copies:.0%} of the test rows equal a training row in features, outcome and cost. "
            f"If they are duplicates, {void}the metrics are too good."
        )
    undated = int((data.dates == "").sum())
    if split.method == "random" and undated < len(data):
        warnings.append("The dates set no latest part apart, so the test rows are a random fifth.")
    if split.method == "latest" and undated:
        warnings.append(f"{undated:,} applications have no date, and were taken for the oldest.")
    bad, good = np.bincount(data.good[split.test], minlength=2)
    if min(good, bad) < MIN_ROWS_TO_TRUST:
        warnings.append(f"The metrics rest on only {good:,} good and {bad:,} bad applications.")
    return warnings


def _drift(data: TrainingData, split: Split, predicted: float) -> list[str]:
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
    return [
        f"The data shows drift: the bad rate is {latest:.1%} from {split.since} on, against "
        f"{earlier:.1%} before, and a fit to the earlier rows predicted {predicted:.1%}. "
        "Probabilities and expected costs may be as far off for new applicants."
    ]
