"""The labelled applications of a data set, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.tuned import LabelledTable
from service.core.compiler import Values
from service.core.derived import DerivedFeatures
from service.core.overlay import Overlay
from service.core.values import FeatureType

# By derived feature, and then by each feature that it is computed from: 1 if it rises with that,
# -1 if it falls, and 0 if it may do either.
Slopes = dict[str, dict[str, int]]


@dataclass(frozen=True)
class TrainingData(LabelledTable):
    # Each application's place in the data set, from 1.
    places: NDArray
    # ISO days, empty where unknown.
    dates: NDArray
    # Realised profits, NaN where unknown.
    profits: NDArray
    # The features that the report gives rates by, and their values in one column each.
    group_types: dict[str, FeatureType]
    groups: NDArray
    # With protected features: those and all others that the model must not see, likewise.
    protected: Sequence[str] = field(default=(), kw_only=True)
    hidden_types: dict[str, FeatureType] = field(default_factory=dict, kw_only=True)
    hidden: NDArray | None = field(default=None, kw_only=True)
    # The special values of every feature, whether the model sees it or not.
    codes: dict[str, list[float]] = field(default_factory=dict, kw_only=True)
    # Their values are among the others, like those of any number.
    derived: DerivedFeatures = field(default_factory=DerivedFeatures, kw_only=True)
    derived_slopes: Slopes = field(default_factory=dict, kw_only=True)
    # The policy's rules and adjustments, and for each row a dict of the features that they read.
    overlay: Overlay = field(default_factory=Overlay, kw_only=True)
    overlay_features: NDArray | None = field(default=None, kw_only=True)
    # If the policy has offers: a structured array of the features that they need.
    offer_features: NDArray | None = field(default=None, kw_only=True)
    # In the rows of a fit: those that are kept out of it for a guarantee.
    for_guarantee: NDArray | None = field(default=None, kw_only=True)
    # The loans that state no costs, as an open one need not.
    is_cost_estimated: NDArray | None = field(default=None, kw_only=True)
    # Once open loans are split: the share of each row's loan that counts as bad.
    chance_bad: NDArray | None = field(default=None, kw_only=True)
    # The model's own approvals, where there are enough other rows to stand for its applicants.
    is_selected: NDArray | None = field(default=None, kw_only=True)

    @property
    def is_unselected(self) -> NDArray:
        """A mask of the rows that stand for applicants: test rows and limits come from these."""
        return np.ones(len(self), bool) if self.is_selected is None else ~self.is_selected

    @property
    def unselected(self) -> Self:
        return self if self.is_selected is None else self.take(~self.is_selected)

    @property
    def sampling(self) -> dict[str, Any]:
        """The arguments that tell an estimator's `fit` how the rows were drawn."""
        return {"sampling_weight": self.counts, "example_ids": self.example_ids}

    @property
    def policy_rows(self) -> list[Values]:
        return [] if self.overlay_features is None else self.overlay_features.tolist()

    def read_for_offers(self, rows: list[int] | slice) -> dict[str, NDArray]:
        assert self.offer_features is not None
        table = self.offer_features[rows]
        return {name: table[name] for name in table.dtype.names or ()}

    def adjusted_costs(self) -> NDArray:
        """Each row's four costs after the policy's `adjust`. A row without any gets the median."""
        gain, loss = np.nanmedian(self.stakes(), axis=0)
        costs = self.costs_or(np.array([-gain, loss, 0, 0]))
        return self.overlay.adjusted(costs, self.policy_rows)[0]

    def every_feature(self) -> dict[str, tuple[FeatureType, NDArray]]:
        """The type and the values of each feature, whether the model sees it or not."""
        hidden = () if self.hidden is None else self.hidden.T
        values = dict(zip(self.hidden_types, hidden, strict=True)) | self.columns
        types = self.hidden_types | self.types
        return {name: (kind, values[name]) for name, kind in types.items()}

    @property
    def good(self) -> NDArray:
        return self.positive

    @property
    def earned(self) -> NDArray:
        """What approving each row earned, compared with declining it."""
        return np.where(self.good, self.at_stake, -self.at_stake)

    @property
    def at_stake(self) -> NDArray:
        """The own costs of all the applicants whom each row stands for."""
        return self.own_costs * self.counts

    def mean(self, values: NDArray, rows: NDArray | slice = slice(None)) -> float:
        """The mean, weighted by the applicants whom each row stands for. NaN without rows."""
        counts = self.counts[rows]
        return float(counts @ values[rows] / counts.sum()) if len(counts) else np.nan
