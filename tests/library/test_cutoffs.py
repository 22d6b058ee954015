"""Limits as cut-offs on the probability, against a search through every pair of cut-offs."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Cases,
    DecisionRule,
    DiscoveryRateTooLow,
    Limits,
    LimitsConflict,
    Referral,
    fit_band,
    fit_rule,
)

REVIEWER = Referral(fee=10, accuracy=0.8)


def sample(seed, rows=1500, barred=0.0):
    """Probabilities have two decimals, so that there are ties."""
    rng = np.random.default_rng(seed)
    probability = rng.beta(3, 1, rows).round(2)
    costs = rng.lognormal([4, 5], 0.8, (rows, 2))
    ceiling = np.where(rng.random(rows) < barred, REFER, POSITIVE)
    return Cases(probability, costs, probability - 0.75, ceiling), rng.random(rows) < probability


def rates_of(actions, positive):
    passed = actions == POSITIVE
    return {
        "false_positive_rate": passed[~positive].mean(),
        "false_negative_rate": np.mean(actions[positive] == NEGATIVE),
        "false_discovery_rate": np.mean(~positive[passed]) if passed.any() else 0,
        "min_positive_rate": passed.mean(),
    }


def holds(limits, actions, positive):
    rates = rates_of(actions, positive)
    least = rates.pop("min_positive_rate") >= (limits.min_positive_rate or 0)
    return least and all(rate <= (getattr(limits, name) or 1) for name, rate in rates.items())


@pytest.mark.parametrize("referral", [None, REVIEWER])
@pytest.mark.parametrize("limits", [Limits(0.2), Limits(None, 0.1), Limits(0.2, 0.1)])
def test_a_class_limit_holds_at_any_costs_and_some_costs_use_it_up(limits, referral):
    cases, positive = sample(0)
    rule = fit_rule(cases, positive, limits, referral)
    repriced = [replace(cases, costs=cases.costs * by) for by in ([1, 1], [1e9, 1], [1, 1e9])]
    for name, limit in limits.given.items():
        worst = max(rates_of(rule.decide(other), positive)[name] for other in repriced)
        assert limit - 0.03 < worst <= limit


def test_between_the_cut_offs_the_money_decides():
    cases, positive = sample(0)
    rule = fit_rule(cases, positive, Limits(0.6, 0.6))
    between = (cases.probability >= rule.band.upper) & (cases.probability < rule.band.lower)
    actions = rule.decide(cases)
    assert set(actions[between]) == {NEGATIVE, POSITIVE}
    assert (actions == DecisionRule().decide(cases))[between].all()


@pytest.mark.parametrize(
    "limits",
    [
        Limits(0.2, 0.1),
        Limits(error_among_decided=0.15),
        Limits(false_discovery_rate=0.12, min_positive_rate=0.55),
    ],
)
def test_scaling_both_costs_of_a_case_changes_no_answer(limits):
    cases, positive = sample(1)
    rule = fit_rule(cases, positive, limits)
    factors = np.random.default_rng(0).lognormal(0, 5, (len(cases), 1))
    assert (rule.decide(replace(cases, costs=cases.costs * factors)) == rule.decide(cases)).all()


def cheapest_by_search(cases, positive, limits, referral):
    """The least expected cost of any two cut-offs that meet the limits, or None."""
    by_money = DecisionRule(referral=referral).decide(cases)
    expected = cases.expected_costs(referral)
    if_barred = np.where(expected[:, REFER] < expected[:, NEGATIVE], REFER, NEGATIVE)
    if_barred = if_barred if referral else NEGATIVE
    cuts = np.arange(0.295, 1.01, 0.01)
    found = []
    for allowed, forced in product([0, *cuts], cuts if limits.min_positive_rate else [1]):
        actions = np.where(cases.probability > allowed, by_money, if_barred)
        actions = np.where(cases.probability > max(allowed, forced), cases.ceiling, actions)
        if (actions == POSITIVE).sum() >= 30 and holds(limits, actions, positive):
            found.append(expected[np.arange(len(cases)), actions].sum())
    return min(found, default=None)


@pytest.mark.parametrize(
    ("most_wrong", "least", "referral"),
    [
        (0.1, None, None),
        (None, 0.8, None),
        (0.13, 0.55, None),
        (0.16, 0.65, None),
        (0.15, 0.6, REVIEWER),
    ],
)
def test_limits_on_the_positives_are_met_at_the_least_cost(most_wrong, least, referral):
    cases, positive = sample(2, rows=600)
    limits = Limits(false_discovery_rate=most_wrong, min_positive_rate=least)
    rule = fit_rule(cases, positive, limits, referral)
    actions = rule.decide(cases)
    cost = cases.expected_costs(referral)[np.arange(len(cases)), actions].sum()
    assert rule.limited
    assert holds(limits, actions, positive)
    assert cost == pytest.approx(cheapest_by_search(cases, positive, limits, referral))


def what_can_hold(fit, limits):
    """What was in the way, if anything, and the limits that are said to be possible."""
    try:
        fit(limits)
    except LimitsConflict as conflict:
        lower = replace(limits, min_positive_rate=conflict.reachable)
        if conflict.needed:
            return "limits", [lower, replace(limits, **conflict.needed)]
        return "ceiling", [lower]
    return "met", [limits]


@pytest.mark.parametrize("by_sign", [False, True])
@pytest.mark.parametrize("method", ["cutoff", "profit"])
def test_any_limits_are_all_met_or_refused_with_limits_that_can_be(method, by_sign):
    rng = np.random.default_rng(3)
    outcomes = set()
    for seed in range(60):
        cases, positive = sample(seed, barred=0.1)
        drawn = rng.uniform([0.2, 0.05, 0.06, 0.3], [0.8, 0.4, 0.2, 0.95])
        passed, missed, wrong, least = (float(limit) for limit in drawn)
        limits = Limits(
            passed if seed % 2 else None,
            missed if seed % 3 == 0 else None,
            false_discovery_rate=wrong if seed % 5 else None,
            min_positive_rate=least,
            method=method,
        )
        referral = REVIEWER if seed % 4 == 0 else None
        fit = partial(fit_rule, cases, positive, referral=referral, by_sign=by_sign)
        outcome, possible = what_can_hold(fit, limits)
        outcomes.add(outcome)
        for offered in possible:
            assert holds(offered, fit(offered).decide(cases), positive)
    assert outcomes == {"met", "limits", "ceiling"}


@pytest.mark.parametrize("least", [None, 0.5])
def test_a_few_lucky_examples_do_not_meet_a_limit_that_is_out_of_reach(least):
    rng = np.random.default_rng(0)
    cases = Cases(np.linspace(0.9, 0.8, 2000), [[500, 100]])
    positive = (rng.random(2000) < 0.85) | (np.arange(2000) < 10)
    with pytest.raises(DiscoveryRateTooLow) as refusal:
        fit_rule(cases, positive, Limits(false_discovery_rate=0.001, min_positive_rate=least))
    limits = Limits(false_discovery_rate=refusal.value.lowest)
    assert holds(limits, fit_rule(cases, positive, limits).decide(cases), positive)
    with pytest.raises(DiscoveryRateTooLow):
        fit_rule(cases, positive, Limits(false_discovery_rate=0.99 * refusal.value.lowest))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Limits(min_positive_rate=0.5, confidence=0.9), "cannot be guaranteed"),
        (lambda: Limits(error_among_decided=0.1, false_discovery_rate=0.1), "alone"),
        (lambda: Limits(0.1, method="cheap"), "'cutoff' or 'profit'"),
        (lambda: fit_band([0, 1], [False, True], Limits(min_positive_rate=0.5)), "fit_rule"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
