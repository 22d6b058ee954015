"""What the validation report plots, from the test rows."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from cssvm import reduce_costs
from cssvm.scoring import Assessment
from service.core.training_data import TrainingData
from service.models.evidence import CutoffFigures, ProfitCurves, RocCurve
from service.training.evaluation.intervals import CONFIDENCE, effective_rate
from service.training.evaluation.reliability import rising_order

POINTS = 101
TINY = 1e-300
# The table of cut-offs aims at these approval rates. Most lenders work in the upper half.
APPROVAL_RATES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
# A cut-off may miss its approval rate by this much, in order to be a rounder number.
APPROVAL_TOLERANCE = 0.02
MAX_DIGITS = 6


def profit_curves(
    assessment: Assessment, costs: NDArray, test: TrainingData, by_sign: bool
) -> ProfitCurves:
    """The profit of approving the best k rows, as k grows.

    `by_rule` takes them in the order in which the version's rule favours them, which weighs each
    one's `costs` unless it goes `by_sign`. `by_risk` takes the least likely to default first.
    """
    risk = assessment.probability_negative
    gain, loss = reduce_costs(costs).T
    log_loss_over_gain = np.log(risk * loss + TINY) - np.log((1 - risk) * gain + TINY)
    rates = np.unique(np.linspace(0, len(test), POINTS).round()) / len(test)

    def curve(worst_last: NDArray, money: NDArray) -> list[float]:
        order = rising_order(worst_last)
        approved = np.append(0.0, test.counts[order].cumsum())
        profit = np.append(0.0, money[order].cumsum())
        return np.interp(rates, approved / approved[-1], profit).tolist()

    by_rule = -assessment.score if by_sign else log_loss_over_gain
    realised = None
    if not np.isnan(test.profits).all():
        realised = curve(by_rule, np.nan_to_num(test.profits) * test.counts)
    return {
        "approval_rate": rates.tolist(),
        "by_rule": curve(by_rule, test.earned),
        "by_risk": curve(risk, test.earned),
        "realised": realised,
    }


def cutoff_table(probability_bad: NDArray, test: TrainingData) -> list[CutoffFigures]:
    """Each row approves more applicants than the one before, and the last approves everybody."""
    cutoffs = {_round_cutoff(rate, probability_bad, test) for rate in APPROVAL_RATES}
    table: list[CutoffFigures] = []
    approved_before = 0
    for cutoff in sorted(cutoffs):
        approved = probability_bad <= cutoff
        if approved_before < approved.sum() < len(test):
            table.append(_cutoff_figures(cutoff, approved, test))
            approved_before = approved.sum()
    return [*table, _cutoff_figures(1.0, np.ones(len(test), bool), test)]


def _cutoff_figures(cutoff: float, approved: NDArray, test: TrainingData) -> CutoffFigures:
    bad_rate = effective_rate(~test.good[approved], test.counts[approved])
    return {
        "cutoff": cutoff,
        "approval_rate": float(test.counts[approved].sum() / test.counts.sum()),
        "bad_rate": test.mean(~test.good, approved),
        "bad_rate_interval": list(bad_rate.interval(CONFIDENCE)),
        "profit": float(test.earned[approved].sum()),
    }


def _round_cutoff(approval_rate: float, probability_bad: NDArray, test: TrainingData) -> float:
    """The cut-off with the fewest digits that approves about this share of the applicants."""
    exact = np.quantile(probability_bad, approval_rate, method="inverted_cdf", weights=test.counts)
    # Ties stay together, so the share that can be reached may be larger than the one asked for.
    reachable = test.mean(probability_bad <= exact)

    def miss(cutoff: float) -> float:
        return abs(test.mean(probability_bad <= cutoff) - reachable)

    for digits in range(1, MAX_DIGITS + 1):
        cutoff = min(_rounded_both_ways(float(exact), digits), key=miss)
        if miss(cutoff) <= APPROVAL_TOLERANCE:
            break
    return cutoff


def _rounded_both_ways(number: float, digits: int) -> list[float]:
    """Up and down, to so many significant digits."""
    contexts = (Context(digits, rounding) for rounding in (ROUND_CEILING, ROUND_FLOOR))
    return [float(context.create_decimal_from_float(number)) for context in contexts]


def roc(probability_bad: NDArray, test: TrainingData) -> RocCurve | None:
    if test.good.all() or not test.good.any():
        return None
    bad, good, _ = roc_curve(test.good, -probability_bad, sample_weight=test.counts)
    # Evenly along the curve, whose two shares add up to more at every step.
    places = np.searchsorted(bad + good, np.linspace(0, 2, 2 * POINTS))
    kept = np.unique(places.clip(0, len(bad) - 1))
    return {"bad_approved": bad[kept].tolist(), "good_approved": good[kept].tolist()}
