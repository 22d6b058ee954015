"""The paper's open question: is resampling worse than giving the SVM the costs directly?

Every way gets the same 2-norm RBF SVM, folds and grid, and decides by the sign of the score.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import StratifiedKFold

from benchmarks.loans import fold_masks, read_loans
from benchmarks.paper.bootstrap import difference, savings_draws
from benchmarks.paper.ways import WAYS, Way
from cssvm import LowRankSVC, mean_cost, savings_score
from cssvm.scoring import Encoder
from service.core.training_data import TrainingData

C_VALUES = (0.1, 1, 10)
# In units of 1 / total variance.
GAMMAS = (0.125, 0.5, 2)
LANDMARKS = 300
MAX_TUNING_ROWS = 4000


def fitted(way: Way, C: float, features: NDArray, good: NDArray, known: NDArray) -> Any:
    # Costs of mean 1 weigh as much in all as a resample does, so C means the same in every way.
    svm = LowRankSVC(C=C, kernel="linear", norm=2, n_jobs=1)
    return way.learner(svm).fit(features, good, sample_weight=known / known.mean())


def tuning_splits(good: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    rng = np.random.default_rng(0)
    for fit, held in StratifiedKFold(3, shuffle=True, random_state=0).split(good, good):
        yield rng.permutation(fit)[:MAX_TUNING_ROWS], held


def validation_cost(way: Way, C: float, features: NDArray, train: TrainingData) -> float:
    good = train.good
    known = way.known_costs(train.good, train.own_costs)
    answers = np.zeros(len(good), bool)
    for fit, held in tuning_splits(good):
        answers[held] = fitted(way, C, features[fit], good[fit], known[fit]).predict(features[held])
    return mean_cost(good, answers, known)


def decide(train: TrainingData, test: TrainingData) -> NDArray:
    """Each way's approvals of `test`, in a column, after tuning and fitting on `train` alone."""
    encoder = Encoder.fit(train.types, train.columns)
    X = encoder.encode(train.columns)
    new = encoder.encode(test.columns)
    # The ways share their landmarks. If each resample drew its own, an average of five would
    # gain from having five times as many.
    maps = {}
    costs = {}
    for gamma in GAMMAS:
        width = gamma / X.var(axis=0).sum()
        maps[gamma] = Nystroem(gamma=width, n_components=min(LANDMARKS, len(X)), random_state=0)
        features = maps[gamma].fit_transform(X)
        for C in C_VALUES:
            costs[gamma, C] = [validation_cost(way, C, features, train) for way in WAYS.values()]

    approvals = []
    for way, best in zip(WAYS.values(), np.argmin(list(costs.values()), axis=0), strict=True):
        gamma, C = list(costs)[best]
        known = way.known_costs(train.good, train.own_costs)
        model = fitted(way, C, maps[gamma].transform(X), train.good, known)
        approvals.append(model.predict(maps[gamma].transform(new)))
    return np.column_stack(approvals)


def report(name: str, savings: NDArray, draws: NDArray) -> None:
    print(name)
    for column, way in enumerate(WAYS):
        against_direct = f"  {difference(savings, draws, column)}" if column else ""
        print(f"  {way:16}{savings[column]:7.3f}{against_direct}", flush=True)


def run(files: Sequence[Path], n_jobs: int = -1) -> None:
    print("Pooled savings, and the difference from direct costs with its 95% interval")
    histories = []
    held_out = []
    for file in files:
        frame, data = read_loans(file)
        histories.append(data)
        held_out.append(fold_masks(frame))
    decided = Parallel(n_jobs, return_as="generator")(
        delayed(decide)(data.take(~test), data.take(test))
        for data, tests in zip(histories, held_out, strict=True)
        for test in tests
    )

    rng = np.random.default_rng(0)
    savings = []
    draws = []
    for file, data, tests in zip(files, histories, held_out, strict=True):
        approved = np.zeros((len(data), len(WAYS)), bool)
        for test in tests:
            approved[test] = next(decided)
        good = data.good
        costs = data.own_costs
        savings.append(np.array([savings_score(good, column, costs) for column in approved.T]))
        draws.append(savings_draws(good, approved, costs, rng))
        report(f"{file.stem}, {len(data):,} rows", savings[-1], draws[-1])
    if len(files) > 1:
        report(f"mean of the {len(files)} sets", np.mean(savings, axis=0), np.mean(draws, axis=0))
