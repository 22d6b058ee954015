"""Placing a policy's limits on a fitted model, counting what its rules and adjustments do."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from cssvm.limits import (
    Cases,
    CeilingBreaksLimit,
    DiscoveryRateTooLow,
    Limits,
    LimitsConflict,
    Unreachable,
)
from cssvm.scoring import Assessment
from cssvm.tuned import FittedRule
from service.core.errors import InvalidInput
from service.core.notices import notice
from service.core.policy import NAMES_FROM_LIBRARY, Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.evaluation.actions import assess_rows, decide_rows
from service.training.evaluation.held_out import OutOfFoldScores

# A limit must lie strictly between 0 and 1. This near to either, it asks for nothing.
NEXT_TO_NONE = 1e-15


def place_limits(
    policy: Policy,
    version: Artefact,
    rows: TrainingData,
    scores: OutOfFoldScores,
    aside: TrainingData | None,
    will_serve: bool,
) -> FittedRule:
    """Find the rule that meets the limits on the `rows` that the `scores` are of.

    A guarantee is tested on the rows set `aside`. The version's own rule plays no part.
    Only the fit that `will_serve` can show that `bad_rate` or `approval_rate` is out of reach. One
    that is merely measured gets the nearest rule.
    """
    if rows.is_selected is not None:  # a limit is about applicants, and own approvals are safer
        rows = rows.unselected
        scores = scores.of_places(rows.places)
    in_sample = scores.in_sample or assess_rows(version, rows)
    by_folds = replace(in_sample, score=scores.score, log_odds=scores.log_odds)
    out_of_fold = _cases(version, rows, by_folds)

    def as_served(part: TrainingData) -> Cases:
        assessment = in_sample if part is rows else assess_rows(version, part)
        return _cases(version, part, assessment)

    asked = policy.for_library()
    assert asked.limits

    def place(limits: Limits) -> FittedRule:
        return replace(asked, limits=limits).place_limits(rows, out_of_fold, as_served, aside)

    with limit_errors(with_rules=bool(policy.rules)):
        placed = place(asked.limits) if will_serve else _place_nearest(place, asked.limits)
    # A plain cut-off knows nothing of the rules, so it would be no fair comparison.
    return placed._replace(cutoff=None) if policy.rules else placed


def _place_nearest(place: Callable[[Limits], FittedRule], limits: Limits) -> FittedRule:
    try:
        return place(limits)
    except DiscoveryRateTooLow as error:
        looser = replace(limits, false_discovery_rate=min(error.lowest, 1 - NEXT_TO_NONE))
    except LimitsConflict as error:
        looser = replace(limits, min_positive_rate=max(error.reachable, NEXT_TO_NONE))
    return _place_nearest(place, looser)


def _cases(version: Artefact, rows: TrainingData, assessment: Assessment) -> Cases:
    """A caller's costs can lift a rule that reads them, so no cut-off may count on such a rule."""
    decisions = decide_rows(version, rows, assessment)
    places = version.overlay.rules_that_read_costs
    if not places:
        return decisions.cases
    firm = decisions.without_rules(places).checked_ceiling
    return replace(decisions.cases, ceiling_at_any_costs=firm)


@contextmanager
def limit_errors(with_rules: bool = False) -> Iterator[None]:
    """Turn the library's errors into refusals that say why the limits cannot be met."""
    try:
        yield
    except CeilingBreaksLimit as error:
        declined, good = error.rate
        figures = {"declined": declined, "good": good, "share": declined / good}
        raise InvalidInput(notice("limits_unreachable.by_rules", **figures)) from None
    except DiscoveryRateTooLow as error:
        lowest = _rounded_up(error.lowest)
        raise InvalidInput(notice("limits_unreachable.bad_rate", lowest=lowest)) from None
    except LimitsConflict as error:
        raise _what_can_hold(error) from None
    except Unreachable as error:
        verb = "guaranteed" if error.limits.confidence else "met"
        more = f"about {error.times} times as many" if error.times else "more"
        refusal = InvalidInput(notice("limits_unreachable", verb=verb, more=more))
        if with_rules:
            refusal = refusal.with_advice(notice("limits_unreachable.with_rules"))
        raise refusal from None


def _what_can_hold(conflict: LimitsConflict) -> InvalidInput:
    reachable = -_rounded_up(-conflict.reachable)
    refusal = InvalidInput(notice("limits_unreachable.approval_rate", reachable=reachable))
    if not conflict.needed:
        return refusal.with_advice(notice("limits_unreachable.barred"))
    for name, rate in conflict.needed.items():
        option = f"policy.limits.{NAMES_FROM_LIBRARY[name]}"
        looser = _rounded_up(rate)
        advice = notice("limits_unreachable.needs", option, rate=looser)
        if looser >= 1:
            advice = notice("limits_unreachable.without", option)
        refusal = refusal.with_advice(advice)
    return refusal


def _rounded_up(share: float) -> float:
    """To a tenth of a percent, so that a limit can be met as the message gives it."""
    return math.ceil(1000 * share) / 1000
