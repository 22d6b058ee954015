"""What a version's training rows were like, so that it can tell an application that is not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Category, Columns, Encoder, Number, Scorer, typical_reference
from service.core.training_data import TrainingData

# A number is out of range if it lies beyond the training range by over so many times its width.
WIDTHS = 10
# A cost model counts a loss of 0 as a hundredth of the median. This allows for rounding, and for
# the typical applicant's loss not being the median.
FLOORED_SHARE = 0.03


@dataclass(frozen=True)
class TrainingRange:
    # The most of the model's inputs that one row lacked.
    most_missing: int
    has_zero_loss: bool

    @classmethod
    def of(cls, data: TrainingData, inputs: Sequence[str]) -> Self:
        most_missing = count_missing(data.columns, inputs).max() if inputs else 0
        return cls(int(most_missing), _has_zero_loss(data))

    @classmethod
    def told_by(cls, scorer: Scorer, inputs: Sequence[str]) -> Self:
        """For an artefact of an earlier release. What it cannot rule out counts as seen."""
        features = (each for each in scorer.encoder.features if each.name in inputs)
        ever_missing = sum(map(was_ever_missing, features))
        typical_loss = scorer.cost_model.stakes(typical_reference(scorer.encoder)[None])[0, 1]
        return cls(ever_missing, bool(scorer.cost_model.lowest[1] <= FLOORED_SHARE * typical_loss))


class PlausibleNumbers(NamedTuple):
    """The bounds have a row for each of the `numbers`."""

    numbers: list[Number]
    lowest: NDArray
    highest: NDArray

    @classmethod
    def of(cls, encoder: Encoder) -> "PlausibleNumbers":
        numbers = [each for each in encoder.features if isinstance(each, Number)]
        low = np.array([[each.knots[0]] for each in numbers])
        high = np.array([[each.knots[-1]] for each in numbers])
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
    """Before or after the policy's adjustment."""
    adjusted = data.adjusted_costs()
    return bool((data.stakes()[:, 1] == 0).any() or (adjusted[:, 1] == adjusted[:, 3]).any())
