"""The 2-norm's start by conjugate gradients, judged by the KKT conditions on the whole matrix."""

import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from cssvm import CostSensitiveSVC
from cssvm.parallel import Threads
from cssvm.solver.additive import Ramps
from cssvm.solver.kernels import ComputedMatrix, Kernel
from cssvm.solver.nystrom import fill_nystrom
from cssvm.solver.triangle import CACHE_ERROR
from tests.library.judges import SHAPE, assert_kkt, gram
from tests.library.problems import noisy_problem

ROWS = 2100


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
@pytest.mark.parametrize("megabytes", [0, 8, 100])
def test_a_product_with_the_triangle_is_that_with_the_matrix(kernel, megabytes):
    X, _, weights = noisy_problem(0, 2600)
    weights -= weights.mean()
    expected = gram(kernel, X) @ weights
    with Threads(2) as threads:
        triangle = ComputedMatrix(Kernel(kernel, **SHAPE), X, threads).products.triangle(megabytes)
        first, recalled, exact = (
            triangle.times(weights, skip_cache) for skip_cache in (False, False, True)
        )
    np.testing.assert_allclose([first, exact], [expected] * 2, atol=3e-4)
    np.testing.assert_allclose(recalled, expected, atol=6 * CACHE_ERROR * np.linalg.norm(weights))
    # There are 21 squares, and 8 MB hold 16 of them.
    assert triangle.values_computed / 512**2 == 42 + {0: 21, 8: 5, 100: 0}[megabytes]


@pytest.mark.parametrize("seed", range(12))
def test_kkt_conditions_hold_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    X, y, costs = noisy_problem(seed, ROWS, columns=int(rng.integers(1, 12)))
    X = X.round(rng.choice([0, 2, 6]))  # whole numbers give twins with opposite labels
    kernel = ("rbf", "laplace")[seed % 2]
    C = 10 ** rng.uniform(-2, 2)
    tol = 10.0 ** -(2 + seed % 4)
    model = CostSensitiveSVC(C, kernel, norm=2, tol=tol, cache_size=900 * (seed % 3), **SHAPE)
    assert_kkt(model.fit(X, y, costs), gram(kernel, X), y, costs)


def test_the_additive_part_is_solved_with_it():
    X, y, costs = noisy_problem(1, ROWS)
    model = CostSensitiveSVC(kernel="rbf+additive", norm=2, **SHAPE).fit(X, y, costs)
    Z = Ramps.fit(X, 0.03).features(X)
    assert_kkt(model, gram("rbf", X) + Z @ Z.T, y, costs)


def test_few_kernel_values_are_computed_on_any_number_of_threads():
    X, y, costs = noisy_problem(2, 6000, columns=10)
    one, three = (CostSensitiveSVC(norm=2, n_jobs=n).fit(X, y, costs) for n in (1, 3))
    assert one.converged_
    assert one.n_kernel_values_ < 2.5 * len(X) ** 2
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)


def test_landmarks_go_where_the_others_miss_most():
    rng = np.random.default_rng(0)
    far_clusters = np.repeat(20 * rng.normal(size=(30, 3)), 5, axis=0)
    X = np.vstack([0.3 * rng.normal(size=(3000, 3)), far_clusters])
    Z = np.empty((len(X), 128), np.float32)
    with Threads(2) as threads:
        K = ComputedMatrix(Kernel("rbf", **SHAPE), X, threads)
        missed = fill_nystrom(Z, K, np.ones(len(X)), threads)
    error = gram("rbf", X) - Z @ Z.T
    np.testing.assert_allclose(missed, error.diagonal(), atol=1e-3)
    assert np.abs(error).max() < 0.05  # landmarks at random would miss most clusters


def test_without_a_cache_few_products_are_needed():
    X, y, costs = noisy_problem(2, 6000, columns=4)
    model = CostSensitiveSVC(norm=2, cache_size=0, **SHAPE).fit(X, y, costs)
    assert_kkt(model, gram("rbf", X), y, costs)
    assert model.n_kernel_values_ < 6 * len(X) ** 2


def test_the_cache_keeps_to_its_size():
    X, y, costs = noisy_problem(3, 12_000)
    model = CostSensitiveSVC(norm=2, tol=0.05, cache_size=16)
    model.fit(X[:ROWS], y[:ROWS])  # compiling is not the fit's memory
    tracemalloc.start()
    model.fit(X, y, costs)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert 16 < peak < 50  # the whole triangle would take 150


def test_separable_rows_are_left_to_smo():
    X = noisy_problem(4, 6000, columns=2)[0]
    y = np.where(X[:, 0] > 0, 1, -1)
    model = CostSensitiveSVC(10, norm=2, **SHAPE).fit(X + y[:, None], y)
    assert model.converged_
    assert model.n_kernel_values_ < 0.5 * len(X) ** 2


def test_progress_never_falls_and_a_fit_that_is_stopped_is_feasible():
    X, y, costs = noisy_problem(5, ROWS)
    seen = []
    CostSensitiveSVC(norm=2).fit(X, y, costs, callback=seen.append)
    assert len(seen) > 3
    assert (np.diff([progress[::2] for progress in seen], axis=0) >= 0).all()
    for settings, callback in (({"max_iter": 2}, None), ({}, lambda at: at.n_iter == 2)):
        with pytest.warns(ConvergenceWarning):
            model = CostSensitiveSVC(norm=2, **settings).fit(X, y, costs, callback)
        assert model.n_iter_ == 2
        assert (model.dual_coef_[0] * y[model.support_] > 0).all()
        assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-9)


def test_a_laplace_kernel_too_flat_for_float32_still_converges():
    X, y, costs = noisy_problem(6, ROWS, columns=1)
    model = CostSensitiveSVC(100, "laplace", norm=2, tol=0.01, **SHAPE).fit(X / 20, y, costs)
    assert_kkt(model, gram("laplace", X / 20), y, costs)
