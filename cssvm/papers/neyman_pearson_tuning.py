"""Choosing SVMs for a limit on the false positive rate, by cross-validation.

The rate of false negatives at one threshold rests on the few rows near it, and is too noisy to tell
good candidates apart. So the counts are smoothed, a lead within the noise counts for less than
simplicity, and the best few candidates are averaged.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from cssvm.parallel import Threads, parallel_runner
from cssvm.solver.block import LANES, solve_block
from cssvm.solver.kernels import ComputedMatrix, Kernel
from cssvm.solver.packing import padded
from cssvm.solver.problem import DualProblem, dual_problem

TUNINGS = ("intercept", "joint", "asymmetric")
FOLDS = 5
SEARCH_ROWS = 1500
C_GRID = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# These are divided by the rows' spread.
# The narrow kernels are tried only if the narrowest of the others wins.
GAMMA_GRID = (1 / 32, 1 / 8, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
NARROW_GAMMAS = (32.0, 64.0, 128.0)
RATIO_STEPS = (1 / 3, 2 / 3, 1.0, 1.5, 3.0)
# A candidate has only to be ranked, so a rough solution will do.
SEARCH_GAP = 0.01
STEPS_PER_ROW = 10
# The widths of the smoothing: of the limit, in normal quantiles, and of the decision value's sign.
LIMIT_BLUR = 0.25
SIGN_BLUR = 0.3
# The share of its lead on the training rows that a candidate is charged as overfitting.
# The first is for the errors at zero, and the second for the misses at the limit.
OPTIMISM = 0.1
OPTIMISM_AT_LIMIT = 0.2
# In standard errors of the misses: for ln(C), and for the squared ln(ratio / the likeliest ratio).
PENALTY_ON_C = 0.2
PENALTY_ON_RATIO = 1.8
# A candidate that is behind by this much, or a standard error, gets 1 / e of the winner's weight.
TEMPERATURE = 0.015
# The errors at zero are less noisy, and need less averaging.
MAX_SVMS_FOR_INTERCEPT = 10
TIE_BREAK = 1e-3


class NeymanPearsonCandidate(NamedTuple):
    C: float
    gamma: float
    # What a false positive costs, over what a false negative does.
    cost_ratio: float

    def costs(self, positive: NDArray) -> NDArray:
        return np.where(positive, self.cost_ratio**-0.5, self.cost_ratio**0.5)


class SearchSample(NamedTuple):
    X: NDArray
    positive: NDArray
    weights: NDArray
    # One mask of held-out rows for each fold.
    held: NDArray


@dataclass(frozen=True)
class NeymanPearsonSearch:
    """The fields are those of `NeymanPearsonSVC`."""

    limit: float
    tuning: str
    kernel: str
    norm: int
    C: float | None
    gamma: float | None
    n_jobs: int | None

    def best(
        self, X: NDArray, positive: NDArray, count: int, rng: np.random.Generator
    ) -> dict[NeymanPearsonCandidate, float]:
        """Up to `count` candidates, best first, with shares that sum to 1."""
        sample = _sample(X, positive, rng)
        losses = self._cross_validate(sample, len(X), self._ratios(positive))
        noise = 0.0
        if self.tuning == "intercept":
            count = min(count, MAX_SVMS_FOR_INTERCEPT)
        else:
            missed = np.clip(min(losses.values()), 0, 1)
            noise = np.sqrt(missed * (1 - missed) / sample.positive.sum())
        penalised = {
            candidate: loss + noise * self._penalty(candidate, positive)
            for candidate, loss in losses.items()
        }
        ranked = sorted(penalised, key=penalised.__getitem__)[:count]
        behind = np.array([penalised[candidate] - penalised[ranked[0]] for candidate in ranked])
        shares = np.exp(-behind / max(TEMPERATURE, noise))
        return dict(zip(ranked, (shares / shares.sum()).tolist(), strict=True))

    def _cross_validate(
        self, sample: SearchSample, all_rows: int, ratios: list[float]
    ) -> dict[NeymanPearsonCandidate, float]:
        """The loss of each candidate that was tried."""
        spread = _spread(sample.X)
        # The best C falls as rows are added; `_sample` weights its rows to match.
        unit = np.sqrt(len(sample.X) / all_rows) / (spread if self.kernel == "linear" else 1)
        C_values = [self.C] if self.C else [float(unit * C) for C in C_GRID]

        def grid_at(gamma: float) -> list[NeymanPearsonCandidate]:
            return [
                NeymanPearsonCandidate(C, gamma, ratio) for ratio, C in product(ratios, C_values)
            ]

        losses: dict[NeymanPearsonCandidate, float] = {}
        with parallel_runner(sample, None, self.n_jobs) as run:
            for gammas in self._gammas(spread):
                grids = [grid_at(gamma) for gamma in gammas]
                results = run(self._losses, [(grid,) for grid in grids])
                for grid, grid_losses in zip(grids, results, strict=True):
                    losses.update(zip(grid, grid_losses, strict=True))
                best = min(losses, key=losses.__getitem__)
                if best.gamma < gammas[-1]:
                    break
        return losses

    def _penalty(self, candidate: NeymanPearsonCandidate, positive: NDArray) -> float:
        log_ratio = np.log(candidate.cost_ratio / self._likeliest_ratio(positive))
        return PENALTY_ON_C * np.log(candidate.C) + PENALTY_ON_RATIO * log_ratio**2

    def _likeliest_ratio(self, positive: NDArray) -> float:
        """The prior odds, times a likelihood ratio that rises as the limit falls."""
        return positive.sum() / (~positive).sum() * np.sqrt((1 - self.limit) / self.limit)

    def _gammas(self, spread: float) -> list[list[float]]:
        """The usual grid, and then the narrow one."""
        if self.gamma or self.kernel == "linear":
            return [[self.gamma or 1.0]]
        return [[gamma / spread for gamma in grid] for grid in (GAMMA_GRID, NARROW_GAMMAS)]

    def _ratios(self, positive: NDArray) -> list[float]:
        if self.tuning != "asymmetric":
            return [1.0]
        ratios = [float(self._likeliest_ratio(positive) * step) for step in RATIO_STEPS]
        return [1.0, *(ratio for ratio in ratios if not np.isclose(ratio, 1))]

    def _losses(self, sample: SearchSample, grid: list[NeymanPearsonCandidate]) -> NDArray:
        """The losses of candidates that share a gamma, and so a kernel matrix."""
        with Threads(1) as threads:
            matrix = ComputedMatrix(Kernel(self.kernel, grid[0].gamma), sample.X, threads)
            K = matrix.block(np.arange(len(sample.X)))
        signs = np.where(sample.positive, 1.0, -1.0)
        by_candidate = []
        for candidate in grid:
            costs = sample.weights * candidate.costs(sample.positive)
            problem = dual_problem(signs, costs, candidate.C, self.norm)
            by_candidate.append(_fold_scores(K, problem, sample.held))
        # Indexed by candidate, fold and row.
        scores = np.array(by_candidate)
        trained = ~sample.held
        centre = scores.mean(axis=-1, where=trained, keepdims=True)
        scale = scores.std(axis=-1, where=trained, keepdims=True)
        errors = _error(signs, sample.weights, *_split(scores, sample.held))
        losses = _with_optimism(OPTIMISM, *errors)
        if self.tuning != "intercept":
            standard = (scores - centre) / np.where(scale > 0, scale, 1)
            missed = _missed(sample.positive, self.limit, *_split(standard, sample.held))
            # On separable rows many candidates miss nothing, and the widest margin should win.
            losses = _with_optimism(OPTIMISM_AT_LIMIT, *missed) + TIE_BREAK * losses
        # An SVM that gives up on a class is flat, and ranks the rows by numerical noise.
        return losses + (scale.mean(axis=(1, 2)) < SEARCH_GAP)


def _with_optimism(share: float, unseen: NDArray, seen: NDArray) -> NDArray:
    """The held-out loss, plus a share of its excess over the training loss."""
    return unseen + share * (unseen - seen)


def _split(scores: NDArray, held: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's score from the fit that left it out, and its mean score from the others."""
    return scores.sum(axis=1, where=held), scores.mean(axis=1, where=~held)


def _error(signs: NDArray, weights: NDArray, *scores: NDArray) -> NDArray:
    """Twice the smoothed error rate: with equal classes, the sum of the two classes' rates."""
    return 2 * np.average(ndtr(-signs * np.array(scores) / SIGN_BLUR), axis=-1, weights=weights)


def _missed(positive: NDArray, limit: float, *scores: NDArray) -> NDArray:
    """The false negative rate, averaged over false positive rates around `limit`."""
    falling = -np.array(scores)
    ahead = rankdata(falling, axis=-1)[..., positive] - rankdata(falling[..., positive], axis=-1)
    # The false positive rate that it takes to catch each positive row.
    needed_rate = (ahead + 0.5) / ((~positive).sum() + 1)
    return ndtr((ndtri(needed_rate) - ndtri(limit)) / LIMIT_BLUR).mean(axis=-1)


def held_out(positive: NDArray, rng: np.random.Generator) -> NDArray:
    """A mask for each fold, with the same mix of classes in each."""
    folds = min(FOLDS, len(positive))
    fold = np.empty(len(positive), int)
    fold[np.lexsort((rng.random(len(positive)), positive))] = np.arange(len(positive)) % folds
    return fold == np.arange(folds)[:, None]


def _sample(X: NDArray, positive: NDArray, rng: np.random.Generator) -> SearchSample:
    """At most SEARCH_ROWS rows, as evenly from both classes as they allow."""
    rare, common = sorted((np.flatnonzero(~positive), np.flatnonzero(positive)), key=len)
    few = rng.permutation(rare)[: SEARCH_ROWS // 2]
    many = rng.permutation(common)[: SEARCH_ROWS - len(few)]
    rows = np.append(few, many)
    stands_for = np.repeat([len(rare) / len(few), len(common) / len(many)], [len(few), len(many)])
    weights = stands_for * np.sqrt(len(rows) / len(X))
    return SearchSample(X[rows], positive[rows], weights, held_out(positive[rows], rng))


def _spread(X: NDArray) -> float:
    """About the sum of the columns' variances, but unmoved by outliers."""
    distances = pdist(X, "sqeuclidean")
    return float(np.median(distances[distances > 0]) / 2) if distances.any() else 1.0


def _fold_scores(K: NDArray, problem: DualProblem, held: NDArray) -> NDArray:
    """Every row's decision value under each fold's SVM.

    A held-out row stays in the problem with both bounds at zero. It then has no effect, yet SMO
    keeps its residual, and so its decision value, up to date.
    """
    rows = len(problem.y)
    y, lower, upper, ridge = (padded(array, LANES) for array in problem)
    plain = K.diagonal().copy()
    diagonal = plain + ridge
    np.fill_diagonal(K, diagonal)
    scores = np.empty(held.shape)
    for fold, mask in enumerate(held):
        trained = padded(~mask, LANES, bool)
        low = np.where(trained, lower, 0)
        high = np.where(trained, upper, 0)
        beta = np.zeros(len(y))
        residual = y.copy()
        solve_block(K, diagonal, beta, residual, low, high, SEARCH_GAP, STEPS_PER_ROW * rows)
        intercept = (residual[beta < high].max() + residual[beta > low].min()) / 2
        scores[fold] = (y - residual - ridge * beta + intercept)[:rows]
    np.fill_diagonal(K, plain)
    return scores
