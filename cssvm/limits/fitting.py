"""Finding the rule that costs least under limits."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from cssvm.limits.bands import Band, class_band, narrowing_bands
from cssvm.limits.bounds import CeilingBreaksLimit, Limits
from cssvm.limits.error_among_decided import LabelledDecider, loosest_rule
from cssvm.limits.positives import DiscoveryRateTooLow, LimitsConflict, limit_positives
from cssvm.limits.rates import REFER, as_mask, error_rates
from cssvm.limits.rules import Cases, DecisionRule, Referral
from cssvm.limits.surcharges import fit_guaranteed_surcharges, fit_surcharges

# If surcharges refer more than this share, check that the limits can be met by deciding at all.
MAX_UNCHECKED = 0.5

Sample = tuple[Cases, NDArray]


def fit_rule(
    cases: Cases,
    positive: ArrayLike,
    limits: Limits,
    referral: Referral | None = None,
    *,
    by_sign: bool = False,
    pilot: tuple[Cases, ArrayLike] | None = None,
) -> DecisionRule:
    """The cheapest rule that meets `limits` by their method, or that with the fewest referrals.

    Parameters
    ----------
    cases : Cases
        Rows that the model did not see. For a guarantee, they must have chosen nothing else.
    positive : array-like of bool, of shape (n,)
    limits : Limits
    referral : Referral, optional
        Makes referring an action like the others. Left out, it is the last resort.
    by_sign : bool, default=False
        Put the thresholds on the scores, and leave the costs out of them.
    pilot : (Cases, positive), optional
        Other rows, such as out-of-fold ones. A guarantee on `error_among_decided`, or on two
        surcharges, plans its tests on them.

    Examples
    --------
    Only one negative example may pass. A cut-off gives the place to the likelier one, and a
    surcharge to the larger stake:

    >>> cases = Cases([0.9, 0.8, 0.95, 0.9], [[10, 10], [900, 900], [10, 10], [900, 900]])
    >>> positive = [False, False, True, True]
    >>> fit_rule(cases, positive, Limits(0.5)).decide(cases).tolist()
    [1, 0, 1, 1]
    >>> fit_rule(cases, positive, Limits(0.5, method="profit")).decide(cases).tolist()
    [0, 1, 1, 1]
    """
    unconstrained = DecisionRule(by_sign, referral)
    members = as_mask(positive, len(cases))
    planning = (pilot[0], as_mask(pilot[1], len(pilot[0]))) if pilot else None
    if limits.error_among_decided:
        rules = _rules_from_strict_to_loose(unconstrained, planning or (cases, members))
        sample = _labelled_decider(cases, members)
        return loosest_rule(rules, limits, sample, planning and _labelled_decider(*planning))
    _check_ceiling(cases, members, limits)
    rule = None
    if limits.method == "profit" and limits.given:
        rule = _most_profitable(unconstrained, cases, members, limits, planning)
    rule = rule or _by_cutoffs(unconstrained, cases, members, limits)
    if by_sign and rule.band:
        return replace(rule, band=rule.band.nearest(0))
    return rule


def _by_cutoffs(
    unconstrained: DecisionRule, cases: Cases, positive: NDArray, limits: Limits
) -> DecisionRule:
    """Each class's cut-off is placed as if it alone decided, so that it holds at any costs."""
    rule = unconstrained
    if limits.given:
        # Other costs may free a negative example, so only the firm ceiling counts for those.
        ceiling = np.where(positive, cases.checked_ceiling, cases.firm_ceiling)
        band = class_band(rule.ranking(cases), positive, limits, ceiling=ceiling)
        rule = replace(rule, band=band)
    return limit_positives(rule, cases, positive, limits) if limits.on_positives else rule


def _most_profitable(
    unconstrained: DecisionRule,
    cases: Cases,
    positive: NDArray,
    limits: Limits,
    pilot: Sample | None,
) -> DecisionRule | None:
    """The rule that counts on costs like these cases', or None if only cut-offs will do."""
    if unconstrained.by_sign:
        referred = unconstrained.decide(replace(cases, ceiling=None)) == REFER
        band = class_band(cases.checked_scores, positive, limits, referred, cases.checked_ceiling)
        rule: DecisionRule | None = replace(unconstrained, band=band)
    else:
        rule = _by_surcharges(unconstrained, cases, positive, limits, pilot)
    if rule is None or not limits.on_positives:
        return rule
    try:
        rule = limit_positives(rule, cases, positive, limits)
    except (LimitsConflict, DiscoveryRateTooLow):
        return None
    # The new cut-off may have added false negatives.
    return rule if limits.all_met(error_rates(rule.decide(cases), positive)) else None


def _by_surcharges(
    unconstrained: DecisionRule,
    cases: Cases,
    positive: NDArray,
    limits: Limits,
    pilot: Sample | None,
) -> DecisionRule | None:
    if limits.confidence is None or len(limits.given) == 1:
        found = fit_surcharges(unconstrained, cases, positive, limits)
    elif pilot is None:
        raise ValueError(
            "A guarantee on two limits needs a pilot: other rows to plan its tests on."
        )
    else:
        found = fit_guaranteed_surcharges(unconstrained, cases, positive, limits, pilot)
    if found and np.mean(found.decide(cases) == REFER) > MAX_UNCHECKED:
        # This refuses the limits that surcharges meet by sending everything to the reviewer.
        class_band(np.asarray(cases.probability), positive, limits, ceiling=cases.checked_ceiling)
    return found


def _check_ceiling(cases: Cases, positive: NDArray, limits: Limits) -> None:
    """Raise if the cases' ceiling alone breaks the limit on false negatives."""
    name = "false_negative_rate"
    forced = error_rates(cases.checked_ceiling, positive)[name]
    positives = int(forced.among)
    if name in limits.given and forced.errors > limits.most_errors(name, positives):
        raise CeilingBreaksLimit(forced)


def _rules_from_strict_to_loose(unconstrained: DecisionRule, sample: Sample) -> list[DecisionRule]:
    """Rules that allow an answer only up to some chance of its being wrong, from 0 to 1.

    Up to a half they are the paper's. Beyond, both answers are allowed in the middle, where the
    rule without limits chooses.
    """
    cases, positive = sample
    if unconstrained.by_sign:
        scores = cases.checked_scores
        bands = narrowing_bands(scores, even_odds_score(scores, positive))
    else:
        bands = narrowing_bands(np.asarray(cases.probability), 0.5)
    bands += [Band(band.upper, band.lower) for band in reversed(bands[:-1])]
    return [replace(unconstrained, band=band) for band in bands] + [unconstrained]


def even_odds_score(scores: NDArray, positive: NDArray) -> float:
    """The score at which both classes are equally likely. Costs in the fit move it away from 0.

    It comes from the logistic regression that `CostCalibrator` fits when all cost ratios are equal.
    """
    if positive.all() or not positive.any():
        raise ValueError("The cases have only one class; two are needed.")
    mean = scores.mean()
    spread = max(scores.std(), 1e-3)
    inputs = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])

    def loss_and_gradient(line: NDArray) -> tuple[float, NDArray]:
        log_odds = inputs @ line
        penalised = line * [1, 0]
        loss = (np.logaddexp(0, log_odds) - positive * log_odds).sum() + penalised @ penalised / 2
        return loss, (scipy.special.expit(log_odds) - positive) @ inputs + penalised

    slope, intercept = scipy.optimize.minimize(loss_and_gradient, [0, 0], jac=True, tol=1e-8).x
    return float(mean - spread * intercept / slope) if slope > 0 else 0.0


def _labelled_decider(cases: Cases, positive: NDArray) -> LabelledDecider[DecisionRule]:
    return lambda rule: rule.decide(cases), positive
