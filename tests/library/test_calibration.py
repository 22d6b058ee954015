import numpy as np
import pytest
from scipy.special import expit

from cssvm import CostCalibrator, CostSensitiveSVC


def lending_world(seed, rows):
    """Risk follows one feature and the ratio of costs another, so a weighted score mixes them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    truth = expit(1.3 + X[:, 0])
    ratio = 0.2 * np.exp(0.8 * X[:, 1])
    y = rng.random(rows) < truth
    return X, y, truth, ratio, np.where(y, ratio, 1.0)


@pytest.mark.slow
def test_calibration_recovers_the_true_probability_where_platt_scaling_cannot():
    X, y, _, _, costs = lending_world(0, 4000)
    svm = CostSensitiveSVC(C=0.3, gamma=0.1, norm=2).fit(X, y, costs)
    X, y, _, ratio, _ = lending_world(1, 4000)
    ours = CostCalibrator().fit(svm.decision_function(X), y, ratio)
    platt = CostCalibrator().fit(svm.decision_function(X), y)

    X, _, truth, ratio, _ = lending_world(2, 4000)
    probability = ours.predict_proba(svm.decision_function(X), ratio)[:, 1]
    assert probability.mean() == pytest.approx(truth.mean(), abs=0.015)
    assert np.abs(probability - truth).mean() < 0.04
    assert np.abs(platt.predict_proba(svm.decision_function(X))[:, 1] - truth).mean() > 0.07


def test_ratios_of_zero_and_infinity_and_separable_scores_give_finite_probabilities():
    scores = [-2, -1, 1, 2]
    ratio = [0, np.inf, 1, 0]
    probability = CostCalibrator().fit(scores, [0, 0, 1, 1], ratio).predict_proba(scores, ratio)
    assert ((probability > 0.01) & (probability < 0.99)).all()


def test_a_negative_ratio_is_refused_by_row():
    with pytest.raises(ValueError, match="Row 1"):
        CostCalibrator().fit([0, 1], [0, 1], [1, -1])


def test_bends_follow_odds_that_are_not_straight_in_the_score():
    rng = np.random.default_rng(3)
    scores = rng.normal(size=20_000)
    truth = expit(0.5 * scores + 2 * np.maximum(scores - 0.84, 0))
    y = rng.random(20_000) < truth
    straight, bent = (
        np.abs(CostCalibrator(bends).fit(scores, y).predict_proba(scores)[:, 1] - truth).mean()
        for bends in ((), (0.2, 0.8))
    )
    assert bent < 0.01 < straight / 2


@pytest.mark.parametrize(("slope", "bend"), [(2, -4), (-1, 0)])
def test_monotone_odds_never_fall_as_the_score_rises(slope, bend):
    rng = np.random.default_rng(4)
    scores = np.sort(rng.normal(size=5000))
    y = rng.random(5000) < expit(slope * scores + bend * np.maximum(scores - 0.84, 0))
    free, monotone = (
        CostCalibrator((0.2, 0.8), monotone).fit(scores, y).predict_proba(scores)[:, 1]
        for monotone in (False, True)
    )
    assert np.diff(free).min() < 0 <= np.diff(monotone).min()
    assert monotone.mean() == pytest.approx(y.mean(), abs=1e-3)
