"""The alert `cost_drift`: recent costs are unlike those with which a version's limits were placed.

As with the other alerts, a change must be both too large for chance and large enough to matter.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray
from sqlalchemy import Row

from cssvm.costs import reduce_costs
from cssvm.limits import Rate
from service.core.costs import COST_NAMES
from service.decisions.inputs import read_feature
from service.models.artefacts import Artefact
from service.models.profiles import StakeProfile, log_stakes
from service.models.schemas import Version
from service.models.versions import stored_record
from service.platform.db.engine import Database
from service.portfolio.monitoring.alert_tests import FALSE_ALERTS, chance_of_gap
from service.portfolio.monitoring.schemas import Alert

RATIOS = "ratios of gain to loss"
MEASURES = ("gains", "losses", RATIOS)
# Bonferroni's correction, for the measures and for the source of the costs.
LEVEL = FALSE_ALERTS / (len(MEASURES) + 1)
MIN_FACTOR = 1.2
MIN_SOURCE_CHANGE = 0.1
# A mean of fewer amounts is too far from normal.
MIN_ROWS = 30
# The cost model is fitted on at most so many rows.
COST_MODEL_ROWS = 10_000


class Shift(NamedTuple):
    """How one of the `MEASURES` has moved since training."""

    measure: str
    # Its recent size over its size in training.
    factor: float
    p_value: float


def cost_alerts(
    database: Database, version: Version, artefact: Artefact, rows: Sequence[Row]
) -> Iterator[Alert]:
    """`rows` are the version's recent decisions."""
    if not artefact.limit_costs:
        return
    stated = [row for row in rows if row.reply["cost_source"] != "estimated"]
    findings = [*_other_source(version, artefact, len(stated), len(rows))]
    if artefact.limit_stakes:
        shifts = shifts_from_profile(artefact.limit_stakes, _stakes(stated))
        if _only_the_ratio_decides(version, artefact):
            shifts = (shift for shift in shifts if shift.measure == RATIOS)
        findings += _large_shifts(shifts)
    elif artefact.limit_costs == "stated" and _cost_model_knows_the_costs(database, version):
        findings += _large_shifts(_shifts_from_cost_model(version, artefact, stated))
    if findings:
        text = _worded(version, findings, len(rows))
        yield Alert(kind="cost_drift", subject=f"version {version.version}", text=text)


def _only_the_ratio_decides(version: Version, artefact: Artefact) -> bool:
    """Whether the policy holds no sum of money, so that scaling both costs changes nothing."""
    overlay = artefact.overlay
    has_sums = artefact.rule.referral or overlay.adjust or overlay.rules_that_read_costs
    return version.policy["limits"]["method"] == "cutoff" and not has_sums


def _other_source(version: Version, artefact: Artefact, stated: int, rows: int) -> Iterator[str]:
    """Whether estimated costs have taken the place of stated ones, or the reverse."""
    sources = version.data["cost_sources"]
    trained = sum(sources.values())
    # A row that had only its own cost of a mistake was decided with estimates.
    estimated_then = sources.get("misclassification", 0)
    if artefact.limit_costs == "stated":
        other_kind = "estimated"
        now = Rate(rows - stated, rows)
        then = Rate(estimated_then, trained)
    else:
        other_kind = "stated"
        now = Rate(stated, rows)
        then = Rate(trained - estimated_then, trained)
    share_now = now.errors / now.among
    share_then = then.errors / then.among
    if share_now - share_then >= MIN_SOURCE_CHANGE and chance_of_gap(now, then) < LEVEL:
        yield f"{share_now:.0%} have {other_kind} costs, against {share_then:.0%} in training"


def shifts_from_profile(then: StakeProfile, stakes: NDArray) -> Iterator[Shift]:
    """Two-sample t-tests on the logarithms, so each factor is a ratio of geometric means."""
    rows = len(stakes)
    if rows < MIN_ROWS:
        return
    logs = log_stakes(stakes, then.floors)
    gaps = logs.mean(axis=0) - then.means
    # A small sample may lack the rare amounts, and so understate its variance.
    variances = np.maximum(logs.var(axis=0, ddof=1), then.variances)
    errors = np.sqrt(variances / rows + np.array(then.variances) / then.rows)
    for measure, gap, error in zip(MEASURES, gaps, errors, strict=True):
        yield Shift(measure, math.exp(gap), _p_value(gap, error, rows))


def shifts_from_estimates(
    stakes: NDArray, estimates: NDArray, highest: NDArray, training_rows: int
) -> Iterator[Shift]:
    """Paired t-tests of the gains and the losses. In training, the estimates had the same totals.

    `highest` are the largest gain and loss in training.
    """
    rows = len(stakes)
    differences = stakes - estimates
    variances = differences.var(axis=0, ddof=1) * (1 / rows + 1 / training_rows)
    # A few large loans may hold much of the money. This allows for a sample that lacks them.
    errors = np.sqrt(variances + (2 * highest / rows) ** 2)
    factors = stakes.sum(axis=0) / estimates.sum(axis=0)
    for place, gap in enumerate(differences.mean(axis=0)):
        yield Shift(MEASURES[place], factors[place], _p_value(gap, errors[place], rows))


def _shifts_from_cost_model(
    version: Version, artefact: Artefact, rows: Sequence[Row]
) -> Iterator[Shift]:
    """For a version that stored no profile. Its cost model knows what such applicants cost."""
    encoder = artefact.scorer.encoder
    cost_model = artefact.scorer.cost_model
    # An estimate is rough if a feature was left out or erased.
    names = set(artefact.encoded_names)
    complete = [row for row in rows if names <= row.application["features"].keys()]
    if len(complete) < MIN_ROWS:
        return
    applications = [row.application for row in complete]
    columns = {name: read_feature(artefact, name, applications) for name in encoder.types}
    estimates = cost_model.stakes(encoder.encode(columns))
    training_rows = min(version.convergence["rows"], COST_MODEL_ROWS)
    yield from shifts_from_estimates(
        _stakes(complete), estimates, cost_model.highest, training_rows
    )


def _cost_model_knows_the_costs(database: Database, version: Version) -> bool:
    """A revision keeps the fit's cost model, despite a new formula or a guarantee's loans."""
    if version.guarantee_data:
        return False
    if not (version.fitted_in and version.data["cost_sources"].get("formula")):
        return True
    with database.read() as connection:
        fit = stored_record(connection, version.model, version.fitted_in)
    return fit["cost_formula"] == version.cost_formula


def _stakes(rows: Sequence[Row]) -> NDArray:
    """Each decision's gain and loss, before the policy's `adjust`."""
    stated = (row.reply.get("costs_before_adjust") or row.reply["costs"] for row in rows)
    four_costs = [[costs[name] for name in COST_NAMES] for costs in stated]
    return reduce_costs(four_costs) if four_costs else np.empty((0, 2))


def _p_value(gap: float, standard_error: float, rows: int) -> float:
    """Two-sided. If all applicants have the same costs, any gap is beyond chance."""
    if not standard_error:
        return 0.0
    return float(2 * scipy.special.stdtr(rows - 1, -abs(gap) / standard_error))


def is_large(shift: Shift) -> bool:
    return shift.p_value < LEVEL and not 1 / MIN_FACTOR < shift.factor < MIN_FACTOR


def _large_shifts(shifts: Iterator[Shift]) -> Iterator[str]:
    for shift in filter(is_large, shifts):
        way = "higher" if shift.factor > 1 else "lower"
        yield f"the {shift.measure} are {abs(shift.factor - 1):,.0%} {way}"


def _worded(version: Version, findings: list[str], rows: int) -> str:
    limits = [
        f"{name} {100 * limit:g}%"
        for name, limit in version.policy["limits"].items()
        if name not in ("method", "confidence")
    ]
    noun = "guarantee" if version.policy["limits"].get("confidence") else "limit"
    return (
        f"The {noun} of version {version.version} on {' and '.join(limits)} may no longer hold, "
        f"since it was placed with other costs. Among {rows:,} recent applications, "
        f"{'; '.join(findings)}. Check what callers send. If the costs have really changed, "
        "train again with today's costs, or revise to a limit that holds at any costs, "
        "such as bad_approved with the method cutoff."
    )
