"""What a version's training rows were like, so that it can tell an application that is not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Category, Columns, Encoder, Number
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
        most_missing = count_missing(data.columns, inputs).max() if inputs else 0
        return cls(int(most_missing), _has_zero_loss(data))


# For a model whose training rows are not known. No application is unlike them.
UNKNOWN_RANGE = TrainingRange(most_missing=MAX_FEATURES, has_zero_loss=True)


class PlausibleNumbers(NamedTuple):
    """The bounds have a row for each of the `numbers`."""

    numbers: list[Number]
    lowest: NDArray
    highest: NDArray

    @classmethod
    def of(cls, encoder: Encoder) -> "PlausibleNumbers":
        numbers = [feature for feature in encoder.features if isinstance(feature, Number)]
        low = np.array([[number.knots[0]] for number in numbers])
        high = np.array([[number.knots[-1]] for number in numbers])
        margin = WIDTHS * (high - low)
        return cls(numbers, low - margin, high + margin)


def was_ever_missing(feature: Number | Category) -> bool:
    return feature.flags_missing if isinstance(feature, Number) else None in feature.places


def count_missing(columns: Columns, names: Sequence[str]) -> NDArray:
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
