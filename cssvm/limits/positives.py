"""Limits on the examples answered positive: how few of them there may be, and how many wrong.

Rank the examples from the best down. Two cut-offs then split them into three:

    the best `forced`      positive, whatever it costs
    up to `allowed`        as the rule would have answered
    the rest               never positive

The rule allows as many as it can, and then forces as few as it must.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.limits.bands import MARGIN, Band
from cssvm.limits.bounds import MIN_DECIDED, ROUNDING, Limits
from cssvm.limits.error_among_decided import MIN_ROWS
from cssvm.limits.rates import POSITIVE
from cssvm.limits.rules import Cases, DecisionRule


class LimitsConflict(ValueError):
    """`min_positive_rate` cannot be met.

    The other limits and the ceiling allow a positive rate of `reachable`. It could be met with
    the looser limits in `needed`, which is empty if the ceiling is in the way.
    """

    def __init__(self, reachable: float, needed: dict[str, float]) -> None:
        super().__init__(reachable, needed)
        self.reachable = reachable
        self.needed = needed

    def __str__(self) -> str:
        looser = " and ".join(f"{name} to {rate:.4f}" for name, rate in self.needed.items())
        advice = f"Lower it, or raise {looser}." if looser else "The ceiling bars the others."
        return f"min_positive_rate can be met only up to about {self.reachable:.4f}. {advice}"


class DiscoveryRateTooLow(ValueError):
    """Even the best examples break the limit on `false_discovery_rate`. They give `lowest`."""

    def __init__(self, lowest: float) -> None:
        super().__init__(lowest)
        self.lowest = lowest

    def __str__(self) -> str:
        return f"With these rows, false_discovery_rate cannot be under {self.lowest:.4f}."


class _Counts(NamedTuple):
    """For each possible cut-off, the examples answered positive and the wrong ones among them."""

    positives: NDArray
    wrong: NDArray


@dataclass(frozen=True)
class _Ranked:
    """The possible cut-offs. The first lies above all examples, and the last below all."""

    # The nearest values on either side of each cut-off.
    above: NDArray
    below: NDArray
    # Of the examples above it: those that the rule answers positive, and those that it could.
    chosen: _Counts
    possible: _Counts
    # The negative examples that it could answer positive, if their costs were others.
    exposed: NDArray

    @classmethod
    def of(cls, rule: DecisionRule, cases: Cases, positive: NDArray) -> Self:
        order = np.argsort(-rule.ranking(cases), kind="stable")
        values = rule.ranking(cases)[order]
        # No cut-off may part examples that are equal but for rounding.
        is_gap = values[:-1] - values[1:] > 2 * _margin(values[:-1])
        cuts = np.flatnonzero([True, *is_gap, True])

        def counts(mask: NDArray) -> _Counts:
            running = (np.cumsum(np.append(0, rows[order])) for rows in (mask, mask & ~positive))
            return _Counts(*(totals[cuts] for totals in running))

        return cls(
            above=np.append(np.inf, values)[cuts],
            below=np.append(values, -np.inf)[cuts],
            chosen=counts(rule.decide(cases) == POSITIVE),
            possible=counts(cases.checked_ceiling == POSITIVE),
            exposed=counts(cases.firm_ceiling == POSITIVE).wrong,
        )

    def fewest_forced(self, wanted: int) -> NDArray:
        """For each cut-off as `allowed`, the `forced` that gives so many positives.

        Where it lies beyond `allowed`, there is none.
        """
        gained = self.possible.positives - self.chosen.positives
        return np.searchsorted(gained, wanted - self.chosen.positives)

    def counts(self, allowed: NDArray, forced: NDArray) -> _Counts:
        pairs = zip(self.possible, self.chosen, strict=True)
        return _Counts(*(can[forced] + does[allowed] - does[forced] for can, does in pairs))


def limit_positives(
    rule: DecisionRule, cases: Cases, positive: NDArray, limits: Limits
) -> DecisionRule:
    """Add the cut-offs for `false_discovery_rate` and `min_positive_rate` to a rule.

    The rule already meets any `false_positive_rate`, and will still do so.
    """
    ranked = _Ranked.of(rule, cases, positive)
    band = rule.band or Band(np.inf, -np.inf)
    wanted = math.ceil((limits.min_positive_rate or 0) * len(cases) - ROUNDING)
    loosest = int(np.count_nonzero(ranked.above >= band.upper)) - 1

    cuts = _best_cuts(ranked, np.arange(loosest + 1), wanted, positive, limits)
    if cuts is None:
        raise _refusal(ranked, wanted, positive, limits)

    allowed, forced = cuts
    if allowed < loosest:
        first_barred = ranked.below[allowed]
        rule = replace(rule, band=Band(band.lower, float(first_barred + _margin(first_barred))))
    if forced:
        last_forced = ranked.above[forced]
        rule = replace(rule, approve_from=float(last_forced - _margin(last_forced)))
    return rule


def _best_cuts(
    ranked: _Ranked, allowed: NDArray, wanted: int, positive: NDArray, limits: Limits
) -> tuple[int, int] | None:
    """The places of the two cut-offs. `allowed` lists those that the first may take."""

    def are_met(forced: NDArray) -> NDArray:
        counts = ranked.counts(allowed, forced)
        is_within_caps = _within_caps(_rates(counts, positive), limits)
        return np.flatnonzero(is_within_caps & (counts.positives >= wanted))

    forced = np.minimum(ranked.fewest_forced(wanted)[allowed], allowed)
    met = are_met(forced)
    if len(met):
        return met[-1], forced[met[-1]]
    # At the edge of what can hold, only the very best examples have few enough errors.
    met = are_met(allowed) if wanted else met
    return (met[0], met[0]) if len(met) else None


def _margin(values: NDArray) -> NDArray:
    return MARGIN * np.maximum(np.abs(values), 1)


def _rates(counts: _Counts, positive: NDArray) -> dict[str, NDArray]:
    """By the name of each limit that more positives may break."""
    return {
        "false_positive_rate": counts.wrong / max(np.count_nonzero(~positive), 1),
        "false_discovery_rate": _discovery_rates(counts, len(positive)),
    }


def _within_caps(rates: dict[str, NDArray], limits: Limits) -> NDArray:
    return np.all([rates[name] <= (getattr(limits, name) or 1) + ROUNDING for name in rates], 0)


def _discovery_rates(counts: _Counts, rows: int) -> NDArray:
    """A few positives may all be right by luck. So they count as wrong, and many as one error.

    That does not hold for a cut-off that bars nobody, since it was not picked for its luck.
    """
    positives = np.maximum(counts.positives, 1)
    are_many = positives >= max(min(MIN_ROWS, rows / 2), MIN_DECIDED * rows)
    if_picked = np.where(are_many, np.maximum(counts.wrong, 1), positives)
    bars_nobody = counts.positives == counts.positives[-1]
    return np.where(bars_nobody, counts.wrong, if_picked) / positives


def _refusal(ranked: _Ranked, wanted: int, positive: NDArray, limits: Limits) -> ValueError:
    """Say what can hold. Forcing all that are allowed gives the most positives."""
    counts = ranked.possible if wanted else ranked.chosen
    rates = _rates(counts, positive)
    lowest = float(rates["false_discovery_rate"].min())
    if lowest > (limits.false_discovery_rate or 1):
        return DiscoveryRateTooLow(lowest)

    rates["false_positive_rate"] = ranked.exposed / max(np.count_nonzero(~positive), 1)
    is_reachable = _within_caps(rates, limits)
    reachable = float(counts.positives[is_reachable].max(initial=0) / len(positive))
    cut = np.searchsorted(counts.positives, wanted)
    if cut == len(counts.positives):
        return LimitsConflict(reachable, {})
    needed = {name: float(rates[name][cut]) for name in rates}
    too_tight = {name: rate for name, rate in needed.items() if rate > (getattr(limits, name) or 1)}
    return LimitsConflict(reachable, too_tight)
