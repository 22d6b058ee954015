"""How near each tuning comes to the best test there is, choosing from a sample alone."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.letter_e import letters, plots
from benchmarks.letter_e.truth import LIMIT
from cssvm import NeymanPearsonSVC

TUNINGS = ("intercept", "joint", "asymmetric")
ROWS_A_CLASS = 300
# The estimator was designed on seeds below this, so they would flatter it.
FIRST_SEED = 2000
DRAWS = 10_000


def scores_at(points: NDArray, X: NDArray, y: NDArray, seed: int, **options: Any) -> list[NDArray]:
    """Each tuning's decision values, once fitted to X and y."""
    models = (NeymanPearsonSVC(LIMIT, how, None, seed, n_jobs=1, **options) for how in TUNINGS)
    return [model.fit(X, y).decision_function(points) for model in models]


def share_closed(errors: NDArray, baseline: NDArray, optimum: float) -> tuple[float, float, float]:
    """Of the mean gap from `baseline` to `optimum`, with a 95% paired bootstrap interval."""
    gains = baseline - errors
    gaps = baseline - optimum
    drawn = np.random.default_rng(0).integers(len(errors), size=(DRAWS, len(errors)))
    low, high = np.percentile(gains[drawn].sum(axis=1) / gaps[drawn].sum(axis=1), [2.5, 97.5])
    return gains.sum() / gaps.sum(), low, high


def mean_and_error(values: NDArray) -> str:
    return f"{values.mean():.4f} ± {values.std(ddof=1) / np.sqrt(len(values)):.4f}"


def run(out: Path, samples: int, **options: Any) -> None:
    truth = letters.population()
    optimum = truth.error_at_limit(letters.best_scores(truth))
    seeds = range(FIRST_SEED, FIRST_SEED + samples)
    found = [
        scores_at(truth.points, *letters.sample(ROWS_A_CLASS, seed), seed, **options)
        for seed in seeds
    ]
    scores = dict(zip(TUNINGS, np.swapaxes(found, 0, 1), strict=True))
    errors = {how: np.array([truth.error_at_limit(row) for row in scores[how]]) for how in TUNINGS}

    print(f"Letter E (synthetic): {samples} samples of {ROWS_A_CLASS} rows a class")
    print(f"{'':12}{f'at a false positive rate of {LIMIT}':39}at its own threshold")
    print(f"{'':12}{'total error':18}{'gap closed':21}{'false positives':18}total error")
    for how in TUNINGS:
        closed = "{:.0%} ({:.0%} to {:.0%})".format(
            *share_closed(errors[how], errors["intercept"], optimum)
        )
        false, total = np.transpose([truth.at_zero(row) for row in scores[how]])
        print(
            f"{how:12}{mean_and_error(errors[how]):18}{closed:21}"
            f"{mean_and_error(false):18}{mean_and_error(total)}"
        )
    print(f"{'optimum':12}{optimum:.4f}")

    out.mkdir(parents=True, exist_ok=True)
    plots.boundaries(out / "letter-e-boundaries.png", truth, scores)
    plots.curves(out / "letter-e-roc.png", truth, scores)
