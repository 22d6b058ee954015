"""Rules with costs, against a linear programme that may decide each case as it likes."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit

from benchmarks.guarantees import most_broken, population, true_rates
from cssvm import CostCalibrator, bayes_decision
from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Cases,
    DecisionRule,
    Limits,
    Referral,
    Unreachable,
    error_rates,
    fit_band,
    fit_rule,
)
from cssvm.limits.fitting import even_odds_score

REVIEWER = Referral(fee=60, accuracy=0.9)
by_profit = partial(Limits, method="profit")
KINDS = 600
COPIES = 50


@pytest.fixture(scope="module")
def known():
    """Kinds of case, and a sample in which each kind's share of positives is its probability."""
    _, good, costs = (array[:KINDS] for array in population())
    good = np.clip(np.round(good * COPIES), 1, COPIES - 1) / COPIES
    positive = (np.arange(COPIES) + 0.5 < COPIES * good[:, None]).ravel()
    good += np.linspace(0, 1e-6, KINDS)  # tied kinds could only be referred together
    return Cases(good, costs), Cases(good.repeat(COPIES), costs.repeat(COPIES, axis=0)), positive


def prices(cases, referral):
    p = cases.probability
    gain, loss = cases.costs.T
    review = referral.fee + (1 - referral.accuracy) * (p * gain + (1 - p) * loss)
    return np.column_stack([p * gain, (1 - p) * loss, review])


def optimum(objective, p, limits, may_refer):
    """The variables are each kind's shares of the three actions."""
    none = np.zeros(KINDS)
    rows = []
    most = []
    for name, limit in limits.given.items():
        row, bound = {
            "false_positive_rate": ([none, 1 - p, none], limit * (1 - p).sum()),
            "false_negative_rate": ([p, none, none], limit * p.sum()),
            "error_among_decided": ([p - limit, 1 - p - limit, none], 0),
        }[name]
        rows.append(np.concatenate(row))
        most.append(bound)
    whole = sparse.hstack([sparse.identity(KINDS)] * 3)
    bounds = [(0, 1)] * 2 * KINDS + [(0, may_refer)] * KINDS
    return linprog(objective.T.ravel(), rows, most, whole, np.ones(KINDS), bounds)


@pytest.mark.parametrize(
    ("limits", "referral"),
    [
        (by_profit(0.1), None),
        (by_profit(None, 0.05), None),
        (by_profit(0.1, 0.52), None),
        (by_profit(0.1), REVIEWER),
        (by_profit(0.05, 0.05), REVIEWER),
    ],
)
def test_surcharges_cost_no_more_than_any_other_way_to_meet_the_limits(known, limits, referral):
    kinds, cases, positive = known
    rule = fit_rule(cases, positive, limits, referral)
    priced = prices(kinds, referral or Referral())
    best = optimum(priced, kinds.probability, limits, may_refer=bool(referral))
    assert limits.all_met(error_rates(rule.decide(cases), positive))
    assert priced[np.arange(KINDS), rule.decide(kinds)].sum() == pytest.approx(best.fun, rel=0.01)
    assert np.count_nonzero(rule.surcharges) == len(limits.given)
    multipliers = -best.ineqlin.marginals[::-1]
    assert [amount for amount in rule.surcharges if amount] == pytest.approx(multipliers, rel=0.25)
    assert rule.refers == bool(referral)


@pytest.mark.parametrize(
    "limits", [Limits(0.1, 0.1), by_profit(0.1, 0.1), Limits(error_among_decided=0.1)]
)
def test_limits_that_force_referrals_force_the_fewest(known, limits):
    kinds, cases, positive = known
    actions = fit_rule(cases, positive, limits).decide(cases)
    best = optimum(np.tile([0, 0, 1], (KINDS, 1)), kinds.probability, limits, may_refer=True)
    assert limits.all_met(error_rates(actions, positive))
    assert 0.1 < best.fun / KINDS == pytest.approx(np.mean(actions == REFER), abs=0.006)


def test_the_surcharge_beats_a_cut_off_on_the_probability(known):
    kinds, cases, positive = known
    ours = fit_rule(cases, positive, by_profit(0.1)).decide(kinds)
    plain = fit_band(cases.probability, positive, Limits(0.1)).decide(kinds.probability)
    priced = prices(kinds, Referral())
    assert priced[np.arange(KINDS), ours].sum() < 0.95 * priced[np.arange(KINDS), plain].sum()


@pytest.mark.parametrize(
    "limits",
    [
        by_profit(0.9),
        by_profit(0.9, 0.9),
        Limits(None, None, 0.45),
        Limits(false_discovery_rate=0.4),
        Limits(min_positive_rate=0.1),
    ],
)
def test_loose_limits_change_nothing(known, limits):
    kinds, cases, positive = known
    rule = fit_rule(cases, positive, limits)
    assert not rule.limited
    assert (rule.decide(kinds) == bayes_decision(kinds.probability, kinds.costs)).all()


def test_a_limit_on_the_error_does_not_refer_if_some_decisions_meet_it(known):
    kinds, cases, positive = known
    free = DecisionRule().decide(cases)
    least = np.minimum(kinds.probability, 1 - kinds.probability).mean()
    limit = (least + np.mean(free != positive)) / 2
    rule = fit_rule(cases, positive, Limits(error_among_decided=limit))
    assert not rule.refers
    assert limit - 0.01 < np.mean(rule.decide(cases) != positive) <= limit


@pytest.mark.parametrize("referral", [None, Referral(1e6)])
def test_a_reviewer_does_not_make_hopeless_limits_acceptable(referral):
    rng = np.random.default_rng(0)
    cases = Cases(rng.random(2000), [[300, 700]])
    with pytest.raises(Unreachable):
        fit_rule(cases, rng.random(2000) < 0.5, Limits(1e-4, 1e-4), referral)


def test_a_referral_costs_the_fee_and_what_the_reviewer_decides():
    cases = Cases([0.8], [[-100, 1000, 5, 7]])
    if_good = 0.9 * -100 + 0.1 * 5
    if_bad = 0.9 * 7 + 0.1 * 1000
    assert cases.expected_costs(REVIEWER)[0, REFER] == pytest.approx(
        60 + 0.8 * if_good + 0.2 * if_bad
    )


def test_a_free_coin_is_never_cheaper_than_deciding_even_in_a_tie():
    gain, loss = np.random.default_rng(0).uniform(1, 1000, (2, 500))
    cases = Cases(loss / (gain + loss), np.column_stack([gain, loss]))
    assert (DecisionRule(referral=Referral()).decide(cases) == POSITIVE).all()


def test_cases_with_nothing_at_stake_count_towards_a_limit_too():
    cases = Cases(np.linspace(0.1, 0.9, 100), [[0, 0]])
    positive = np.arange(100) % 2 == 0
    assert (fit_rule(cases, positive, by_profit(0.2)).decide(cases) == NEGATIVE).all()


def test_by_sign_the_limits_threshold_the_score_whatever_the_costs(known):
    _, cases, positive = known
    scores = np.random.default_rng(0).normal(2.0 * positive - 1)
    scored = Cases(cases.probability, cases.costs, scores)
    for limits in (Limits(0.05), Limits(0.5), Limits(0.05, 0.05)):
        expected = fit_band(scores, positive, limits, 0).decide(scores)
        assert (fit_rule(scored, positive, limits, by_sign=True).decide(scored) == expected).all()


@pytest.mark.parametrize(
    ("limits", "options", "simulations"),
    [
        (Limits(0.1, confidence=0.95), {}, 500),
        (by_profit(0.1, confidence=0.95), {}, 500),
        (by_profit(None, 0.1, confidence=0.95), {"referral": REVIEWER}, 500),
        (Limits(0.1, 0.1, confidence=0.95), {"by_sign": True}, 500),
        (by_profit(0.4, 0.3, confidence=0.95), {}, 100),
        (Limits(None, None, 0.18, confidence=0.95), {}, 100),
        (Limits(0.1), {}, 100),
    ],
)
@pytest.mark.slow
def test_a_guarantee_holds_with_wrong_probabilities(limits, options, simulations):
    X, good, costs = (array[:2000] for array in population())
    scores = 2 * X[:, 0] + 1
    everybody = Cases(expit(scores), costs, scores)
    broken = 0
    used = []
    for seed in range(simulations):
        rng = np.random.default_rng(seed)
        sample, pilot = (
            (Cases(expit(scores[rows]), costs[rows], scores[rows]), rng.random(800) < good[rows])
            for rows in rng.integers(len(X), size=(2, 800))
        )
        rates = true_rates(
            fit_rule(*sample, limits, pilot=pilot, **options).decide(everybody), good
        )
        used.append(max(rates[name] / limit for name, limit in limits.given.items()))
        broken += used[-1] > 1
    assert (broken <= most_broken(simulations)) == bool(limits.confidence)
    assert np.mean(used) > 0.6


@pytest.mark.parametrize("slope", [3.0, 0.5, -1.0])
def test_the_score_of_even_odds_is_that_of_the_calibrator(slope):
    rng = np.random.default_rng(0)
    scores = rng.normal(5, 2, 3000)
    positive = rng.random(3000) < expit(slope * (scores - 4))
    line = CostCalibrator(monotone=True).fit(scores, positive)
    expected = -line.intercept_ / line.coef_[0] if slope > 0 else 0
    assert even_odds_score(scores, positive) == pytest.approx(expected, abs=1e-6)
