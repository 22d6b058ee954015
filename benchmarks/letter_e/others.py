"""The same tunings on problems that look nothing like a letter."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.letter_e.truth import LIMIT, Population
from benchmarks.letter_e.tunings import FIRST_SEED, TUNINGS, mean_and_error, scores_at
from benchmarks.loans import read_loans
from cssvm.scoring import Encoder
from service.core.training_data import TrainingData

SAMPLES = 20
TRAINING_ROWS = 600
JUDGING_ROWS = 10_000
# Gives rows and which are positive, in random order. The first are trained on and the rest judge.
Draw = Callable[[np.random.Generator], tuple[NDArray, NDArray]]


def gaussians(rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Five columns. The positives are shifted in one, and wider in that one and another."""
    positive = np.arange(TRAINING_ROWS + JUDGING_ROWS) % 2 == 1
    X = rng.normal(size=(len(positive), 5))
    X[positive] = X[positive] * [1.7, 1.7, 1, 1, 1] + [1, 0, 0, 0, 0]
    return X, positive


def loans(data: TrainingData, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    rows = rng.permutation(len(data.good))[: TRAINING_ROWS + JUDGING_ROWS]
    train = data.take(rows[:TRAINING_ROWS])
    encoder = Encoder.fit(train.types, train.columns)
    return encoder.encode(data.take(rows).columns), data.good[rows]


def measure(draw: Draw, seed: int) -> list[tuple[float, float]]:
    """Each tuning's total error at the limit, and false positive rate at its own threshold."""
    X, positive = draw(np.random.default_rng(seed))
    rest = positive[TRAINING_ROWS:]
    truth = Population(X[TRAINING_ROWS:], ~rest / (~rest).sum(), rest / rest.sum())
    found = scores_at(truth.points, X[:TRAINING_ROWS], positive[:TRAINING_ROWS], seed)
    return [(truth.error_at_limit(scores), truth.at_zero(scores)[0]) for scores in found]


def run(files: list[Path]) -> None:
    problems: dict[str, Draw] = {"gaussians": gaussians}
    problems |= {file.stem: partial(loans, read_loans(file)[1]) for file in files}
    print(f"{SAMPLES} samples of {TRAINING_ROWS} rows, each judged on other rows")
    print(f"{'':32}{f'total error at {LIMIT}':20}false positives at its own threshold")
    for name, draw in problems.items():
        found = [measure(draw, seed) for seed in range(FIRST_SEED, FIRST_SEED + SAMPLES)]
        for how, (errors, false) in zip(TUNINGS, np.transpose(found, (1, 2, 0)), strict=True):
            print(
                f"{name:20}{how:12}{mean_and_error(errors):20}{mean_and_error(false)}", flush=True
            )
