"""What a version's training rows were like, so that it can tell an application that is not."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import UNKNOWN_LEVEL, Category, Columns, Encoder, Number
from service.core.size_limits import MAX_FEATURES
from service.core.training_data import TrainingData

# A number is out of range if it lies beyond the training range by over so many times its width.
WIDTHS = 10


@dataclass(frozen=True)
class TrainingRange:
    # The most of the model's inputs that one row lacked.
    most_missing: int
    has_zero_loss: bool

    @classmethod
    def of(cls, data: TrainingData, inputs: Sequence[str]) -> Self:
        most_missing = _count_missing(data.columns, inputs).max() if inputs else 0
        return cls(int(most_missing), _has_zero_loss(data))


# For a model whose training rows are not known. No application is unlike them.
UNKNOWN_RANGE = TrainingRange(most_missing=MAX_FEATURES, has_zero_loss=True)


class FeatureRanges:
    """Checks all features at once. Each method takes the result of `Encoder.as_numbers`."""

    def __init__(self, encoder: Encoder, model_inputs: Collection[str]) -> None:
        self._features = encoder.features
        self._is_input = np.array([feature.name in model_inputs for feature in self._features], int)
        self._lowest, self._highest = _as_columns(map(_usual_range, self._features))
        self._far_below, self._far_above = _as_columns(map(_plausible_range, self._features))

    def unusual_features(self, numbers: NDArray) -> list[Number | Category]:
        """Those that may have a missing value, or one unlike any in training."""
        is_usual = (self._lowest <= numbers) & (numbers <= self._highest)
        places, _ = (~is_usual).nonzero()
        return [self._features[place] for place in dict.fromkeys(places.tolist())]

    def far_numbers(self, numbers: NDArray) -> Iterator[tuple[int, str, float]]:
        """The row, the feature and the value of each number that is out of range."""
        places, rows = ((numbers < self._far_below) | (numbers > self._far_above)).nonzero()
        for place, row in zip(places.tolist(), rows.tolist(), strict=True):
            feature = cast(Number, self._features[place])
            value = numbers.item(place, row)
            if value not in feature.codes:
                yield row, feature.name, value

    def missing_inputs(self, numbers: NDArray) -> NDArray:
        """For each row, how many of the model's inputs it lacks."""
        return self._is_input.dot(np.isnan(numbers))


def _usual_range(feature: Number | Category) -> tuple[float, float]:
    if isinstance(feature, Category):
        return UNKNOWN_LEVEL + 1, np.inf
    low = feature.knots[0]
    high = feature.knots[-1]
    # A code among the ordinary values leaves no range that is surely usual.
    has_code_inside = any(low <= code <= high for code in feature.unseen_special)
    return (np.inf, -np.inf) if has_code_inside else (low, high)


def _plausible_range(feature: Number | Category) -> tuple[float, float]:
    if isinstance(feature, Category):
        return -np.inf, np.inf
    margin = WIDTHS * (feature.knots[-1] - feature.knots[0])
    return feature.knots[0] - margin, feature.knots[-1] + margin


def _as_columns(ranges: Iterable[tuple[float, float]]) -> NDArray:
    """The low ends as a column, and the high ends as another."""
    return np.array(list(ranges), float).T[:, :, None].copy()


def was_ever_missing(feature: Number | Category) -> bool:
    return feature.flags_missing if isinstance(feature, Number) else None in feature.places


def _count_missing(columns: Columns, names: Sequence[str]) -> NDArray:
    """For each row, how many of these features it lacks."""
    counts = np.zeros(len(columns[names[0]]), int)
    for name in names:
        column = columns[name]
        if isinstance(column, np.ndarray) and column.dtype != object:
            counts += np.isnan(column)
        elif None in column:
            counts += [value is None for value in column]
    return counts


def _has_zero_loss(data: TrainingData) -> bool:
    """Whether a row had no loss on default, before or after the policy's adjustment."""
    losses = data.stakes()[:, 1]
    _, approve_bad, _, decline_bad = data.adjusted_costs().T
    return bool((losses == 0).any() or (approve_bad == decline_bad).any())
