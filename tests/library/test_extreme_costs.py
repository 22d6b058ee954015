"""Costs that are zero, tiny or huge for a part of the rows, in simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit, rel_entr
from sklearn.base import clone

from cssvm import ScorecardSVC, TunedCostSVC

MODELS = {
    "scorecard": ScorecardSVC(pairs=0),
    "ensemble": TunedCostSVC(shares={"additive": 0.5, "smooth": 0.5}),
    "linear": TunedCostSVC(kernel="linear", norm=2, C=0.1),
    "rbf": TunedCostSVC(kernel="rbf", norm=2, C=0.3, gamma=0.05),
    "linear 1-norm": TunedCostSVC(kernel="linear", norm=1, C=0.1),
    "rbf 1-norm": TunedCostSVC(kernel="rbf", norm=1, C=0.3, gamma=0.05),
}
STAKES = {"gain": [0], "loss": [1], "both": [0, 1]}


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


@pytest.mark.parametrize("stake", STAKES)
@pytest.mark.parametrize("part", ["small loans", "at random"])
@pytest.mark.parametrize("name", MODELS)
def test_extreme_stakes_in_a_third_of_the_rows_leave_the_probabilities_right(name, part, stake):
    X, repaid, costs, _ = loans(1500, seed=0)
    rows = X["amount"] < 4000 if part == "small loans" else np.arange(1500) % 3 == 0
    ordinary = excess_log_loss(clone(MODELS[name]).fit(X, repaid, costs=costs))
    for factor in (0, 1e-5, 1e3):
        extreme = costs.copy()
        extreme[np.ix_(rows, STAKES[stake])] *= factor
        model = clone(MODELS[name]).fit(X, repaid, costs=extreme)
        assert excess_log_loss(model) < ordinary + 0.004, factor


@pytest.mark.parametrize("name", ["scorecard", "ensemble"])
def test_a_few_huge_own_costs_leave_the_probabilities_right(name):
    X, repaid, costs, _ = loans(1500, seed=0)
    own_costs = np.where(repaid, *costs.T)
    ordinary = excess_log_loss(clone(MODELS[name]).fit(X, repaid, own_costs))
    own_costs[::30] *= 1000
    assert excess_log_loss(clone(MODELS[name]).fit(X, repaid, own_costs)) < ordinary + 0.004


def test_a_refit_stays_calibrated_when_only_the_new_rows_have_gains_of_zero():
    X, repaid, costs, truth = loans(3000, seed=0)
    costs[2000:, 0] = 0
    first = {name: column[:2000] for name, column in X.items()}
    model = clone(MODELS["ensemble"]).fit(first, repaid[:2000], costs=costs[:2000])
    refitted = model.refit(X, repaid, costs=costs)
    assert refitted.predict_proba(X)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.015)
