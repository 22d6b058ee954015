"""Seeded synthetic problems."""

import numpy as np
from scipy.special import expit


def noisy_problem(seed, rows, columns=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = np.where(X[:, 0] + X[:, -1] ** 2 + rng.normal(size=rows) > 0.5, 1, -1)
    y[:2] = 1, -1
    return X, y, rng.lognormal(0, 1, rows)


def logistic_costs(X):
    return 2 * expit(np.column_stack([X[:, 0], -X[:, 0]]))


def gaussian_sample(seed, rows):
    """The paper's experiment, whose Bayes boundary is x1 + 2 x2 = 0."""
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], rows)
    X = rng.normal(size=(rows, 2)) + np.outer(y, [0, 1])
    return X, y, 2 * expit(y * X[:, 0])
