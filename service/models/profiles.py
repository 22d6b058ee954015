"""How a version's training rows were spread, for comparing later applicants with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import MIN_ROWS_TO_NAME, round_number
from service.core.training_data import TrainingData
from service.core.values import FeatureType, Value

DECILES = np.arange(1, 10) / 10
MAX_LEVELS = 20
# An empty bin counts as this share, or its logarithm would be infinite.
MIN_SHARE = 1e-4
# For the same reason, a smaller gain or loss counts as this share of the median one.
FLOOR_SHARE = 0.01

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
    def fit(
        cls,
        kind: FeatureType,
        column: Column,
        counts: NDArray | None = None,
        anonymous: bool = False,
        codes: Sequence[float] = (),
    ) -> Self:
        """`anonymous` bins have round edges, and name no level that few rows have."""
        if kind == "number":
            edges_or_levels = _edges(column, anonymous, codes)
        else:
            edges_or_levels = _commonest(column, anonymous)
        shares = _shares(kind, edges_or_levels, column, counts)
        return cls(kind, edges_or_levels, shares.tolist())

    def psi(self, column: Column) -> float:
        """The population stability index of these values against the training rows."""
        then, now = np.vstack([self.shares, self.shares_of(column)]).clip(MIN_SHARE)
        return float((now - then) @ np.log(now / then))

    def quantile(self, share: float) -> float:
        """For a number, the edge below which most nearly this share of the rows lie."""
        below = np.cumsum(self.shares[: len(self.edges_or_levels)])
        return self.edges_or_levels[np.abs(below - share).argmin()]

    def shares_of(self, column: Column) -> NDArray:
        return _shares(self.type, self.edges_or_levels, column)


@dataclass(frozen=True)
class Profile:
    score: Bins
    # In the order of the encoder's features.
    features: list[Bins]


@dataclass(frozen=True)
class StakeProfile:
    """The size of the gains and losses in training. Logarithms tame their heavy tails."""

    # The least that a gain and a loss count as.
    floors: list[float]
    # Of ln(gain), ln(loss) and ln(gain / loss).
    means: list[float]
    variances: list[float]
    # The effective sample size (Kish).
    rows: float

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        """From the rows that state both a gain and a loss."""
        stakes = data.stakes()[data.quoted]
        counts = data.counts[data.quoted]
        floors = [_floor(amounts) for amounts in stakes.T]
        logs = log_stakes(stakes, floors)
        means = np.average(logs, axis=0, weights=counts)
        variances = np.average((logs - means) ** 2, axis=0, weights=counts)
        rows = counts.sum() ** 2 / (counts @ counts)
        return cls(floors, means.tolist(), variances.tolist(), float(rows))


def log_stakes(stakes: NDArray, floors: Sequence[float]) -> NDArray:
    """For each row of a gain and a loss: ln(gain), ln(loss) and ln(gain / loss)."""
    gain, loss = np.log(np.maximum(stakes, floors)).T
    return np.column_stack([gain, loss, gain - loss])


def _floor(amounts: NDArray) -> float:
    """It is rounded, since the median is one applicant's own amount."""
    above_zero = amounts[amounts > 0]
    typical = np.median(above_zero) if len(above_zero) else 1.0
    return float(f"{FLOOR_SHARE * typical:.1g}")


def feature_bins(
    types: Mapping[str, FeatureType], data: TrainingData, anonymous: bool
) -> list[Bins]:
    return [
        Bins.fit(kind, data.columns[name], data.counts, anonymous, data.special.get(name, ()))
        for name, kind in types.items()
    ]


def _commonest(column: Column, anonymous: bool) -> list[Any]:
    fewest = MIN_ROWS_TO_NAME if anonymous else 1
    return [level for level, rows in Counter(column).most_common(MAX_LEVELS) if rows >= fewest]


def _edges(column: Column, anonymous: bool, codes: Sequence[float]) -> list[float]:
    values = np.asarray(column, float)
    present = values[~np.isnan(values) & ~np.isin(values, codes)]
    edges = np.unique(np.quantile(present, DECILES, method="lower")) if len(present) else present
    if anonymous:
        edges = np.array([round_number(edge, np.ptp(edges)) for edge in edges])
    # A value that a tenth of the rows have gets a bin of its own, or it would hide rarer ones.
    crowded = [*codes, *(edge for edge in edges if np.mean(present == edge) >= DECILES[0])]
    return np.union1d([*edges, *codes], np.nextafter(crowded, -np.inf)).tolist()


def _shares(
    kind: FeatureType, edges_or_levels: list[Any], column: Column, counts: NDArray | None = None
) -> NDArray:
    if kind == "number":
        values = np.asarray(column, float)
        bins = np.where(
            np.isnan(values), len(edges_or_levels) + 1, np.searchsorted(edges_or_levels, values)
        )
        sizes = np.bincount(bins, counts, len(edges_or_levels) + 2)
        return sizes / sizes.sum()
    places = {level: place for place, level in enumerate(edges_or_levels)}
    bins = np.array([places.get(value, len(edges_or_levels)) for value in column])
    sizes = np.bincount(bins, counts, len(edges_or_levels) + 1)
    return sizes / sizes.sum()
