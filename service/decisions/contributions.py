"""What each feature adds to a decision, and takes from it. Reasons are chosen by these."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Scorecard, Value
from service.models.artefacts import Artefact


class Contributions(NamedTuple):
    """Both arrays have a row for each application, and a column for each of the `features`."""

    features: list[str]
    # A scorecard's points, or else the effect on the log odds or on the score. High is good.
    amounts: NDArray
    # How far each falls short of the version's reference.
    harms: NDArray
    # For a number, by its row and column: 1 if it is too high, -1 if too low, and else 0.
    direction: Callable[[int, int], int]


def contributions(
    artefact: Artefact, features: list[dict[str, Value]], X: NDArray, scores: NDArray
) -> Contributions:
    """`X` is `features`, encoded."""
    if isinstance(card := artefact.scorer.svm, Scorecard):
        return _of_scorecard(card, features, list(artefact.scorer.encoder.types))
    encoder, attribution = artefact.scorer.encoder, artefact.attribution
    starts, by_column = encoder.starts[:-1], attribution.effects(X, scores)
    effects = np.add.reduceat(by_column, starts, axis=1)
    # There is none if most of the harm comes from the missing-value flag, as when having any
    # months since arrears is worse than having none.
    directions = np.sign(X - attribution.reference)[:, starts] * (
        by_column[:, starts] < effects / 2
    )
    return Contributions(list(encoder.types), effects, -effects, lambda *at: int(directions[at]))


def _of_scorecard(
    card: Scorecard, features: list[dict[str, Value]], names: list[str]
) -> Contributions:
    points = card.contributions({name: [each[name] for each in features] for name in names})
    harms = np.array([card.reference[name] for name in card.features]) - points

    def direction(row: int, column: int) -> int:
        """There is one only if moving the number one way, and not the other, would help much."""
        if_lower, if_higher = card.gains(card.features[column], features[row])
        enough = harms[row, column] / 4
        return int(if_lower > enough) - int(if_higher > enough)

    return Contributions(card.features, points, harms, direction)
