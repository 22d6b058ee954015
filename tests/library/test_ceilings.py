"""Limits on cases whose actions other rules have capped."""

from dataclasses import replace

import numpy as np
import pytest

from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Cases,
    CeilingBreaksLimit,
    Limits,
    Referral,
    fit_rule,
)


def capped_cases(seed, declined=0.05):
    rng = np.random.default_rng(seed)
    probability = rng.beta(2, 1, 1500)
    ceiling = rng.choice([NEGATIVE, REFER, POSITIVE], 1500, p=[declined, 0.1, 0.9 - declined])
    cases = Cases(probability, rng.uniform(50, 300, (1500, 2)), probability - 0.5, ceiling)
    return cases, rng.random(1500) < probability


@pytest.mark.parametrize("by_sign", [False, True])
@pytest.mark.parametrize("referral", [None, Referral(20, 0.8)])
@pytest.mark.parametrize(("passed", "missed"), [(0.1, None), (None, 0.08), (0.1, 0.08)])
def test_limits_count_the_ceilings_errors_and_are_no_stricter_than_needed(
    passed, missed, referral, by_sign
):
    for seed in range(5):
        cases, positive = capped_cases(seed)
        rule = fit_rule(
            cases, positive, Limits(passed, missed, method="profit"), referral, by_sign=by_sign
        )
        actions = rule.decide(cases)
        assert (actions[cases.ceiling == NEGATIVE] == NEGATIVE).all()
        assert (actions[cases.ceiling == REFER] != POSITIVE).all()
        unlimited = rule.without_limits().decide(cases)
        for limit, rows, wrong in ((passed, ~positive, POSITIVE), (missed, positive, NEGATIVE)):
            if limit:
                rate, before = (np.mean(answers[rows] == wrong) for answers in (actions, unlimited))
                assert min(limit, before) - 0.005 < rate <= limit


def test_a_ceiling_that_breaks_a_limit_by_itself_is_named():
    with pytest.raises(CeilingBreaksLimit):
        fit_rule(*capped_cases(0, declined=0.2), Limits(false_negative_rate=0.1))


def test_a_cut_off_counts_only_on_the_ceiling_that_no_costs_could_lift():
    cases, positive = capped_cases(0)
    firm = np.where(cases.ceiling == NEGATIVE, NEGATIVE, POSITIVE)
    rule = fit_rule(replace(cases, ceiling_at_any_costs=firm), positive, Limits(0.2))
    lifted = replace(cases, costs=[[1e6, 1]], ceiling=firm)
    assert 0.195 < np.mean(rule.decide(lifted)[~positive] == POSITIVE) <= 0.2
