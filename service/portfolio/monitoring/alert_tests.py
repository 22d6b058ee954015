"""The statistical tests behind the alerts. No database is involved.

An alert needs a change that is both too large for chance and large enough to matter.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from cssvm.limits import Rate
from service.core.values import Value
from service.models.profiles import Bins
from service.portfolio.monitoring.schemas import Alert
from service.training.evaluation.adverse_impact import FOUR_FIFTHS
from service.training.evaluation.value_groups import ValueGroup, is_of_people

# The chance of a false alert of each kind, over all the features or groups that it tests.
FALSE_ALERTS = 0.005
MIN_PSI = 0.1
MIN_APPROVAL_CHANGE = 0.05
MIN_DOUBT_RISE = 0.02
# The chi-square approximation fails in a bin that expects fewer rows.
MIN_EXPECTED = 5


def drift_alerts(
    features: Mapping[str, tuple[Bins, Sequence[Value]]], training_rows: int
) -> Iterator[Alert]:
    """For each feature: its bins in training, and its recent values."""
    for name, (bins, values) in features.items():
        chance = _chance_of_drift(
            np.array(bins.shares), training_rows, bins.shares_of(values), len(values)
        )
        if not chance < FALSE_ALERTS / len(features):
            continue
        index = bins.psi(values)
        if index >= MIN_PSI:
            text = (
                f"{name!r} has moved away from the training rows. Its stability index is "
                f"{index:.2f}, on {len(values):,} recent applications."
            )
            yield Alert(kind="drift", subject=name, text=text)


def approval_alerts(
    version: int, recent: Rate, tested: Rate, unseen: float | None = None
) -> Iterator[Alert]:
    """Each rate counts approvals: of recent applications, and of the version's test rows.

    `unseen` is the share of those rows that it would approve had it not been fitted to them. Any
    share between the two is as expected.
    """
    now = _share(recent)
    then = _share(tested)
    low, high = sorted((then, then if unseen is None else unseen))
    nearest = min(max(now, low), high)
    expected = Rate(nearest * tested.among, tested.among)
    if abs(now - nearest) >= MIN_APPROVAL_CHANGE and chance_of_gap(recent, expected) < FALSE_ALERTS:
        text = (
            f"Version {version} approved {now:.1%} of {recent.among:,} recent applications, "
            f"against {then:.1%} of its test rows."
        )
        yield Alert(kind="approval_rate", subject=f"version {version}", text=text)


def doubt_alerts(version: int, recent: Rate, tested: Rate) -> Iterator[Alert]:
    """Each rate counts referrals for doubt: of recent applications, and of the test rows."""
    now = _share(recent)
    then = _share(tested)
    if now - then >= MIN_DOUBT_RISE and chance_of_gap(recent, tested) < FALSE_ALERTS:
        text = (
            f"Version {version} referred {now:.1%} of {recent.among:,} recent applications for "
            f"being out of range, or for a rule that could not be checked, against {then:.1%} of "
            "its test rows. Check what callers send."
        )
        yield Alert(kind="doubt_rate", subject=f"version {version}", text=text)


def adverse_impact_alerts(
    features: Mapping[str, Sequence[ValueGroup]], approved: NDArray
) -> Iterator[Alert]:
    """Of each feature, the group whose approval rate is furthest below four fifths of another's."""
    for name, groups in features.items():
        rates = {
            group.label: Rate(int(approved[group.rows].sum()), int(group.rows.sum()))
            for group in groups
            if is_of_people(group.description)
        }
        share = {label: _share(rate) for label, rate in rates.items()}
        # Bonferroni's correction, for every pair of groups.
        level = FALSE_ALERTS / len(features) / max(math.comb(len(rates), 2), 1)
        gaps = [
            (share[low] / share[high], low, high)
            for low in rates
            for high in rates
            if share[low] < FOUR_FIFTHS * share[high]
            and chance_of_gap(rates[low], rates[high]) < level
        ]
        if gaps:
            ratio, low, high = min(gaps)
            text = (
                f"Where {name!r} is {low}, {share[low]:.1%} were approved, against "
                f"{share[high]:.1%} where it is {high}. "
                f"The ratio, {ratio:.2f}, is below four fifths."
            )
            yield Alert(kind="adverse_impact", subject=name, text=text)


def _chance_of_drift(then: NDArray, rows_then: int, now: NDArray, rows_now: int) -> float:
    """The p-value of Pearson's two-sample chi-square test, since training is a sample too."""
    pooled = (rows_then * then + rows_now * now) / (rows_then + rows_now)
    variances = np.maximum(rows_now * pooled, MIN_EXPECTED) * (1 + rows_now / rows_then)
    statistic = ((rows_now * (now - then)) ** 2 / variances).sum()
    return float(scipy.special.chdtrc(max(np.count_nonzero(pooled) - 1, 1), statistic))


def chance_of_gap(one: Rate, other: Rate) -> float:
    """The same test for two rates."""

    def shares(rate: Rate) -> NDArray:
        return np.array([rate.errors, rate.among - rate.errors]) / rate.among

    return _chance_of_drift(shares(one), int(one.among), shares(other), int(other.among))


def _share(rate: Rate) -> float:
    return rate.errors / rate.among
