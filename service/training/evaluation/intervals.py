"""Estimates with 95% intervals, for samples that are too large to bootstrap."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import Rate

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf(0.5 + CONFIDENCE / 2)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean_with_interval(values: NDArray) -> Estimate:
    """By the normal approximation."""
    mean = float(values.mean())
    margin = Z * float(values.std()) / math.sqrt(len(values))
    return Estimate(mean, mean - margin, mean + margin)


def share_with_interval(marked: NDArray) -> Estimate:
    return Estimate(float(marked.mean()), *Rate(marked.sum(), len(marked)).interval(CONFIDENCE))


def weighted_mean(values: NDArray, counts: NDArray) -> float:
    return float(counts @ values / counts.sum())


def effective_rate(marked: NDArray, counts: NDArray) -> Rate:
    """The weighted share of `marked` rows, as a count among the effective sample size.

    That is Kish's, or Korn and Graubard's if it is smaller, as when a few marked rows weigh most.
    """
    if not len(counts):
        return Rate(0, 0)
    share = weighted_mean(marked, counts)
    among = counts.sum() ** 2 / (counts @ counts)
    variance = np.square(counts * (marked - share)).sum() / counts.sum() ** 2
    if variance and not marked.all():
        among = min(among, share * (1 - share) / variance)
    among = max(round(among), 1)
    return Rate(round(among * share), among)


def share_interval(marked: NDArray, counts: NDArray) -> list[float]:
    """The Clopper-Pearson interval of a weighted share."""
    return list(effective_rate(marked, counts).interval(CONFIDENCE))


def difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` less `other`, from independent samples, by Zou and Donner's method (MOVER)."""
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Estimate(value, value - below, value + above)


def standard_error_of_sum(by_row: NDArray) -> float:
    return float(by_row.std() * np.sqrt(len(by_row)))
