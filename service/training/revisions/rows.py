"""The rows that a revision uses: those of the training, and later loans for a guarantee."""

import numpy as np
import polars as pl
from sqlalchemy import Connection

from cssvm.tuned import counts_are_even
from service.core.application import ENDED
from service.core.derived import DerivedFeatures
from service.core.errors import Fault, InvalidInput, invalid
from service.core.formatting import quote
from service.core.notices import Notice, notice
from service.core.policy import LIMIT_NAMES, Limits
from service.core.training_data import TrainingData
from service.data.reading.summary import Summary
from service.data.snapshots import Snapshot, as_frame, get_snapshot, read_rows
from service.models.versions import get_model
from service.training.book_reading import watched_to_horizon
from service.training.data import read_training_data
from service.training.incomplete_months import complete_months
from service.training.own_approvals import declined_share, find_own_approvals
from service.training.revisions.plan import Plan

CONTENT = ("features", "outcome")
# New rows match used ones about as often as used ones match each other. These allow for chance.
MAX_COPIED = 0.02
CHANCE_FACTOR = 2
# Once a data set is used, so are its open loans. Without their early defaults they look too safe.
IS_SPENT = pl.col("outcome").is_in(ENDED).fill_null(pl.col("applied_at").is_not_null())


def training_snapshot(connection: Connection, plan: Plan) -> Snapshot:
    return get_snapshot(connection, plan.root.data["dataset"], plan.root.data["snapshot"])


def read_frame(connection: Connection, snapshot: Snapshot, summary: Summary) -> pl.DataFrame:
    """With the features that `summary` has."""
    rows = read_rows(connection, snapshot, with_erased=True)
    return as_frame((row for _, row in rows), summary)


def later_loans(
    connection: Connection, plan: Plan, later: Snapshot, set_the_level: list[str]
) -> TrainingData:
    """Those with an outcome, whose id no fit, recalibration or earlier guarantee used."""
    trained_on = training_snapshot(connection, plan)
    summary = trained_on.summary
    check_features(plan, summary, later, "dataset")
    horizon = plan.root.loan_ages["horizon_months"] if plan.root.loan_ages else None
    as_stored = read_frame(connection, later, summary)
    frame = watched_to_horizon(complete_months(as_stored, later.summary), horizon)
    is_new = frame["outcome"].is_in(ENDED).fill_null(False)
    is_new &= ~frame["application_id"].is_in(set_the_level)
    for snapshot in (trained_on, *_later_loans_used(connection, plan)):
        used = read_frame(connection, snapshot, summary).filter(IS_SPENT)
        is_new &= ~frame["application_id"].is_in(used["application_id"].implode())
        check_is_no_copy(frame.filter(is_new), used, later, snapshot)
    is_own = _own_approvals(connection, plan, later, as_stored) & is_new
    # Blanking the outcome leaves a row out, and keeps the others' places for error messages.
    frame = frame.with_columns(outcome=pl.when(is_new & ~is_own).then("outcome"))
    assert plan.options.policy.limits
    advice = [notice("too_few_for_guarantee.own_approvals")] if is_own.any() else []
    if horizon and as_stored["outcome"].null_count() > later.summary.erased:
        advice.append(notice("too_few_for_guarantee.later_watched", horizon=horizon))
    _check_enough(frame["outcome"].drop_nulls(), plan.options.policy.limits, later, advice)
    data, _ = read_training_data(frame, summary.types, plan.options)
    if not counts_are_even(plan.options.policy.limits.for_library(), data.good, data.counts):
        raise InvalidInput(
            "A guarantee needs the same weight for all the rows that a limit counts."
        )
    return data


def _own_approvals(
    connection: Connection, plan: Plan, later: Snapshot, frame: pl.DataFrame
) -> pl.Series:
    """A mask of them. A limit that holds among approvals need not hold among applicants."""
    model = plan.root.model
    places = find_own_approvals(connection, model, later, frame)
    is_selective = len(places) and declined_share(connection, model)
    return pl.Series(np.isin(np.arange(1, len(frame) + 1), places if is_selective else []))


def check_is_no_copy(new: pl.DataFrame, used: pl.DataFrame, later: Snapshot, of: Snapshot) -> None:
    """Leaving out the rows that match would bias the test, since common applicants match most."""
    new_hashes = new.select(CONTENT).hash_rows()
    used_hashes = used.select(CONTENT).hash_rows()
    matches = int(new_hashes.is_in(used_hashes.implode()).sum())
    by_chance = int(used_hashes.is_duplicated().sum()) / max(len(used), 1)
    if matches > MAX_COPIED * len(new) + CHANCE_FACTOR * by_chance * len(new):
        raise InvalidInput(
            f"{matches:,} loans of {later.name!r} equal a loan of {of.name!r} in all but their id. "
            "A loan cannot be used twice, so import later loans only."
        )


def _later_loans_used(connection: Connection, plan: Plan) -> list[Snapshot]:
    snapshots = []
    if dataset := plan.recalibration_dataset:
        snapshots.append(get_snapshot(connection, *dataset))
    for version in get_model(connection, plan.root.model).versions:
        used = version.guarantee_data
        if used and version.fitted_in == plan.root.version:
            snapshots.append(get_snapshot(connection, used["dataset"], used["snapshot"]))
    return snapshots


def check_features(plan: Plan, summary: Summary, later: Snapshot, field: str) -> None:
    types = later.summary.types
    faults = []
    derived = DerivedFeatures(plan.options.derived or {})
    for name in derived.sources(feature["name"] for feature in plan.root.features):
        if name not in types:
            faults.append(Fault(None, field, f"lacks the feature {quote(name)}"))
    for name, kind in summary.types.items():
        if kind and types.get(name) not in (kind, None):
            message = f"has {quote(name)} as a {types[name]}, but in training it was a {kind}"
            faults.append(Fault(None, field, message))
    if faults:
        raise invalid(faults)


def _check_enough(
    outcomes: pl.Series, limits: Limits, later: Snapshot, advice: list[Notice]
) -> None:
    bad, good = np.bincount((outcomes == "good").to_numpy(), minlength=2).tolist()
    counted = {
        "bad_approved": (bad, "bad loans"),
        "good_declined": (good, "good loans"),
        "error_among_decided": (bad + good, "loans"),
    }
    for name, limit in limits.given().items():
        found, kind = counted[name]
        needed = limits.for_library().fewest_rows(LIMIT_NAMES[name])
        if found < needed:
            asked = {"limit": limit, "confidence": limits.confidence, "dataset": later.name}
            rows = {"kind": kind, "needed": needed, "found": found}
            refusal = InvalidInput(notice("too_few_for_guarantee.later", name, **asked, **rows))
            for sentence in advice:
                refusal = refusal.with_advice(sentence)
            raise refusal
