"""Reversed effects and mistyped stakes, in simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

from cssvm import ScorecardSVC, TunedCostSVC, reduce_costs
from cssvm.tuned import estimator

SHARES = {"additive": 0.5, "smooth": 0.5}


def with_bankruptcies(rows, seed=0):
    """Bankrupts default more often, but less than others of the same score."""
    rng = np.random.default_rng(seed)
    bankrupt = rng.random(rows) < 0.08
    score = rng.normal(size=rows) - 2 * bankrupt
    amount = rng.uniform(1000, 9000, rows)
    repaid = rng.random(rows) < expit(1.5 + score + 1.2 * bankrupt)
    # Bankrupts pay more interest, so the cost ratio could bring the feature back in.
    costs = np.column_stack([amount * (0.2 + 0.3 * bankrupt), 0.7 * amount])
    return {"bankrupt": bankrupt, "score": score, "amount": amount}, repaid, costs


def moved(model, X, name, low, high):
    """How each row's probability of default moves when one feature does."""
    rows = len(X[name])
    before, after = (model.predict_proba(X | {name: [value] * rows})[:, 0] for value in (low, high))
    return after - before


@pytest.mark.parametrize("kind", [bool, float])
def test_a_fit_that_is_not_checked_rewards_a_bankruptcy(kind):
    X, repaid, costs = with_bankruptcies(1500)
    X["bankrupt"] = X["bankrupt"].astype(kind)
    unchecked = TunedCostSVC(shares=SHARES).fit(X, repaid, costs=costs)
    assert np.mean(moved(unchecked, X, "bankrupt", kind(0), kind(1)) < 0) > 0.8


@pytest.mark.parametrize("pilot_from", [10**6, 100])
@pytest.mark.parametrize("kind", [bool, float])
def test_a_reversed_feature_has_no_effect_and_still_tells_of_costs(kind, pilot_from, monkeypatch):
    monkeypatch.setattr(estimator, "MAX_ROWS_WITHOUT_PILOT", pilot_from)
    X, repaid, costs = with_bankruptcies(1500)
    X["bankrupt"] = X["bankrupt"].astype(kind)
    model = TunedCostSVC(shares=SHARES, drop_reversed=list(X)).fit(X, repaid, costs=costs)
    for fitted in (model, model.refit(X, repaid, costs=costs)):
        assert "bankrupt" in fitted.dropped_
        assert not moved(fitted, X, "bankrupt", kind(0), kind(1)).any()
        assert np.mean(moved(fitted, X, "score", -1.0, 1.0) < 0) > 0.99
        np.testing.assert_allclose(reduce_costs(fitted.estimate_costs(X)), costs, rtol=0.15)


@pytest.mark.parametrize("model", [TunedCostSVC(drop_reversed=["age", "score"]), ScorecardSVC()])
def test_a_risk_that_is_high_at_both_ends_is_no_reversal(model):
    rng = np.random.default_rng(0)
    age = rng.uniform(-1, 1, 3000)
    score = rng.normal(size=3000) + age
    repaid = rng.random(3000) < expit(2.5 + score - 0.6 * age - 3 * age**2)
    X = {"age": age, "score": score}
    model.fit(X, repaid)
    assert model.dropped_ == []
    assert moved(model, X, "age", 0.0, 0.9).mean() > 0.15
    assert moved(model, X, "age", 0.0, -0.9).mean() > 0.1


@pytest.mark.parametrize("letters", ["NY", "ft"])
@pytest.mark.parametrize(
    "model", [TunedCostSVC(shares=SHARES, drop_reversed=["bankrupt"]), ScorecardSVC(C=0.01)]
)
def test_a_flag_in_letters_is_a_boolean_too(model, letters):
    X, repaid, costs = with_bankruptcies(1200)
    X["bankrupt"] = np.array(list(letters))[X["bankrupt"].astype(int)]
    assert "bankrupt" in model.fit(X, repaid, costs=costs).dropped_


def test_only_a_column_can_be_checked_for_reversal():
    with pytest.raises(ValueError, match="'debt', which is no column"):
        TunedCostSVC(drop_reversed=["debt"]).fit(*with_bankruptcies(100)[:2])


@pytest.mark.parametrize(
    "model",
    [
        # The search has a near tie on these rows, which even an ordinary stake can tip.
        TunedCostSVC(shares=dict.fromkeys(("additive", "smooth", "learned", "narrow"), 0.25)),
        TunedCostSVC(kernel="additive", C=0.03, scaling="even", weighting="exact"),
        ScorecardSVC(),
        ScorecardSVC(weighting="exact"),
    ],
)
def test_one_mistyped_stake_hardly_moves_the_probabilities(model):
    X, repaid, costs = with_bankruptcies(800)
    clean = model.fit(X, repaid, costs=costs).predict_proba(X)
    for stake, is_good in [(1, False), (0, True), (1, True)]:
        mistyped = costs.copy()
        mistyped[np.flatnonzero(repaid == is_good)[0], stake] = 1e13
        probabilities = model.fit(X, repaid, costs=mistyped).predict_proba(X)
        assert np.abs(probabilities - clean).mean() < 0.003, (stake, is_good)


def test_the_size_of_a_mistyped_stake_does_not_sway_the_search():
    X, repaid, costs = with_bankruptcies(800)

    def probabilities(gain):
        mistyped = costs.copy()
        mistyped[np.flatnonzero(repaid)[0], 0] = gain
        return TunedCostSVC().fit(X, repaid, costs=mistyped).predict_proba(X)

    assert probabilities(1e13) == pytest.approx(probabilities(1e6))


def test_a_scorecard_under_a_small_penalty_parameter_stays_calibrated():
    X, repaid, costs = with_bankruptcies(1500)
    model = ScorecardSVC(C=3e-5, pairs=0).fit(X, repaid, costs=costs)
    assert model.svm_score(X).std() == pytest.approx(model.oof_scores_.std(), rel=0.05)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(repaid.mean(), abs=0.005)
