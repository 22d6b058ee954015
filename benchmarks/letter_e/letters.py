"""Two equally likely classes: a letter E, and its mirror image in x = 1.

The paper draws its densities but gives no numbers, so these are our own.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from benchmarks.letter_e.truth import Population

DEVIATION = 0.3
SPINE = [(0, v) for v in np.linspace(-2, 2, 9)]
BARS = [(u, v) for u in (0.5, 1, 1.5, 2) for v in (-2, 0, 2)]
LETTER = np.array(SPINE + BARS)
# The centres of each class's round Gaussians, negative first.
CENTRES = (LETTER, LETTER * [-1, 1] + [2, 0])
# Five deviations beyond the outermost centres, in steps of 0.04.
ACROSS = np.linspace(-1.5, 3.5, 126)
UP = np.linspace(-3.5, 3.5, 176)


def sample(rows_a_class: int, seed: int) -> tuple[NDArray, NDArray]:
    rng = np.random.default_rng(seed)
    centres = np.vstack([rng.choice(own_centres, rows_a_class) for own_centres in CENTRES])
    return rng.normal(centres, DEVIATION), np.repeat([0, 1], rows_a_class)


def population() -> Population:
    points = np.stack(np.meshgrid(ACROSS, UP), axis=-1).reshape(-1, 2)
    negative, positive = (
        np.exp(-cdist(points, own_centres, "sqeuclidean") / (2 * DEVIATION**2)).sum(axis=1)
        for own_centres in CENTRES
    )
    return Population(points, negative / negative.sum(), positive / positive.sum())


def best_scores(truth: Population) -> NDArray:
    """The logarithm of the likelihood ratio, which no score beats at any limit."""
    return np.log(truth.positive / truth.negative)
