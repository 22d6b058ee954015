"""Weights for a table with open examples: those to fit on, and those to measure on.

To fit, each open example is split into a negative and a positive copy. `cssvm.censoring` has the
formula for their weights, q and 1 - q. It needs each example's p. That comes from an additive
logistic regression, so that the SVM is tuned only once.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from cssvm.censoring import Endings, Observations
from cssvm.scoring.calibration import sigmoid
from cssvm.scoring.cost_model import with_hinges
from cssvm.scoring.encoder import RANK_SCALE, Encoder
from cssvm.tuned.cost_regression import Ridge, fit_cost_model
from cssvm.tuned.table import LabelledTable

KNOT_RANKS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
PENALTIES = (0.3, 3.0, 30.0, 300.0)
ROUNDS = 8
# A copy with a smaller share of its example is left out.
MIN_SHARE = 1e-9
# Features tell an example's age beyond this correlation, and so many standard errors.
MIN_CORRELATION = 0.1
STANDARD_ERRORS = 3
# A group of examples has this share of all, and so many that were watched to the horizon.
GROUP_SHARE = 0.1
MIN_WATCHED = 100
MIN_WATCHED_SHARE = 0.02

Rows = TypeVar("Rows", bound=LabelledTable)


def chance_negative(table: LabelledTable, seen: Observations, seed: int) -> NDArray:
    """Each open example's q. One that has ended has 0 or 1."""
    encoder, X = _encoded(table)
    knots = (RANK_SCALE * (KNOT_RANKS - 0.5)).tolist()
    X = with_hinges(X.astype(np.float32), encoder.rank_columns, knots)
    X -= X.mean(axis=0)
    counts = table.counts / table.counts.mean()
    endings = Endings(seen)

    is_held_out = table.stratified_folds(4, seed) == 0
    penalty, coefficients = _best_penalty(X, endings.likelihoods(), counts, is_held_out)
    for _ in range(ROUNDS):
        coefficients = _regress(X, endings.likelihoods(), counts, penalty, coefficients)
        chance = endings.chance_negative(_probability(X, coefficients))
        endings.refine(chance)
    return chance


def split_open(table: Rows, chance: NDArray, stakes: NDArray) -> Rows:
    """Each row as a negative of weight `chance`, followed by the same as a positive of the rest.

    `stakes` are each row's costs of a false negative and of a false positive.
    """
    shares = np.column_stack([chance, 1 - chance])
    rows, positive = np.nonzero(shares > MIN_SHARE)
    return replace(
        table.take(rows),
        positive=positive.astype(bool),
        own_costs=stakes[rows, 1 - positive],
        counts=table.counts[rows] * shares[rows, positive],
    )


def ending_weights(table: LabelledTable, seen: Observations) -> NDArray:
    """How many examples each ending stands for. An open example has 0.

    Young examples may differ from old ones. So an open one passes its weight on only to examples
    whose features suggest a similar age.
    """
    weights = np.empty(len(table))
    for rows in _groups_by_likely_age(table, seen):
        weights[rows] = Endings(seen.take(rows)).weights()
    return weights


def _groups_by_likely_age(table: LabelledTable, seen: Observations) -> list[NDArray]:
    """Each group's rows. There is one group unless the features tell the age."""
    is_watched = seen.watched >= seen.horizon
    likely_age = _likely_age(table, seen) if is_watched.sum() >= 2 * MIN_WATCHED else None
    if likely_age is None:
        return [np.arange(len(table))]

    def is_enough(rows: NDArray) -> bool:
        needed = max(MIN_WATCHED, MIN_WATCHED_SHARE * len(rows))
        return len(rows) >= GROUP_SHARE * len(table) and is_watched[rows].sum() >= needed

    # Equal features must stay together, or the order of the rows would part young from old.
    edges = np.unique(np.quantile(likely_age, np.linspace(0, 1, 51)))
    groups = []
    start = -np.inf
    for edge in edges:
        rows = np.flatnonzero((start < likely_age) & (likely_age <= edge))
        if is_enough(rows) and is_enough(np.flatnonzero(likely_age > edge)):
            groups.append(rows)
            start = edge
    return [*groups, np.flatnonzero(likely_age > start)]


def _likely_age(table: LabelledTable, seen: Observations) -> NDArray | None:
    """By a regression on half of the rows. None if it says nothing of the other half."""
    if not table.types:
        return None
    _, X = _encoded(table)
    oldest = seen.watched[np.isfinite(seen.watched)].max()
    ages = np.minimum(seen.watched, min(seen.horizon, oldest + 1))
    is_fitted = np.random.default_rng(0).random(len(table)) < 0.5
    slopes, _ = Ridge(X[is_fitted], np.ones(is_fitted.sum())).fit(ages[is_fitted])
    likely_age = X @ slopes
    (spread, shared), (_, spread_of_ages) = np.cov(likely_age[~is_fitted], ages[~is_fitted])
    least = max(MIN_CORRELATION, STANDARD_ERRORS / np.sqrt((~is_fitted).sum()))
    return likely_age if shared > least * np.sqrt(spread * spread_of_ages) else None


def estimated_stakes(table: LabelledTable) -> NDArray:
    """The table's `stakes`, with an estimate from the features for each that is unknown."""
    encoder, X = _encoded(table)
    estimates = fit_cost_model(X, encoder.rank_columns, table).stakes(X)
    stakes = table.stakes()
    return np.where(np.isnan(stakes), estimates, stakes)


def _encoded(table: LabelledTable) -> tuple[Encoder, NDArray]:
    encoder = table.fit_encoder()
    return encoder, encoder.encode(table.columns)


def _best_penalty(
    X: NDArray, likelihoods: NDArray, counts: NDArray, is_held_out: NDArray
) -> tuple[float, NDArray]:
    """The penalty that best predicts the held-out rows, and its coefficients."""
    coefficients = np.zeros(X.shape[1] + 1)
    fits = {}
    for penalty in sorted(PENALTIES, reverse=True):
        coefficients = _regress(X, likelihoods, counts * ~is_held_out, penalty, coefficients)
        fits[penalty] = coefficients

    def held_out_loss(penalty: float) -> float:
        return _loss(fits[penalty], X, likelihoods, counts * is_held_out, 0)[0]

    best = min(fits, key=held_out_loss)
    return best, fits[best]


def _regress(
    X: NDArray, likelihoods: NDArray, counts: NDArray, penalty: float, start: NDArray
) -> NDArray:
    """Its optimum is where splitting the open examples and fitting again would come to rest."""
    arguments = X, likelihoods, counts, penalty
    return scipy.optimize.minimize(
        _loss, start, arguments, "L-BFGS-B", jac=True, options={"ftol": 1e-7}
    ).x


def _loss(
    coefficients: NDArray, X: NDArray, likelihoods: NDArray, counts: NDArray, penalty: float
) -> tuple[float, NDArray]:
    """The penalised negative log likelihood of what was seen, and its gradient."""
    probability = _probability(X, coefficients)
    if_negative, if_positive = likelihoods * [probability, 1 - probability]
    likelihood = np.maximum(if_negative + if_positive, np.finfo(float).tiny)
    residuals = counts * (probability - if_negative / likelihood)
    slopes = coefficients[1:]
    loss = -counts @ np.log(likelihood) + penalty * (slopes @ slopes) / 2
    gradient = np.append(residuals.sum(), residuals.astype(X.dtype) @ X + penalty * slopes)
    return loss, gradient


def _probability(X: NDArray, coefficients: NDArray) -> NDArray:
    """Of the negative class. The first coefficient is the intercept."""
    return sigmoid((X @ coefficients[1:].astype(X.dtype)).astype(float) + coefficients[0])
