"""Whether the probabilities and expected costs came true."""

import numpy as np
from numpy.typing import NDArray

from cssvm import example_costs, reduce_costs
from service.core.training_data import TrainingData
from service.models.metrics import CostComparison, Decile, Reliability, ReliabilityFigures
from service.training.evaluation.actions import Actions

DECILES = 10


def reliability(
    actions: Actions, probability_bad: NDArray, costs: NDArray, test: TrainingData
) -> Reliability:
    """For all rows, and for the tenth with most at stake. `costs` are the four decided with."""
    by_row = _costs(actions, probability_bad, costs, test)
    by_size = np.argsort(-reduce_costs(costs).sum(axis=1), kind="stable")
    in_tenth = DECILES * test.counts[by_size].cumsum() <= test.counts.sum()

    def figures(rows: NDArray) -> ReliabilityFigures:
        deciles = _deciles(probability_bad, rows, test)
        gaps = [abs(decile["predicted"] - decile["observed"]) for decile in deciles]
        return {
            "rows": len(rows),
            "decile_gap": float(np.mean(gaps)),
            **_sums(by_row[:, rows]),
            "deciles": deciles,
        }

    return {
        "all": figures(np.arange(len(test))),
        "largest_tenth": figures(np.sort(by_size[: max(1, in_tenth.sum())])),
    }


def cost_deciles(
    actions: Actions, probability_bad: NDArray, costs: NDArray, test: TrainingData
) -> list[CostComparison]:
    """The rows in tenths by their expected cost, with each tenth's sums."""
    by_row = _costs(actions, probability_bad, costs, test)
    return [_sums(by_row[:, rows]) for rows in _tenths(by_row[0] / test.counts, test.counts)]


def _sums(by_row: NDArray) -> CostComparison:
    expected, realised, variance = (float(figure.sum()) for figure in by_row)
    return {"expected_cost": expected, "realised_cost": realised, "standard_error": variance**0.5}


def _costs(
    actions: Actions, probability_bad: NDArray, costs: NDArray, test: TrainingData
) -> NDArray:
    """For each row: the expected cost, the realised cost, and the variance of their difference."""
    if_good, if_bad = actions.priced(costs).T
    expected = if_good + probability_bad * (if_bad - if_good)
    # If a row has only its realised cost, that replaces the estimate.
    surprise = (test.own_costs - example_costs(test.good, costs)) * actions.granted(test.good)
    realised = np.where(test.good, if_good - surprise, if_bad + surprise)
    variance = probability_bad * (1 - probability_bad) * (if_bad - if_good) ** 2 + surprise**2
    return np.array([expected, realised, variance * test.counts]) * test.counts


def _deciles(probability_bad: NDArray, rows: NDArray, test: TrainingData) -> list[Decile]:
    tenths = (rows[part] for part in _tenths(probability_bad[rows], test.counts[rows]))
    return [
        {"predicted": test.mean(probability_bad, tenth), "observed": test.mean(~test.good, tenth)}
        for tenth in tenths
    ]


def _tenths(values: NDArray, counts: NDArray) -> list[NDArray]:
    """The rows of each weighted decile of the values, lowest first."""
    order = rising_order(values)
    if not np.ptp(counts):
        return np.array_split(order, min(DECILES, len(values)))
    tenths = DECILES * (counts[order].cumsum() - counts[order] / 2) // counts.sum()
    return [order[tenths == tenth] for tenth in np.unique(tenths)]


def rising_order(values: NDArray) -> NDArray:
    """Ties are shuffled, or a file sorted by outcome would be divided by outcome."""
    return np.lexsort((np.random.default_rng(0).random(len(values)), values))
