"""What the validation report plots, from the test rows."""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from cssvm import reduce_costs
from cssvm.scoring import Assessment
from service.core.training_data import TrainingData
from service.models.evidence import ProfitCurves, RocCurve
from service.training.evaluation.reliability import rising_order

POINTS = 101
TINY = 1e-300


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


def roc(probability_bad: NDArray, test: TrainingData) -> RocCurve | None:
    if test.good.all() or not test.good.any():
        return None
    bad, good, _ = roc_curve(test.good, -probability_bad, sample_weight=test.counts)
    # Evenly along the curve, whose two shares add up to more at every step.
    places = np.searchsorted(bad + good, np.linspace(0, 2, 2 * POINTS))
    kept = np.unique(places.clip(0, len(bad) - 1))
    return {"bad_approved": bad[kept].tolist(), "good_approved": good[kept].tolist()}
