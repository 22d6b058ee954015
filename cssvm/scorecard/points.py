"""From a fit to a short table of round points."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from cssvm.scorecard.features import Feature
from cssvm.scorecard.fitting import Fit
from cssvm.scoring import (
    POINT_DECIMALS,
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOG_ODDS,
    Axis,
    Calibration,
    Scorecard,
    Term,
)
from cssvm.scoring.encoder import Columns
from cssvm.scoring.scorecard import interpolate

# How far shortening may move a feature's points: in the root mean square, and in any one cell.
MEAN_ERROR = 0.4
WORST_ERROR = 4


def table_of_points(
    fit: Fit, features: Mapping[str, Feature], calibration: Calibration
) -> tuple[Scorecard, Calibration]:
    """The table, and the calibration for its score.

    Leaving out knots, pooling levels and rounding all keep a monotone term monotone.
    """
    if not calibration.score:
        return _without_terms(fit, calibration)
    origin = POINTS_AT_EVEN_ODDS + POINTS_PER_LOG_ODDS * calibration.intercept
    scale = POINTS_PER_LOG_ODDS * calibration.score
    base = origin + scale * fit.solution.weights[0]
    terms = []
    for term in fit.terms:
        term = replace(term, points=scale * term.points)
        first = features[term.features[0]]
        is_as_given = len(term.axes) == 1 and first.has_given_bins
        if len(term.axes) == 1 and not is_as_given:
            term = _shortened(term, first)
        term = replace(term, points=_rounded(term.points))
        if np.ptp(term.points):
            terms.append(term if is_as_given else _without_repeats(term, features))
        else:
            base += term.points.flat[0]
    # The sort is stable, so a feature's pairs come after all the single terms.
    terms.sort(key=lambda term: (len(term.axes), -np.ptp(term.points)))
    return Scorecard(float(_rounded(base)), terms, float(origin), float(scale)), calibration


def _without_terms(fit: Fit, calibration: Calibration) -> tuple[Scorecard, Calibration]:
    """The table for a score that predicts nothing. It keeps the mean, which a rule may go by."""
    base = float(_rounded(POINTS_AT_EVEN_ODDS + POINTS_PER_LOG_ODDS * calibration.intercept))
    log_odds = (base - POINTS_AT_EVEN_ODDS) / POINTS_PER_LOG_ODDS
    card = Scorecard(base, [], base - float(fit.solution.weights[0]), 1.0)
    return card, replace(calibration, intercept=log_odds)


def with_reference(card: Scorecard, columns: Columns, counts: NDArray) -> Scorecard:
    """The same points, arranged so that each term averages about 0 for these examples."""
    base = card.base_points
    terms = []
    for term in card.terms:
        mean = _rounded(np.average(term.at(columns), weights=counts))
        base = base + mean
        points = _rounded(term.points - mean)
        terms.append(Term(term.axes, points, _credited(term.axes, points, columns, counts)))
    card = replace(card, base_points=float(_rounded(base)), terms=terms)
    return card.compared_with(columns, counts)


def _credited(
    axes: list[Axis], points: NDArray, columns: Columns, counts: NDArray
) -> NDArray | None:
    """The first feature's Shapley value. It is monotone in that feature if the pair is."""
    if len(axes) == 1:
        return None
    first, second = (
        axis.masses(axis.locate(columns[axis.feature]), counts / counts.sum()) for axis in axes
    )
    return (points + (points @ second)[:, None] - first @ points) / 2


def _rounded(points: NDArray | float) -> NDArray:
    return np.round(points, POINT_DECIMALS) + 0.0


def _shortened(term: Term, feature: Feature) -> Term:
    """Greedily remove knots or pool levels, while the points stay close to the fit's."""

    def error(shorter: Term) -> float:
        misses = interpolate(shorter.points, [feature.positions_on(shorter.axes[0])]) - term.points
        if np.abs(misses).max() <= WORST_ERROR:
            return np.sqrt(feature.shares @ misses**2)
        return np.inf

    best = term
    while steps := _shorter_terms(best, feature):
        shorter = min(steps, key=error)
        if error(shorter) > MEAN_ERROR:
            break
        best = shorter
    return best


def _shorter_terms(term: Term, feature: Feature) -> list[Term]:
    if feature.axis.type == "number":
        return _without_a_knot(term)
    if feature.ordered:
        return _with_neighbours_pooled(term, feature)
    return _with_two_pooled(term, feature)


def _without_a_knot(term: Term) -> list[Term]:
    """Every way to leave out one knot."""
    [axis] = term.axes
    if len(axis.knots) < 2:
        return []
    shorter = []
    for place in range(len(axis.knots)):
        knots = axis.knots[:place] + axis.knots[place + 1 :]
        shorter.append(Term([replace(axis, knots=knots)], np.delete(term.points, place)))
    return shorter


def _with_neighbours_pooled(term: Term, feature: Feature) -> list[Term]:
    """Every way to pool two groups that are neighbours in the order. Two groups stay apart."""
    [axis] = term.axes
    ordered = _ordered_cells(axis, feature)
    if ordered <= 2:
        return []
    shares = _shares_on(axis, feature)
    return [_pooled(axis, term.points, shares, first) for first in range(ordered - 1)]


def _with_two_pooled(term: Term, feature: Feature) -> list[Term]:
    """The cheapest way to pool two groups of levels, if there are two. They end up in order."""
    [axis] = term.axes
    order = np.argsort(term.points[:-1], kind="stable")
    if len(order) < 2:
        return []
    shares = _shares_on(axis, feature)[order]
    points = term.points[order]
    first = np.argmin(np.diff(points) ** 2 / (1 / shares[:-1] + 1 / shares[1:]))
    by_points = replace(axis, groups=[axis.groups[cell] for cell in order])
    return [_pooled(by_points, np.append(points, term.points[-1]), shares, int(first))]


def _pooled(axis: Axis, points: NDArray, shares: NDArray, first: int) -> Term:
    """The term in which the group at `first` and the next are one."""
    both = slice(first, first + 2)
    groups = list(axis.groups)
    groups[both] = [groups[first] + groups[first + 1]]
    pooled = points.tolist()
    pooled[both] = [np.average(points[both], weights=shares[both])]
    return Term([replace(axis, groups=groups)], np.array(pooled))


def _shares_on(axis: Axis, feature: Feature) -> NDArray:
    """The share of the rows in each cell of a category's coarser axis. None is quite zero."""
    return np.bincount(feature.positions_on(axis).astype(int), feature.shares) + 1e-12


def _ordered_cells(axis: Axis, feature: Feature) -> int:
    """How many of the first cells of the feature's coarser axis lie in its order."""
    if axis.type == "number" or not feature.ordered:
        return len(axis.knots)
    return int(feature.positions_on(axis)[feature.ordered - 1]) + 1


def _without_repeats(term: Term, features: Mapping[str, Feature]) -> Term:
    """Groups with the same points become one, and so do the first or last knots.

    In an order, only neighbours do.
    """
    axes = []
    points = term.points
    for axis in term.axes:
        low = 0
        high = len(axis.knots)
        while high - low > 1 and np.array_equal(points[low], points[low + 1]):
            low += 1
        while high - low > 1 and np.array_equal(points[high - 1], points[high - 2]):
            high -= 1
        alike = _cells_alike(axis, points, _ordered_cells(axis, features[axis.feature]))
        group_at = dict(enumerate(axis.groups, len(axis.knots)))
        groups = [[value for cell in cells for value in group_at[cell]] for cells in alike]
        axes.append(replace(axis, knots=axis.knots[low:high], groups=groups))
        kept = [*range(low, high), *(cells[0] for cells in alike), -1]
        points = points[kept].T  # transposed, so that the next axis comes first
    return Term(axes, points)


def _cells_alike(axis: Axis, points: NDArray, ordered: int) -> list[list[int]]:
    """The cells of the axis's groups, in sets that have the same points."""

    def key(cell: int) -> bytes:
        return points[cell].tobytes()

    runs = [list(run) for _, run in groupby(range(len(axis.knots), ordered), key)]
    others: dict[bytes, list[int]] = {}
    for cell in range(ordered, axis.size - 1):
        others.setdefault(key(cell), []).append(cell)
    return [*runs, *others.values()]
