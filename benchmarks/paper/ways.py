"""The ways of telling a learner about costs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm import CostResamplingClassifier


def own_costs(y: NDArray, costs: NDArray) -> NDArray:
    return costs


def class_means(y: NDArray, costs: NDArray) -> NDArray:
    return np.where(y > 0, costs[y > 0].mean(), costs[y <= 0].mean())


def no_costs(y: NDArray, costs: NDArray) -> NDArray:
    return np.ones(len(y))


class Way(NamedTuple):
    # All that it knows of the costs, in tuning as in fitting.
    known_costs: Callable[[NDArray, NDArray], NDArray]
    resamples: int = 0

    def learner(self, svm: Any) -> Any:
        return CostResamplingClassifier(svm, n_resamples=self.resamples) if self.resamples else svm


# The others are compared with the first.
WAYS = {
    "direct costs": Way(own_costs),
    "one resample": Way(own_costs, resamples=1),
    "five resamples": Way(own_costs, resamples=5),
    "class means": Way(class_means),
    "cost-blind": Way(no_costs),
}
