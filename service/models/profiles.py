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
    """Numbers fall up to each of `marks`, above them all, or are missing.

    Categories equal one of `marks`, or none.
    """

    type: FeatureType
    marks: list[Any]
    shares: list[float]

    @classmethod
    def fit(cls, kind: FeatureType, column: Column) -> Self:
        marks = _edges(column) if kind == "number" else _commonest(column)
        return cls(kind, marks, _shares(kind, marks, column).tolist())

    def psi(self, column: Column) -> float:
        """The population stability index of these values against the training rows."""
        shares = np.array([self.shares, _shares(self.type, self.marks, column)])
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
    # A value that fills a tenth by itself gets a bin of its own, or rarer ones would hide in it.
    crowded = [edge for edge in edges if np.mean(present == edge) >= DECILES[0]]
    return np.union1d(edges, np.nextafter(crowded, -np.inf)).tolist()


def _shares(kind: FeatureType, marks: list[Any], column: Column) -> NDArray:
    if kind == "number":
        values = np.asarray(column, float)
        bins = np.where(np.isnan(values), len(marks) + 1, np.searchsorted(marks, values))
        return np.bincount(bins, minlength=len(marks) + 2) / len(bins)
    places = {level: place for place, level in enumerate(marks)}
    bins = np.array([places.get(value, len(marks)) for value in column])
    return np.bincount(bins, minlength=len(marks) + 1) / len(bins)
