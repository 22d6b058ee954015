"""From a fit to a short table of round points."""

from collections.abc import Mapping
from dataclasses import replace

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
        if len(term.axes) == 1:
            term = _shortened(term, features[term.features[0]])
        term = replace(term, points=_rounded(term.points))
        if np.ptp(term.points):
            terms.append(_without_repeats(term))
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
    means = counts @ card.contributions(columns) / counts.sum()
    return replace(card, reference=dict(zip(card.features, means.tolist(), strict=True)))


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
    while steps := _without_a_knot(best) if feature.ordered else _with_two_pooled(best, feature):
        shorter = min(steps, key=error)
        if error(shorter) > MEAN_ERROR:
            break
        best = shorter
    return best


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


def _with_two_pooled(term: Term, feature: Feature) -> list[Term]:
    """The cheapest way to pool two groups of levels, if there are two. They end up in order."""
    [axis] = term.axes
    order = np.argsort(term.points[:-1], kind="stable")
    if len(order) < 2:
        return []
    shares = np.bincount(feature.positions_on(axis).astype(int), feature.shares)[order] + 1e-12
    groups = [axis.groups[cell] for cell in order]
    points = term.points[order].tolist()
    first = np.argmin(np.diff(points) ** 2 / (1 / shares[:-1] + 1 / shares[1:]))
    both = slice(first, first + 2)
    groups[both] = [groups[first] + groups[first + 1]]
    points[both] = [np.average(points[both], weights=shares[both])]
    return [Term([replace(axis, groups=groups)], np.array([*points, term.points[-1]]))]


def _without_repeats(term: Term) -> Term:
    """Groups with the same points become one, and so do the first or last knots."""
    axes = []
    points = term.points
    for axis in term.axes:
        low = 0
        high = len(axis.knots)
        while high - low > 1 and np.array_equal(points[low], points[low + 1]):
            low += 1
        while high - low > 1 and np.array_equal(points[high - 1], points[high - 2]):
            high -= 1
        alike: dict[bytes, list[int]] = {}
        for cell in range(len(axis.knots), axis.size - 1):
            alike.setdefault(points[cell].tobytes(), []).append(cell)
        group_at = dict(enumerate(axis.groups, len(axis.knots)))
        groups = [[value for cell in cells for value in group_at[cell]] for cells in alike.values()]
        axes.append(replace(axis, knots=axis.knots[low:high], groups=groups))
        kept = [*range(low, high), *(cells[0] for cells in alike.values()), -1]
        points = points[kept].T  # transposed, so that the next axis comes first
    return Term(axes, points)
