"""How a version's training rows were spread, for comparing later applicants with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from service.domain.values import FeatureType, Value

DECILES = np.arange(1, 10) / 10
MAX_LEVELS = 20
# An empty bin counts as this share, or its logarithm would be infinite.
MIN_SHARE = 1e-4

Column = Sequence[Value] | NDArray


@dataclass(frozen=True)
class Bins:
    """The bins of one feature, and the share of the training rows in each.

    A number has a bin up to each edge, one above them all, and one for missing values.
    A category has a bin for each level, and one for all others.
    """

    type: FeatureType
    edges_or_levels: list[Any]
    shares: list[float]

    @classmethod
    def fit(cls, kind: FeatureType, column: Column) -> Self:
        edges_or_levels = _edges(column) if kind == "number" else _commonest(column)
        return cls(kind, edges_or_levels, _shares(kind, edges_or_levels, column).tolist())

    def psi(self, column: Column) -> float:
        """The population stability index of these values against the training rows."""
        shares = np.array([self.shares, _shares(self.type, self.edges_or_levels, column)])
        then, now = np.maximum(shares, MIN_SHARE)
        return float((now - then) @ np.log(now / then))


@dataclass(frozen=True)
class Profile:
    score: Bins
    # In the order of the encoder's features.
    features: list[Bins]

    @classmethod
    def fit(
        cls, scores: NDArray, types: Mapping[str, FeatureType], columns: Mapping[str, NDArray]
    ) -> Self:
        features = [Bins.fit(kind, columns[name]) for name, kind in types.items()]
        return cls(Bins.fit("number", scores), features)


def _commonest(column: Column) -> list[Any]:
    return [level for level, _ in Counter(column).most_common(MAX_LEVELS)]


def _edges(column: Column) -> list[float]:
    values = np.asarray(column, float)
    present = values[~np.isnan(values)]
    if not len(present):
        return []
    edges = np.unique(np.quantile(present, DECILES, method="lower"))
    # A value that a tenth of the rows have gets a bin of its own, or it would hide rarer ones.
    crowded = [edge for edge in edges if np.mean(present == edge) >= DECILES[0]]
    return np.union1d(edges, np.nextafter(crowded, -np.inf)).tolist()


def _shares(kind: FeatureType, edges_or_levels: list[Any], column: Column) -> NDArray:
    if kind == "number":
        values = np.asarray(column, float)
        bins = np.where(
            np.isnan(values), len(edges_or_levels) + 1, np.searchsorted(edges_or_levels, values)
        )
        return np.bincount(bins, minlength=len(edges_or_levels) + 2) / len(bins)
    places = {level: place for place, level in enumerate(edges_or_levels)}
    bins = np.array([places.get(value, len(edges_or_levels)) for value in column])
    return np.bincount(bins, minlength=len(edges_or_levels) + 1) / len(bins)
