"""Finding the features that stand in for a protected one."""

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.core.training_data import TrainingData
from service.core.values import FeatureType
from service.models.evidence import Proxy
from service.training.evaluation.groups import protected_groups
from service.training.evaluation.leaks import level_numbers
from service.training.evaluation.value_groups import MISSING

MAX_ROWS = 50_000
MAX_LISTED = 10
BINS = 20
# A feature is listed if it is so strong, and so unlikely to seem it by chance.
MIN_STRENGTH = 0.05
MAX_CHANCE = 0.01


def find_proxies(data: TrainingData, protected: str, seed: int) -> list[Proxy]:
    """Strongest first, among all the data set's other features."""
    sample = data.sample(MAX_ROWS, seed)
    of_values = protected_groups(sample, protected)
    groups = [group.rows for group in of_values if group.label != MISSING and not group.is_code]
    if len(groups) < 2:
        return []
    found: list[Proxy] = []
    for name, (kind, column) in sample.every_feature().items():
        bins = _bins(column, kind)
        counts = [np.bincount(bins[rows], minlength=bins.max() + 1) for rows in groups]
        strength, chance = cramers_v(np.array(counts))
        if name != protected and strength >= MIN_STRENGTH and chance < MAX_CHANCE:
            found.append({"feature": name, "strength": strength, "in_model": name in data.types})
    return sorted(found, key=lambda proxy: (-proxy["strength"], proxy["feature"]))[:MAX_LISTED]


def cramers_v(counts: NDArray) -> tuple[float, float]:
    """Of a table of counts, with the chi-square test's p-value.

    Bergsma's correction keeps a feature from seeming strong just because it has many levels.
    """
    counts = counts[:, counts.any(axis=0)]
    rows, columns = counts.shape
    total = counts.sum()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / total
    statistic = ((counts - expected) ** 2 / expected).sum()
    freedom = (rows - 1) * (columns - 1)
    largest_possible = min(size - 1 - (size - 1) ** 2 / (total - 1) for size in (rows, columns))
    if largest_possible <= 0:
        return 0.0, 1.0
    beyond_chance = max(statistic / total - freedom / (total - 1), 0)
    chance = scipy.special.chdtrc(freedom, statistic)
    return min(float(np.sqrt(beyond_chance / largest_possible)), 1.0), float(chance)


def _bins(column: NDArray, kind: FeatureType) -> NDArray:
    """Missing values have a bin, and rare levels share one."""
    if kind == "number":
        values = column.astype(float)
        edges = np.unique(values[~np.isnan(values)])
        if len(edges) > BINS:
            edges = np.unique(np.nanquantile(values, np.arange(1, BINS + 1) / BINS, method="lower"))
        return np.searchsorted(edges, values)
    levels = level_numbers(column) + 1
    return np.where(np.bincount(levels)[levels] >= MIN_ROWS_TO_NAME, levels, 0)
