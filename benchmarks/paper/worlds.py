"""The paper's two synthetic problems, whose known densities give any rule's true risk.

The classes -1 and +1 are equally likely and differ only in x2. Costs depend only on x1, which is
standard normal: a mistake on class y costs 2 / (1 + exp(-y x1)).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import norm, sem, truncnorm

from cssvm import BayesClassifier, example_costs

# Less than a millionth of either class lies outside.
HALF_WIDTH = 5
HALF_HEIGHT = 6
# The mean true risk to reach with 512 rows.
TARGET_ROWS = 512
TARGET_RISK = 0.143


class Sample(NamedTuple):
    X: NDArray
    y: NDArray
    costs: NDArray


def stakes(X: NDArray) -> NDArray:
    """The cost of a mistake at each point if it is positive, and if it is negative."""
    return 2 * expit(np.outer(X[:, 0], [1, -1]))


@dataclass(frozen=True)
class World:
    # The SciPy distributions of x2 in each class.
    negative: Any
    positive: Any

    def log_density(self, y: int, X: NDArray) -> NDArray:
        return norm.logpdf(X[:, 0]) + (self.positive if y > 0 else self.negative).logpdf(X[:, 1])

    def sample(self, rows: int, seed: int) -> Sample:
        rng = np.random.default_rng([rows, seed])
        y = rng.choice([-1, 1], rows)
        above, below = (x2.rvs(rows, random_state=rng) for x2 in (self.positive, self.negative))
        X = np.column_stack([rng.normal(size=rows), np.where(y > 0, above, below)])
        return Sample(X, y, example_costs(y > 0, stakes(X)))

    def bayes(self, costs: Any = stakes) -> BayesClassifier:
        return BayesClassifier([partial(self.log_density, y) for y in (-1, 1)], costs)

    def risk(self, predict: Callable[[NDArray], NDArray], step: float = 0.05) -> float:
        """The expected cost of a rule that answers -1 or 1, by the midpoint rule."""
        x1, x2 = (np.arange(step / 2 - half, half, step) for half in (HALF_WIDTH, HALF_HEIGHT))
        X = np.stack(np.meshgrid(x1, x2), axis=-1).reshape(-1, 2)
        density = np.exp(np.column_stack([self.log_density(1, X), self.log_density(-1, X)]))
        if_negative, if_positive = (stakes(X) * density / 2).T
        return float(np.where(predict(X) > 0, if_positive, if_negative).sum() * step**2)


OVERLAPPING = World(norm(-1), norm(1))
# The same, cut off to leave the band |x2| < 0.5 empty.
SEPARABLE = World(truncnorm(-np.inf, 0.5, loc=-1), truncnorm(-0.5, np.inf, loc=1))


def mean_and_error(risks: Sequence[float]) -> str:
    return f"{np.mean(risks):.4f} ± {sem(risks):.4f}"


def verdict(risks: Sequence[float]) -> str:
    return f"target {TARGET_RISK}: {'met' if np.mean(risks) <= TARGET_RISK else 'MISSED'}"
