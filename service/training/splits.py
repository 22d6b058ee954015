"""Which rows measure a model, and which rows make each fold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.errors import InvalidInput
from service.training.history import History

TEST_SHARE = 0.2
FEWEST_TO_FIT = 5
SMALL_HISTORY = 2000


class Split(NamedTuple):
    test: NDArray
    method: str
    # The first date of the test rows, when they are the latest.
    since: str | None = None


def hold_out(history: History, seed: int) -> Split:
    """The latest fifth where dates allow, without dividing a date; else a fifth at random."""
    dates, counts = np.unique(history.dates, return_counts=True)
    later_shares = counts[::-1].cumsum()[::-1] / len(history)
    cut = np.abs(later_shares - TEST_SHARE).argmin()
    if not 0.05 <= later_shares[cut] <= 0.5:
        return Split(_deal(history, round(1 / TEST_SHARE), seed) == 0, "random")
    test = history.dates >= dates[cut]
    for outcome, members in (("good", history.good), ("bad", ~history.good)):
        if (count := (members & ~test & (history.own_costs > 0)).sum()) < FEWEST_TO_FIT:
            raise InvalidInput(
                f"Applications from {dates[cut]} on are kept for measuring, which leaves {count} "
                f"{outcome} ones with a cost to learn from; at least {FEWEST_TO_FIT} are needed."
            )
    return Split(test, "latest", dates[cut])


def folds(history: History, seed: int) -> list[NDArray]:
    """A mask of the held-out rows of each fold."""
    count = 5 if len(history) < SMALL_HISTORY else 3
    dealt = _deal(history, count, seed)
    return [dealt == fold for fold in range(count)]


def sample(history: History, most_rows: int, seed: int) -> NDArray:
    """A mask of about `most_rows` rows that keeps the mix of classes, and enough of each."""
    order = np.random.default_rng(seed).permutation(len(history))
    strata, chosen = _strata(history)[order], np.zeros(len(history), bool)
    for stratum in np.unique(strata):
        rows = order[strata == stratum]
        chosen[rows[: max(FEWEST_TO_FIT, len(rows) * most_rows // len(history))]] = True
    return chosen


def _strata(history: History) -> NDArray:
    # A fold needs rows of each class that cost something, however few there are.
    return 2 * history.good + (history.own_costs > 0)


def _deal(history: History, hands: int, seed: int) -> NDArray:
    """Shuffle each stratum and deal its rows round."""
    order = np.lexsort((np.random.default_rng(seed).random(len(history)), _strata(history)))
    dealt = np.empty(len(history), int)
    dealt[order] = np.arange(len(history)) % hands
    return dealt
