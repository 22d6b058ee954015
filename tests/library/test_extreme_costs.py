"""Costs that are zero, tiny or huge for a part of the rows, in simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, rel_entr

from cssvm import ScorecardSVC


def loans(rows, seed):
    """The features, who repaid, ordinary costs, and the true chance of repaying."""
    rng = np.random.default_rng(seed)
    size, debt, score = rng.normal(size=(3, rows))
    truth = expit(1.3 + 0.5 * size - 0.8 * debt + 0.7 * score)
    amount = 5000 * np.exp(0.5 * size)
    costs = np.column_stack([0.25 * amount, 0.7 * amount])
    return {"amount": amount, "debt": debt, "score": score}, rng.random(rows) < truth, costs, truth


def excess_log_loss(model):
    """Over that of the true probabilities, on new rows."""
    X, _, _, truth = loans(3000, seed=1)
    true_chances = np.column_stack([1 - truth, truth])
    return rel_entr(true_chances, model.predict_proba(X)).sum(axis=1).mean()


@pytest.mark.parametrize("stake", [0, 1], ids=["gain", "loss"])
def test_a_scorecard_keeps_its_probabilities_when_small_loans_have_a_stake_near_zero(stake):
    X, repaid, costs, _ = loans(3000, seed=0)
    costs[X["amount"] < 4000, stake] = 0.01
    model = ScorecardSVC().fit(X, repaid, costs=costs)
    assert excess_log_loss(model) < 0.008
