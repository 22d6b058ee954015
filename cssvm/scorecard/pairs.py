"""Terms of two features, built so that a held feature stays monotone whatever the other is.

Each feature gives a few factors from 0 to 1. If u and v both rise, so do u v and u + v - u v.
If only u does, so do u v and u (1 - v). Weights that are not negative keep that.

Beside a free factor, a factor is centred. A free feature's own effect then stays in its own table.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard.features import Feature, TermBasis, joined
from cssvm.scoring import Axis

KNOT_RANKS = (0.03, 0.3, 0.7, 0.97)
# Where the levels of an ordered category are cut into bands.
BAND_RANKS = (0.2, 0.5, 0.8)
GROUPS = 3
# A cell with a smaller share of the rows gets no factor.
MIN_SHARE = 0.01
# Below 1, so that a pair is penalised more than a single feature.
PAIR_SCALE = 0.4
# The most that C * scale ** 2 may be. Under a weaker penalty, a pair's thin cells fit noise.
MAX_PAIR_C = 0.1
# In squared standard errors.
MIN_STRENGTH = 6


@dataclass(frozen=True)
class PairMember:
    """One feature as pairs see it: on a coarser axis, with a column for each factor."""

    axis: Axis
    # Where each of the feature's own cells lies on that axis.
    positions: NDArray
    factors: NDArray
    means: NDArray
    # The factors that rise with the score of a held feature.
    rising: NDArray

    @classmethod
    def of(cls, feature: Feature, sign: int, effect: NDArray) -> Self:
        """`effect` is each cell's in the additive fit, by which a category's levels are grouped."""
        axis, ordered = _coarser(feature, effect)
        positions = feature.positions_on(axis)
        cells = np.maximum(1 - np.abs(positions[:, None] - np.arange(axis.size)), 0)
        shares = feature.shares @ cells
        ramps = np.tri(ordered, max(ordered - 1, 0), -1)
        ramps = 1 - ramps if sign < 0 else ramps
        # Outside the order, a ramp is at its mean.
        means = shares[:ordered] @ ramps / (shares[:ordered].sum() or 1)
        ramps = np.vstack([ramps, np.tile(means, (axis.size - ordered, 1))])
        levels = np.eye(axis.size)[:, ordered:][:, shares[ordered:] >= MIN_SHARE]
        rising = np.arange(ramps.shape[1] + levels.shape[1]) < ramps.shape[1] * abs(sign)
        factors = np.hstack([ramps, levels])
        return cls(axis, positions, factors, shares @ factors, rising)

    def locate(self, own_positions: NDArray) -> NDArray:
        return np.interp(own_positions, np.arange(len(self.positions)), self.positions)

    def factors_at(self, own_positions: NDArray) -> NDArray:
        positions = self.locate(own_positions)
        cells = np.arange(self.axis.size)
        by_factor = [np.interp(positions, cells, factor) for factor in self.factors.T]
        return np.reshape(by_factor, (-1, len(positions))).T


def _coarser(feature: Feature, effect: NDArray) -> tuple[Axis, int]:
    """The axis, and how many of its cells are ordered."""
    axis = feature.axis
    if len(axis.knots) > len(KNOT_RANKS):
        nearest = np.abs(feature.ranks[:, None] - KNOT_RANKS).argmin(axis=0)
        nearest = np.unique(nearest)
        if len(nearest) == 1:
            nearest = np.array([0, len(axis.knots) - 1])
        return replace(axis, knots=[axis.knots[place] for place in nearest]), len(nearest)
    if feature.ordered > len(KNOT_RANKS):
        bands = np.searchsorted(BAND_RANKS, feature.ranks)
        in_order = joined(axis.groups[: feature.ordered], bands)
        return replace(axis, groups=in_order + axis.groups[feature.ordered :]), len(in_order)
    if feature.ordered or len(axis.groups) <= GROUPS:
        return axis, feature.ordered
    order = np.argsort(effect[:-1], kind="stable")
    shares = feature.shares[order]
    parts = (GROUPS * (shares.cumsum() - shares / 2) / shares.sum()).astype(int)
    return replace(axis, groups=joined([axis.groups[cell] for cell in order], parts)), 0


def pair_basis(first: PairMember, second: PairMember, C: float) -> TermBasis:
    columns: list[NDArray] = []
    held: list[bool] = []
    factors = (
        zip(member.factors.T, member.means, member.rising, strict=True)
        for member in (first, second)
    )
    for (u, u_mean, u_rises), (v, v_mean, v_rises) in product(*factors):
        if u_rises and v_rises:
            columns += [np.outer(u, v), np.add.outer(u, v) - np.outer(u, v)]
        elif u_rises:
            columns += [np.outer(u - u_mean, v), np.outer(u - u_mean, 1 - v)]
        elif v_rises:
            columns += [np.outer(u, v - v_mean), np.outer(1 - u, v - v_mean)]
        else:
            columns.append(np.outer(u - u_mean, v - v_mean))
        held += [True, True] if u_rises or v_rises else [False]
    scale = min(PAIR_SCALE, np.sqrt(MAX_PAIR_C / C))
    return TermBasis(scale * np.reshape(columns, (len(columns), -1)).T, np.array(held))


def strongest_pairs(factors: dict[int, NDArray], residuals: NDArray) -> list[tuple[int, int]]:
    """Strongest first, by a score test of each product of two factors on the residuals."""
    centred = np.hstack([columns - columns.mean(axis=0) for columns in factors.values()])
    weighted = residuals[:, None] * centred
    variances = (centred**2).T @ centred**2 * np.mean(residuals**2)
    strengths = (weighted.T @ centred) ** 2 / np.maximum(variances, 1e-12)
    owners = np.repeat(list(factors), [columns.shape[1] for columns in factors.values()])
    by_pair = {
        (a, b): strengths[np.ix_(owners == a, owners == b)].max(initial=0)
        for a, b in combinations(factors, 2)
    }
    strong = [pair for pair in by_pair if by_pair[pair] > MIN_STRENGTH]
    return sorted(strong, key=by_pair.__getitem__, reverse=True)
