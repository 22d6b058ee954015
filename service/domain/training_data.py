"""The labelled applications of a data set, as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned import Table
from service.domain.values import FeatureType


@dataclass(frozen=True)
class TrainingData(Table):
    # Each application's place in the data set, from 1.
    places: NDArray
    # ISO days, empty where unknown.
    dates: NDArray
    # Realised profits, NaN where unknown.
    profits: NDArray
    # The features that the report gives rates by, and their values in one column each.
    group_types: dict[str, FeatureType]
    groups: NDArray

    @property
    def good(self) -> NDArray:
        return self.positive

    @property
    def earned(self) -> NDArray:
        """What approving each row earned, compared with declining it."""
        return np.where(self.good, self.own_costs, -self.own_costs)
