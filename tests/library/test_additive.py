"""The additive kernels, against a QP solver on a kernel matrix that is built here."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from cssvm import CostSensitiveSVC, LowRankSVC
from cssvm.solver import bases
from cssvm.solver.additive import MAX_RAMPS, Ramps
from tests.library.judges import assert_kkt, solve_with_qp
from tests.library.problems import noisy_problem

KERNELS = ["additive", "rbf+additive"]


def mixed_problem(seed, rows):
    """With a column of few values, and a flag."""
    X, y, costs = noisy_problem(seed, rows)
    X[:, 1] = X[:, 1].round()
    X[:, 2] = X[:, 2] > 1
    return X, y, costs


def gram(kernel, X):
    K = X @ X.T
    for x in X.T:
        shares = np.sin(np.linspace(0, np.pi / 2, 15)) ** 2
        knots = np.unique(np.quantile(x, shares, method="nearest"))
        for step in range(len(knots) - 1) if len(set(x)) > 2 else ():
            ramp = np.interp(x, knots[step : step + 2], [0, 0.15 * np.ptp(x)])
            K += np.outer(ramp, ramp)
    return K if kernel == "additive" else rbf_kernel(X, gamma=0.2) + 0.03 * K


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("norm", [1, 2])
def test_both_estimators_agree_with_a_qp_solver(kernel, norm):
    X, y, costs = mixed_problem(0, 200)
    values = solve_with_qp(gram(kernel, X), y, 0.5 * costs, norm)[0]
    exact = CostSensitiveSVC(0.5, kernel, 0.2, norm, tol=1e-7).fit(X, y, costs)
    np.testing.assert_allclose(exact.decision_function(X), values, atol=1e-4)
    every_row_a_landmark = LowRankSVC(0.5, kernel, 0.2, norm).fit(X, y, costs)
    gap = 1e-3 if norm == 2 else 0.08
    np.testing.assert_allclose(every_row_a_landmark.decision_function(X), values, atol=gap)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("norm", [1, 2])
def test_kkt_conditions_hold_on_many_blocks(kernel, norm):
    X, y, costs = mixed_problem(1, 1400)
    model = CostSensitiveSVC(0.3, kernel, 0.2, norm).fit(X, y, costs)
    # The kernel's own origin shifts the intercept, so that is read off a decision value.
    K = gram(kernel, X)
    model.intercept_ = model.decision_function(X[:1]) - K[0, model.support_] @ model.dual_coef_[0]
    assert_kkt(model, K, y, costs)


def test_the_effects_find_a_planted_step_and_bowl():
    rng = np.random.default_rng(2)
    X = rng.uniform(-1.7, 1.7, size=(6000, 3))
    parts = np.column_stack([0.5 * (X[:, 0] > 1.2), 0.25 * X[:, 1] ** 2, 0 * X[:, 2]])
    # The 2-norm's optimum is 2p - 1, which is additive here.
    y = rng.random(6000) < (1 + parts.sum(axis=1) - 0.6) / 2
    found = LowRankSVC(0.02, "additive", norm=2).fit(X, y).effects_.by_column(X)
    assert (found - parts).std(axis=0).max() < 0.07 < parts.std(axis=0)[:2].min() / 2


def test_features_computed_afresh_give_the_fit_that_held_ones_do(monkeypatch):
    X, y, costs = mixed_problem(3, 2500)
    model = LowRankSVC(0.3, "rbf+additive", norm=2, n_landmarks=40)
    held = model.fit(X, y, costs).decision_function(X)
    monkeypatch.setattr(bases, "MAX_HELD_VALUES", 0)
    np.testing.assert_allclose(model.fit(X, y, costs).decision_function(X), held, atol=1e-7)


@pytest.mark.parametrize("columns", [100, 700])
def test_a_wide_table_gets_fewer_ramps(columns):
    assert len(Ramps.fit(np.random.default_rng(4).random((60, columns))).columns) <= MAX_RAMPS
