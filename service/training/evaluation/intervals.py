"""Estimates with 95% intervals, for samples that are too large to bootstrap."""

import math
from statistics import NormalDist
from typing import NamedTuple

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
    mean, margin = float(values.mean()), Z * float(values.std()) / math.sqrt(len(values))
    return Estimate(mean, mean - margin, mean + margin)


def share_with_interval(marked: NDArray) -> Estimate:
    return Estimate(float(marked.mean()), *Rate(marked.sum(), len(marked)).interval(CONFIDENCE))


def difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` less `other`, from independent samples, by Zou and Donner's method (MOVER)."""
    value = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Estimate(value, value - below, value + above)
