"""The alert `bad_rate`: a version's loans default more often than it expects at their ages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import Connection

from service.decisions.engine import decide
from service.decisions.inputs import read_inputs
from service.decisions.loan_timing import Timing
from service.decisions.store import FINAL_DECISION
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import stored_record
from service.platform.db.engine import Database
from service.platform.db.tables import IS_ERASED_DECISION, decisions
from service.portfolio.monitoring.cohorts import Cohorts
from service.portfolio.monitoring.drift import sample_decisions
from service.portfolio.monitoring.excess_defaults import Excess, find_excess, first_current_month
from service.portfolio.monitoring.schemas import Alert
from service.portfolio.monitoring.totals import Totals
from service.portfolio.monitoring.vintages import tally


def bad_rate_alerts(
    database: Database, registry: Registry, serving: list[Version], totals: Totals
) -> Iterator[Alert]:
    """`serving` is the live version, and then any challenger.

    The loans are taken as far as their outcomes are known. Time and approvals alone are no news of
    defaults, and must not end an alert.
    """
    if totals.known is None:
        return
    all_loans = totals.cohorts.on(np.datetime64(totals.known.day))
    reported = all_loans.take(~all_loans.is_unreported)
    for version in serving:
        cohorts = _without_doubtful_defaults(reported, version)
        timing = Timing.of(version.loan_ages, cohorts.loans)
        is_own = cohorts.version == version.version
        bad_in_training = bad_loans_behind(version)
        excess = excess_defaults(cohorts.take(is_own), timing, bad_in_training)
        # Or a lender who often makes a new version live would never see a bad book.
        if not excess and version is serving[0] and cohorts.loans.is_bad[~is_own].any():
            book = _as_predicted_by(database, registry, version, cohorts)
            # A recalibration gave the book one level, and another could do no better for a part.
            only_whole = _was_recalibrated_on_outcomes(version)
            excess = excess_defaults(book, timing, bad_in_training, only_whole)
        if excess:
            text = _worded(version, excess, timing)
            yield Alert(kind="bad_rate", subject=f"version {version.version}", text=text)


def _without_doubtful_defaults(cohorts: Cohorts, version: Version) -> Cohorts:
    """An undated default that was reported after the horizon may have come on either side of it.

    Its loan stays, as if it were good. That can only weaken the evidence. Leaving out the vintages
    that have such defaults would choose them by their outcomes.
    """
    horizon = (version.loan_ages or {}).get("horizon_months") or np.inf
    loans = cohorts.loans
    is_doubtful = ~loans.is_dated & (loans.default_age > horizon)
    return cohorts._replace(loans=loans._replace(is_bad=loans.is_bad & ~is_doubtful))


def excess_defaults(
    cohorts: Cohorts, timing: Timing, bad_in_training: float, only_whole: bool = False
) -> Excess | None:
    """Test these loans, whichever versions granted them."""
    timings = dict.fromkeys(np.unique(cohorts.version).tolist(), timing)
    vintages = tally(cohorts, timings)
    return find_excess(vintages, bad_in_training, first_current_month(cohorts), only_whole)


def _recalibration(version: Version) -> dict[str, Any]:
    return version.recalibration or {}


def _was_recalibrated_on_outcomes(version: Version) -> bool:
    return _recalibration(version).get("source") == "outcomes"


def bad_loans_behind(version: Version) -> float:
    """How many bad loans like those that it approves set the version's level."""
    recalibration = _recalibration(version)
    if _was_recalibrated_on_outcomes(version):
        return recalibration["evidence"]["defaults"]
    bad_loans = version.data["bad"]
    if recalibration.get("source") == "dataset":
        bad_loans = recalibration["evidence"]["defaults"]
    share_approved = version.metrics.get("bad_approved")
    return bad_loans if share_approved is None else bad_loans * share_approved


def _as_predicted_by(
    database: Database, registry: Registry, live: Version, cohorts: Cohorts
) -> Cohorts:
    """The loans, with the risk that the live version sees in them. Those it cannot read are out."""
    with database.read() as connection:
        numbers = np.unique(cohorts.version).tolist()
        alike = [number for number in numbers if _predicts_alike(connection, live, number)]
    factors = dict.fromkeys(alike, 1.0)
    if others := [number for number in numbers if number not in alike]:
        count = round(cohorts.loans.counts[np.isin(cohorts.version, others)].sum())
        factors |= _risk_factors(database, registry, live, others, count)
    known = cohorts.take(np.isin(cohorts.version, list(factors)))
    return known._replace(risk=known.risk * [factors[number] for number in known.version.tolist()])


def _predicts_alike(connection: Connection, live: Version, number: int) -> bool:
    record = stored_record(connection, live.model, number)
    has_same_fit = (record.get("fitted_in") or number) == (live.fitted_in or live.version)
    return has_same_fit and record["calibration"] == live.calibration


def _risk_factors(
    database: Database, registry: Registry, live: Version, others: list[int], count: int
) -> dict[int, float]:
    """By version: the live one's probabilities over its own, on a sample of its `count` loans."""
    chosen = (decisions.c.model == live.model) & decisions.c.version.in_(others)
    chosen &= (FINAL_DECISION == "approve") & ~IS_ERASED_DECISION
    with database.read() as connection:
        rows = sample_decisions(connection, chosen, count)
    if not rows:
        return {}
    artefact = registry.load(live.model, live.version)
    applications = [row.application for row in rows]
    names = set().union(*(sent["features"] for sent in applications))
    read = read_inputs(artefact, applications, also_known=names)
    risks_now = decide(artefact, read.inputs).assessment.probability_negative
    risks_then = np.array([row.probability_bad for row in rows])
    versions = np.array([row.version for row in rows])
    faulty = {fault.row for fault in read.faults}
    is_readable = np.array([row not in faulty for row in range(len(rows))])
    factors = {}
    for number in others:
        own = is_readable & (versions == number)
        if risks_then[own].sum():
            factors[number] = risks_now[own].sum() / risks_then[own].sum()
    return factors


def _worded(version: Version, excess: Excess, timing: Timing) -> str:
    period = f"from {excess.first_month} to {excess.last_month}"
    if excess.first_month == excess.last_month:
        period = f"in {excess.first_month}"
    when = "at their ages" if timing.curve else "in their whole lives"
    return (
        f"Of {excess.loans:,} loans that started {period}, {excess.defaults:,} have defaulted. "
        f"Version {version.version} expects {excess.expected:,.1f} {when}. To recalibrate it, "
        'revise it with {"recalibrate": {"outcomes": true}}, or run: '
        f"cssvm models revise {version.model} {version.version} --recalibrate-outcomes"
    )
