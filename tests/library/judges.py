"""What a fit is judged by: scikit-learn's kernels, a QP solver and the KKT conditions."""

import clarabel
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

KERNELS = ["linear", "rbf", "poly"]
SHAPE = {"gamma": 0.2, "degree": 3, "coef0": 1.0}


def gram(kernel, X, Z=None):
    if kernel == "laplace":  # scikit-learn's "laplacian" has another distance
        return np.exp(-SHAPE["gamma"] * cdist(X, X if Z is None else Z))
    return pairwise_kernels(X, Z, metric=kernel, filter_params=True, **SHAPE)


def solve_with_qp(K, y, penalty, norm):
    n = len(y)
    Q = np.outer(y, y) * K + (np.diag(1 / penalty) if norm == 2 else 0)
    constraints = [y[None], -np.eye(n)]
    limits = [np.zeros(1 + n)]
    if norm == 1:
        constraints.append(np.eye(n))
        limits.append(penalty)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = 1e-11
    A = sparse.csc_matrix(np.vstack(constraints))
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(A.shape[0] - 1)]
    result = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(Q)), -np.ones(n), A, np.concatenate(limits), cones, settings
    ).solve()
    return K @ (np.array(result.x) * y) + result.z[0], result.obj_val, Q


def alphas(model, y):
    alpha = np.zeros(len(y))
    alpha[model.support_] = model.dual_coef_[0] * y[model.support_]
    return alpha


def assert_kkt(model, K, y, costs):
    alpha = alphas(model, y)
    penalty = model.C * costs
    margin = y * (K @ (alpha * y) + model.intercept_[0])
    slack = 1.4 * model.tol
    assert alpha.min() >= 0
    assert abs(alpha @ y) <= 1e-9 * alpha.sum()
    if model.norm == 1:
        assert (alpha <= penalty * (1 + 1e-12)).all()
        assert (margin[alpha < penalty] >= 1 - slack).all()
        assert (margin[alpha > 0] <= 1 + slack).all()
    else:
        paid = costs > 0
        assert not alpha[~paid].any()
        wanted = np.maximum(0, 1 - margin[paid])
        np.testing.assert_allclose(alpha[paid] / penalty[paid], wanted, atol=slack)
