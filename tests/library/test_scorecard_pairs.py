"""Which terms of two features a scorecard keeps, in simulations whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit

from cssvm import ScorecardSVC


def applicants(seed, rows, interacting=()):
    """Six correlated features. For each interacting pair, being low in both adds risk."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6)) + 0.4 * rng.normal(size=(rows, 1))
    log_odds = 1.5 + X @ np.linspace(0.7, 0.2, 6)
    shortfalls = np.maximum(-X, 0)
    for first, second in interacting:
        log_odds -= 3 * shortfalls[:, first] * shortfalls[:, second]
    return X, rng.random(rows) < expit(log_odds)


def pairs_of(X, repaid, **parameters):
    model = ScorecardSVC(C=0.03, **parameters).fit(X, repaid, costs=[[1, 3]])
    return [term.features for term in model.scorecard_.terms if len(term.features) == 2]


def test_without_an_interaction_a_table_almost_never_has_pairs():
    with_pairs = [seed for seed in range(12) if pairs_of(*applicants(seed, 1500))]
    assert len(with_pairs) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_a_real_interaction_is_kept_and_no_other(seed):
    assert pairs_of(*applicants(seed, 5000, [(0, 1)])) == [["x0", "x1"]]


def test_the_number_of_pairs_is_a_cap_and_forces_none():
    X, repaid = applicants(0, 6000, [(0, 1), (2, 3)])
    real = [["x0", "x1"], ["x2", "x3"]]
    assert sorted(pairs_of(X, repaid, pairs=10)) == real
    [only] = pairs_of(X, repaid, pairs=1)
    assert only in real
