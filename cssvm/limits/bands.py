"""The rules of Bounsiar, Beauseroy and Grall: thresholds on a score that is high for positive."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.limits.bounds import MIN_DECIDED, Limits, Unreachable
from cssvm.limits.error_among_decided import LabelledDecider, loosest_rule
from cssvm.limits.rates import NEGATIVE, POSITIVE, REFER, as_mask, error_rates

# Infinite scores count as this, so that a threshold can lie beyond them.
MAX_SCORE = 1e300
# Equal examples may score a rounding error apart, and must all stay on the safe side.
MARGIN = 1e-9
WIDTHS = 250


@dataclass(frozen=True)
class Band:
    """Negative may be answered below `lower`, and positive from `upper` on.

    Between them lies what is referred or, if ``upper < lower``, where both answers are allowed.
    """

    lower: float
    upper: float

    @property
    def refers(self) -> bool:
        return self.lower < self.upper

    def decide(self, scores: ArrayLike) -> NDArray:
        """POSITIVE where that is allowed, else NEGATIVE where that is, else REFER."""
        values = checked_scores(scores)
        doubtful = np.where(values < self.lower, NEGATIVE, REFER)
        return np.where(values >= self.upper, POSITIVE, doubtful)

    def nearest(self, threshold: float) -> Self:
        """The allowed single threshold nearest to `threshold`. A band that refers stays as is."""
        cut = min(max(float(threshold), self.upper), self.lower)
        return self if self.refers else type(self)(cut, cut)


def fit_band(
    scores: ArrayLike,
    positive: ArrayLike,
    limits: Limits,
    bayes_threshold: float | None = None,
    pilot: tuple[ArrayLike, ArrayLike] | None = None,
) -> Band:
    """The thresholds that meet `limits`. On a likelihood ratio, no rule does better.

    Parameters
    ----------
    scores : array-like of shape (n,)
        High for positive, on rows that the scorer did not see. For `error_among_decided`, equal
        distances from `bayes_threshold` must mean equal doubt: pass a probability, a logarithm
        of a likelihood ratio, or a decision value.
    positive : array-like of bool, of shape (n,)
    limits : Limits
    bayes_threshold : float, optional
        The threshold without limits, which they move no further than they must. It may be left out
        for one limit on one class, which is then used up, as in the Neyman-Pearson test.
    pilot : (scores, positive), optional
        Other rows, which a guarantee on `error_among_decided` needs to plan its tests.

    Examples
    --------
    >>> scores, positive = [-3, -2, -1, 1, -0.5, 0.5, 2, 3], [False] * 4 + [True] * 4
    >>> fit_band(scores, positive, Limits(0.25)).decide([-1, -0.9]).tolist()
    [0, 1]
    >>> fit_band(scores, positive, Limits(0.1, 0.1), 0).decide([-1, 0, 2]).tolist()
    [0, 2, 1]
    """
    values = checked_scores(scores)
    members = as_mask(positive, len(values))
    if limits.on_positives:
        raise ValueError("For false_discovery_rate or min_positive_rate, use fit_rule.")
    if bayes_threshold is None:
        if len(limits.given) > 1 or limits.error_among_decided:
            raise ValueError("These limits need the bayes_threshold, such as 0 or 0.5.")
        bayes_threshold = -np.inf if limits.false_positive_rate else np.inf
    if not limits.error_among_decided:
        return class_band(values, members, limits).nearest(bayes_threshold)

    def labelled_decider(scores: ArrayLike, positive: ArrayLike) -> LabelledDecider[Band]:
        return lambda band: band.decide(scores), np.asarray(positive)

    bands = narrowing_bands(checked_scores(pilot[0]) if pilot else values, bayes_threshold)
    return loosest_rule(
        bands, limits, labelled_decider(values, members), pilot and labelled_decider(*pilot)
    )


def class_band(
    scores: NDArray,
    positive: NDArray,
    limits: Limits,
    referred: NDArray | bool = False,
    ceiling: NDArray | int = POSITIVE,
) -> Band:
    """A threshold for each class limit. Rows that are `referred` anyway count as no error.

    A row's `ceiling` may rule out the answer positive, or force the answer negative.
    """
    lower = np.inf
    upper = -np.inf
    if limits.false_positive_rate:
        values = np.where(referred | (ceiling != POSITIVE), -MAX_SCORE, scores)[~positive]
        allowed = limits.most_errors("false_positive_rate", len(values))
        upper = threshold_exceeded_by(values, allowed)
    if limits.false_negative_rate:
        values = np.where(referred, MAX_SCORE, scores)
        values = np.where(ceiling == NEGATIVE, -MAX_SCORE, values)[positive]
        allowed = limits.most_errors("false_negative_rate", len(values))
        lower = -threshold_exceeded_by(-values, allowed)
    band = Band(lower, upper)
    if band.refers:
        # If neither limit allows even one error, the few rows decided are right only by luck.
        rates = error_rates(band.decide(scores), positive)
        too_fine = all(limit * rates[name].among < 1 for name, limit in limits.given.items())
        min_decided = 0.5 if too_fine else MIN_DECIDED
        if rates["error_among_decided"].among < len(scores) * min_decided:
            raise Unreachable(limits)
    return band


def threshold_exceeded_by(values: NDArray, count: int, unit: float = 0.0) -> float:
    """The lowest threshold that no more than `count` values reach, with a margin for rounding."""
    value = -np.partition(-values, count)[count]
    return float(np.nextafter(value + MARGIN * max(abs(value), unit), np.inf))


def narrowing_bands(scores: NDArray, centre: float) -> list[Band]:
    """Bands around `centre`, from one that refers all of these scores to one that refers none."""
    if not len(scores):
        raise ValueError("There are no scores; pass examples of both classes.")
    distances = np.quantile(np.abs(scores - centre), np.linspace(0, 1, WIDTHS), method="lower")
    widths = np.unique(np.append(distances * (1 + MARGIN), 0))[::-1].tolist()
    return [Band(centre - width, centre + width) for width in widths]


def checked_scores(scores: ArrayLike) -> NDArray:
    values = np.asarray(scores, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError(f"The scores have shape {values.shape}; pass one for each example.")
    if np.count_nonzero(np.isnan(values)):
        raise ValueError(f"The score at row {np.isnan(values).argmax()} is NaN.")
    return values.clip(-MAX_SCORE, MAX_SCORE)
