"""The warnings in a version's record that come from its training."""

import numpy as np

from cssvm.scoring import Calibration
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.metrics import Metrics, Reliability
from service.training.book import Book
from service.training.evaluation.comparison import baseline_warnings
from service.training.evaluation.intervals import effective_rate
from service.training.evaluation.leaks import copied_share, leaks
from service.training.evaluation.splits import Split

MIN_ROWS_TO_TRUST = 30
MAX_COPIES = 0.02
STANDARD_ERRORS = 3
# With enough rows any change is beyond chance, so it must also be this factor.
DRIFT_FACTOR = 1.2
MIN_AUC = 0.55


def training_warnings(
    book: Book,
    split_of_loans: Split,
    metrics: Metrics,
    converged: bool,
    calibration: Calibration,
) -> list[Notice]:
    data = book.endings
    split = split_of_loans._replace(test=split_of_loans.test[~book.is_open])
    outcomes = np.bincount(data.good[split.test], minlength=2)
    warnings = leaks(data) + no_signal(metrics["auc"], outcomes.min()) + _extreme_stakes(book.loans)
    if not converged:
        warnings.append(notice("not_converged"))
    if not calibration.score:
        warnings.append(notice("score_unused"))
    limits = metrics.get("limits")
    # Own approvals are safer by design, so they are no yardstick for the test rows.
    split = split._replace(test=split.test[data.is_unselected])
    data = data.unselected
    warnings += _about_the_split(data, split, guaranteed=bool(limits and limits["confidence"]))
    predicted = metrics["mean_probability_bad"]
    if split.method == "latest" and predicted is not None:
        warnings += _drift(data, split, predicted)
    warnings += _expected_cost_warnings(metrics["reliability"])
    # Limits may rule out the better constant decision, so the model is judged without them.
    savings = limits["without_limits"]["savings"] if limits else metrics["savings"]
    if savings is not None and savings <= 0:
        warnings.append(notice("no_savings.limits" if limits else "no_savings"))
    return warnings + baseline_warnings(metrics["baselines"])


def no_signal(auc: float | None, rarer_outcomes: int) -> list[Notice]:
    """On fewer test rows of either outcome, a low AUC may be chance."""
    is_weak = rarer_outcomes >= MIN_ROWS_TO_TRUST and auc is not None and auc < MIN_AUC
    return [notice("no_signal", auc=auc)] if is_weak else []


def _extreme_stakes(data: TrainingData) -> list[Notice]:
    """The warning gives no id or amount, which are the applicant's own."""
    extreme = np.argwhere(data.extreme_stakes())
    if not len(extreme):
        return []
    row, part = extreme[0]
    count = len(set(extreme[:, 0]))
    return [notice("extreme_stake", ("gain", "loss")[part], count=count, row=data.places[row])]


def _expected_cost_warnings(reliability: Reliability) -> list[Notice]:
    parts = {"all": reliability["all"], "largest_tenth": reliability["largest_tenth"]}
    for part, promised in parts.items():
        expected = promised["expected_cost"]
        realised = promised["realised_cost"]
        if abs(realised - expected) > STANDARD_ERRORS * promised["standard_error"] > 0:
            figures = {"expected": expected, "realised": realised, "errors": STANDARD_ERRORS}
            return [notice(f"expected_costs_missed.{part}", **figures)]
    return []


def _about_the_split(data: TrainingData, split: Split, guaranteed: bool) -> list[Notice]:
    warnings = []
    copies = copied_share(data, split.test)
    if copies > MAX_COPIES:
        key = "copied_test_rows.guarantee" if guaranteed else "copied_test_rows"
        warnings.append(notice(key, share=copies))
    undated = int((data.dates == "").sum())
    if split.method == "random" and not split.by_month and undated < len(data):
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
    earlier = data.mean(bad, ~split.test)
    latest = data.mean(bad, split.test)
    overall = data.mean(bad)
    sizes = (
        effective_rate(bad[rows], data.counts[rows]).among for rows in (~split.test, split.test)
    )
    error = np.sqrt(overall * (1 - overall) * sum(1 / size for size in sizes))

    def departs_from(rate: float) -> bool:
        low, high = sorted((rate, latest))
        return high - low > STANDARD_ERRORS * error and high > DRIFT_FACTOR * low

    if not (departs_from(earlier) or departs_from(predicted)):
        return []
    return [notice("drift", latest=latest, since=split.since, earlier=earlier, predicted=predicted)]
