"""Limits on error rates, and what it takes for a sample to show that they hold."""

import math
from bisect import bisect_left
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from cssvm.limits.rates import Rate
from cssvm.validation import check_parameters, is_share

# The share of the rows that is set aside for a guarantee.
MIN_ASIDE = 0.25
MAX_ASIDE = 0.5
# On the fewest rows possible, a guarantee allows no error at all. So it takes a multiple.
AMPLE_FACTOR = 3
# A limit of 0.29 allows 29 errors in 100, although 0.29 * 100 < 29.
ROUNDING = 1e-9
# A rule that decides less than this share counts as referring everything.
MIN_DECIDED = 0.01
COUNTED = {
    "false_positive_rate": "negative examples",
    "false_negative_rate": "positive examples",
    "error_among_decided": "examples",
}

Method = Literal["cutoff", "profit"]


class Unreachable(ValueError):
    """The limits could be met only by referring everything, or nearly."""

    def __init__(self, limits: "Limits", times: int | None = None) -> None:
        super().__init__(limits, times)
        # `times` estimates how many times as many rows would make a guarantee possible.
        self.limits = limits
        self.times = times

    def __str__(self) -> str:
        named = " and ".join(f"{name} {limit:g}" for name, limit in self.limits.given.items())
        verb = "guaranteed" if self.limits.confidence else "met"
        more = f"about {self.times} times as many" if self.times else "more"
        return (
            f"With these rows, {named} could be {verb} only by referring everything, or nearly. "
            f"Loosen the limits, or pass {more} rows."
        )


class CeilingBreaksLimit(ValueError):
    """The cases' ceiling alone answers negative for too many positive examples."""

    def __init__(self, rate: Rate) -> None:
        super().__init__(rate)
        self.rate = rate

    def __str__(self) -> str:
        return (
            f"The ceiling is negative for {self.rate.errors} of {self.rate.among} positive "
            "examples, which breaks the limit on the false_negative_rate. Loosen one of them."
        )


class TooFewRows(ValueError):
    """Too few rows for a guarantee on the limit `name`.

    It needs `needed` rows set aside, and so `in_all` rows in total. There are only `found`.
    """

    def __init__(self, name: str, needed: int, in_all: int, found: int) -> None:
        super().__init__(name, needed, in_all, found)
        self.name = name
        self.needed = needed
        self.in_all = in_all
        self.found = found

    def __str__(self) -> str:
        in_all = f", so {self.in_all} in all" if self.in_all > self.needed else ""
        return (
            f"This guarantee on the {self.name} needs {self.needed} {COUNTED[self.name]} set "
            f"aside for it{in_all}, but there are {self.found}. "
            "Pass more, or loosen the limit or the confidence."
        )


@dataclass(frozen=True)
class Limits:
    """What a rule must keep to. `error_among_decided` stands alone, and the others combine.

    Parameters
    ----------
    false_positive_rate : float, optional
        The share of negative examples that are answered positive.
    false_negative_rate : float, optional
        The share of positive examples that are answered negative.
    error_among_decided : float, optional
        The share of wrong answers among the examples that are not referred.
    confidence : float, optional
        The chance with which the limits are to hold for the population that a sample came from.
        Without it they hold for the sample. Each then holds for the population about half the time.
    false_discovery_rate : float, optional
        The share of negative examples among those answered positive. It takes no `confidence`.
    min_positive_rate : float, optional
        The least share of examples to answer positive. It takes no `confidence`.
    method : {"cutoff", "profit"}, default="cutoff"
        How the first two are met. Cut-offs on the probability hold at any costs. "profit" adds
        surcharges to the costs, which earns more, but holds only for costs like the sample's.
    """

    false_positive_rate: float | None = None
    false_negative_rate: float | None = None
    error_among_decided: float | None = None
    confidence: float | None = None
    false_discovery_rate: float | None = None
    min_positive_rate: float | None = None
    method: Method = "cutoff"

    def __post_init__(self) -> None:
        rules = {
            name: (value is None or is_share(value), "above 0 and below 1")
            for name, value in asdict(self).items()
        }
        rules["method"] = (self.method in get_args(Method), "'cutoff' or 'profit'")
        check_parameters(self, rules)
        if not (self.given or self.on_positives):
            raise ValueError("Give a limit, such as false_positive_rate.")
        if self.error_among_decided and (len(self.given) > 1 or self.on_positives):
            raise ValueError("Give error_among_decided alone.")
        if self.confidence and self.on_positives:
            raise ValueError(
                "false_discovery_rate and min_positive_rate cannot be guaranteed; "
                "leave out the confidence."
            )

    @property
    def given(self) -> dict[str, float]:
        """Those of the first three limits that are set, by name."""
        return {name: getattr(self, name) for name in COUNTED if getattr(self, name)}

    @property
    def on_positives(self) -> bool:
        """Whether `false_discovery_rate` or `min_positive_rate` is set."""
        return bool(self.false_discovery_rate or self.min_positive_rate)

    def on_errors_only(self) -> Self | None:
        """Without `false_discovery_rate` and `min_positive_rate`. None if no limit is left."""
        if not self.given:
            return None
        return replace(self, false_discovery_rate=None, min_positive_rate=None)

    @property
    def risk(self) -> float | None:
        """The significance level of each test of a guarantee, with a Bonferroni correction.

        Each limit's threshold takes one test. Under "profit", a pair of surcharges takes another.
        """
        if self.confidence is None:
            return None
        tests = len(self.given)
        if tests > 1 and self.method == "profit":
            tests += 1
        return (1 - self.confidence) / tests

    def met(self, name: str, rate: Rate) -> bool:
        if self.risk is None:
            return rate.errors <= self.given[name] * rate.among + ROUNDING
        return rate.tail(self.given[name]) <= self.risk

    def all_met(self, rates: dict[str, Rate]) -> bool:
        return all(self.met(name, rates[name]) for name in self.given)

    def most_errors(self, name: str, rows: int) -> int:
        """How many of these rows may be wrong."""
        self.check_enough(name, rows)
        too_many = bisect_left(range(rows), True, key=lambda k: not self.met(name, Rate(k, rows)))
        return too_many - 1

    def fewest_rows(self, name: str) -> int:
        """How many rows without an error it takes to meet this limit."""
        if self.risk is None:
            return 1
        # Rounded up from just above, so that this many rows pass however the tail is rounded.
        rows = math.log(self.risk) / math.log1p(-self.given[name]) + ROUNDING
        return math.ceil(min(rows, 2.0**63))

    def check_enough(self, name: str, rows: int) -> None:
        if not (rows or self.confidence):
            raise ValueError(f"There are no {COUNTED[name]}, which the {name} counts.")
        needed = self.fewest_rows(name)
        if rows < needed:
            raise TooFewRows(name, needed, needed, rows)


def set_aside(positive: NDArray, limits: Limits, rng: np.random.Generator) -> NDArray:
    """A mask of the rows to keep for a guarantee: from a quarter to a half of each class."""
    negatives, positives = np.bincount(positive, minlength=2).tolist()
    counts = dict(zip(COUNTED, (negatives, positives, len(positive)), strict=True))
    share = MIN_ASIDE
    for name in limits.given:
        needed = limits.fewest_rows(name)
        in_all = math.ceil(needed / MAX_ASIDE)
        if counts[name] < in_all:
            raise TooFewRows(name, needed, in_all, counts[name])
        share = max(share, min(AMPLE_FACTOR * needed / counts[name], MAX_ASIDE))
    aside = np.zeros(len(positive), bool)
    for rows in (np.flatnonzero(~positive), np.flatnonzero(positive)):
        aside[rng.permutation(rows)[: math.ceil(share * len(rows))]] = True
    return aside
