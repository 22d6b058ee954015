import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import norm

from cssvm import (
    LowRankSVC,
    bayes_decision,
    empirical_risk,
    example_costs,
    mean_cost,
    optimal_score,
    probability_from_score,
    risk_bound,
)
from tests.library.problems import gaussian_sample, logistic_costs


def test_the_optimal_score_minimises_the_expected_squared_slack():
    def slack(f, p, a, b):
        return p * a * max(1 - f, 0) ** 2 + (1 - p) * b * max(1 + f, 0) ** 2

    rng = np.random.default_rng(0)
    p = rng.random(30)
    costs = rng.lognormal(size=(30, 2))
    found = [minimize_scalar(slack, args=tuple(row)).x for row in np.column_stack([p, costs])]
    assert optimal_score(p, costs) == pytest.approx(found, abs=1e-6)


def test_its_sign_is_the_bayes_decision_and_it_can_be_inverted():
    rng = np.random.default_rng(1)
    p = np.append(rng.random(98), [0, 1])
    costs = rng.random((100, 4)) * [-1, 5, 1, -1]
    scores = optimal_score(p, costs)
    assert ((scores >= 0) == bayes_decision(p, costs)).all()
    assert probability_from_score(scores, costs) == pytest.approx(p)
    assert optimal_score([0.3, 0.7], [[0, 0], [0.3, 0.7]]).tolist() == [0, 0]


def test_a_two_norm_fit_approaches_the_optimal_score():
    X = gaussian_sample(0, 1000)[0]
    p = expit(2 * X[:, 1])
    costs = logistic_costs(X)
    errors = []
    for rows in (200, 20_000):
        svm = LowRankSVC(C=0.5, gamma=0.3, norm=2, n_landmarks=50, n_jobs=1)
        scores = svm.fit(*gaussian_sample(1, rows)).decision_function(X)
        errors.append(np.abs(scores - optimal_score(p, costs)).mean())
    assert errors[1] < min(0.03, errors[0] / 2)
    assert np.abs(probability_from_score(scores, costs) - p).mean() < 0.02


def test_the_empirical_risk_counts_right_answers_too():
    rng = np.random.default_rng(2)
    truth, answers = rng.random((2, 50)) < 0.5
    costs = rng.random((50, 4)) * [-1, 5, 1, -1]
    column = {(True, True): 0, (False, True): 1, (True, False): 2, (False, False): 3}
    paid = [row[column[t, a]] for row, t, a in zip(costs, truth, answers, strict=True)]
    assert empirical_risk(truth, answers, costs) == pytest.approx(np.mean(paid))
    regret = empirical_risk(truth, answers, costs) - empirical_risk(truth, truth, costs)
    assert regret == pytest.approx(mean_cost(truth, answers, example_costs(truth, costs)))


def test_the_bound_holds_for_the_threshold_that_training_picks():
    cuts = np.linspace(-2, 2, 41)
    rows = 400
    optimism = []
    # The costs have mean 1 and do not depend on the second feature.
    true_risks = (norm.cdf(cuts - 1) + norm.cdf(-cuts - 1)) / 2
    for seed in range(100):
        X, y, costs = gaussian_sample(seed, rows)
        risks = costs @ ((X[:, [1]] >= cuts) != (y[:, None] > 0)) / rows
        bound = risk_bound(risks.min(), n_samples=rows, vc_dimension=1, max_cost=2)
        assert true_risks[risks.argmin()] < bound < 0.6
        optimism.append(true_risks[risks.argmin()] - risks.min())
    assert np.mean(optimism) > 0


def test_the_bound_has_its_closed_form_and_never_falls_with_the_dimension():
    # Chosen so that the two logarithms are 1 and -5.
    bound = risk_bound(
        1, n_samples=100, vc_dimension=200 / np.e, max_cost=3, confidence=1 - 4 * np.exp(-5)
    )
    assert bound == pytest.approx(1 + 3 * np.sqrt((400 / np.e + 5) / 100))
    bounds = [risk_bound(0, n_samples=50, vc_dimension=h, max_cost=1) for h in (1, 50, 1e4, np.inf)]
    assert bounds == sorted(bounds)
    assert bounds[-1] > 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optimal_score([1.5], [1, 1]), "from 0 to 1"),
        (lambda: probability_from_score([0, np.nan], [1, 1]), "NaN at row 1"),
        (lambda: probability_from_score([0, 0], [[1, 1], [0, 1]]), "nothing at row 1"),
        (lambda: probability_from_score([0], [[1, 1], [2, 1]]), "one score per example"),
        (lambda: empirical_risk([1, 0], [1, -1], [1, 1]), "True or False"),
        (lambda: empirical_risk([1, 0], [1], [1, 1]), "one of each"),
        (lambda: risk_bound(0, n_samples=0, vc_dimension=1, max_cost=1), "n_samples"),
        (lambda: risk_bound(0, n_samples=9, vc_dimension=1, max_cost=1, confidence=95), "below 1"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
