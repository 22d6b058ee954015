"""Which rows measure a model, and whether enough are left for a guarantee."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import TooFewRows, set_aside
from service.errors import InvalidInput
from service.training.history import History
from service.training.schemas import LIMIT_NAMES, Limits

TEST_SHARE = 0.2
MIN_ROWS_TO_FIT = 5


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
        return Split(history.stratified_folds(round(1 / TEST_SHARE), seed) == 0, "random")
    test = history.dates >= dates[cut]
    for outcome, members in (("good", history.good), ("bad", ~history.good)):
        if (count := (members & ~test & (history.own_costs > 0)).sum()) < MIN_ROWS_TO_FIT:
            raise InvalidInput(
                f"Applications from {dates[cut]} on are kept for measuring, which leaves {count} "
                f"{outcome} ones with a cost to learn from; at least {MIN_ROWS_TO_FIT} are needed."
            )
    return Split(test, "latest", dates[cut])


def check_guarantee(history: History, split: Split, limits: Limits) -> None:
    try:
        set_aside(history.good[~split.test], limits.for_library(), np.random.default_rng(0))
    except TooFewRows as short:
        name = next(ours for ours, theirs in LIMIT_NAMES.items() if theirs == short.name)
        kind, found = {
            "bad_approved": ("bad", int((~history.good).sum())),
            "good_declined": ("good", int(history.good.sum())),
            "error_among_decided": ("labelled", len(history)),
        }[name]
        in_all = max(math.ceil(short.in_all / (1 - TEST_SHARE)), found + short.in_all - short.found)
        raise InvalidInput(
            f"Guaranteeing {name} {limits.given()[name]:g} with confidence {limits.confidence:g} "
            f"needs {short.needed:,} {kind} applications set aside for it. Others must fit "
            f"and measure the model, so that takes about {in_all:,} in all, and there are "
            f"{found:,}. Import more, or loosen the limit or the confidence."
        ) from None
