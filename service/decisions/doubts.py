"""Finding the applications that are too unlike the training rows to be approved unseen."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Columns
from service.models.artefacts import Artefact
from service.models.training_range import count_missing


class Doubt(NamedTuple):
    cause: Literal["missing", "far_number", "no_loss"]
    # Of a number that is far outside its training range.
    feature: str = ""
    value: float = 0.0


def find_doubts(
    version: Artefact, columns: Columns, stated_costs: NDArray, adjusted_costs: NDArray
) -> dict[int, Doubt]:
    """By row. Of several doubts, the one that tells a reviewer most is kept."""
    if not version.overlay.refers_out_of_range:
        return {}
    doubts = dict.fromkeys(_without_loss(version, stated_costs, adjusted_costs), Doubt("no_loss"))
    doubts |= _far_numbers(version, columns)
    return doubts | dict.fromkeys(_mostly_missing(version, columns), Doubt("missing"))


def _without_loss(version: Artefact, stated: NDArray, adjusted: NDArray) -> list[int]:
    if version.training_range.has_zero_loss:
        return []
    is_zero = (stated[:, 1] == stated[:, 3]) | (adjusted[:, 1] == adjusted[:, 3])
    return is_zero.nonzero()[0].tolist()


def _far_numbers(version: Artefact, columns: Columns) -> dict[int, Doubt]:
    numbers, lowest, highest = version.plausible_numbers
    if not numbers:
        return {}
    values = np.array([columns[each.name] for each in numbers], float)
    places, rows = ((values < lowest) | (values > highest)).nonzero()
    return {
        row: Doubt("far_number", numbers[place].name, values[place, row].item())
        for place, row in zip(places.tolist(), rows.tolist(), strict=True)
        if values[place, row] not in numbers[place].codes
    }


def _mostly_missing(version: Artefact, columns: Columns) -> list[int]:
    names = version.model_inputs
    if not names:
        return []
    usual = max(len(names) // 2, version.training_range.most_missing)
    missing = count_missing(columns, names)
    return (missing > min(usual, len(names) - 1)).nonzero()[0].tolist()
