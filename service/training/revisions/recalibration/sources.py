"""Reading the loans that may set a level: those of a data set, or the model's own."""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection

from service.core.application import ENDED
from service.core.costs import four_costs
from service.core.fields import trimmed
from service.core.loan_ages import DefaultCurve, LoanDates, as_days
from service.data.reading.frames import as_record, to_stored
from service.data.snapshots import Snapshot, as_frame, get_snapshot, read_rows
from service.decisions.inputs import Sent
from service.decisions.loan_timing import AgedLoans, Timing
from service.decisions.loans import Loan, all_loans, known_or_now
from service.platform.db.tables import decisions
from service.training.data import sampling_weights
from service.training.incomplete_months import complete_months, rows_to_train_on
from service.training.open_loans import LoanStates
from service.training.revisions.plan import Plan
from service.training.revisions.rows import (
    check_features,
    check_is_no_copy,
    read_frame,
    training_snapshot,
)

# Of a larger book, a random sample is scored. More loans would not change the level.
MAX_OWN_LOANS = 200_000
FIELD = "recalibrate.dataset"


class OfferedLoans(NamedTuple):
    """One entry for each row of the source, whether it may be used or not."""

    applications: list[Sent]
    states: LoanStates
    counts: NDArray
    in_training: NDArray
    # None if it is not known, or if the loans' ages are not.
    curve: DefaultCurve | None


def loans_of_dataset(connection: Connection, plan: Plan, later: Snapshot) -> OfferedLoans:
    trained_on = training_snapshot(connection, plan)
    check_features(plan, trained_on.summary, later, FIELD)
    frame = as_frame((row for _, row in read_rows(connection, later)), trained_on.summary)
    frame = complete_months(frame, later.summary)
    training = _loans_of_training(connection, plan, trained_on)
    in_training = frame["application_id"].is_in(training["application_id"].implode())
    has_ended = pl.col("outcome").is_in(ENDED)
    new_endings = frame.filter(~in_training & has_ended)
    check_is_no_copy(new_endings, training.filter(has_ended), later, trained_on)

    states = LoanStates.of(frame)
    shares = (plan.root.loan_ages or {}).get("default_curve")
    # Only the dates of endings show up to which day the outcomes are known.
    curve = DefaultCurve(shares) if shares and states.has_ages else None
    counts = _weights(frame, plan.options.weight_feature, later, states.is_loan)
    return OfferedLoans(applications_of(frame), states, counts, in_training.to_numpy(), curve)


def own_loans(connection: Connection, plan: Plan) -> OfferedLoans:
    """Those that any version granted, as far as their outcomes are known, as in monitoring."""
    model = plan.root.model
    known = known_or_now(connection, model)
    was_granted = decisions.c.created_at <= known.reported_at
    granted = all_loans(connection, model, was_granted, with_application=True)
    loans = _sample(loan for loan in granted if loan.start <= known.day)
    training = _loans_of_training(connection, plan, training_snapshot(connection, plan))
    used_ids = set(training["application_id"])
    in_training = np.array([trimmed(loan.application_id) in used_ids for loan in loans], bool)

    as_of = np.datetime64(known.day)
    dates = LoanDates(
        started=as_days([loan.start for loan in loans]),
        ended=as_days([loan.outcome_at and loan.ended_by for loan in loans]),
        is_good=np.array([loan.outcome == "good" for loan in loans], bool),
        is_bad=np.array([loan.outcome == "bad" for loan in loans], bool),
    )
    states = LoanStates.on(dates, as_of, np.ones(len(loans), bool))
    curve = Timing.of(plan.root.loan_ages, AgedLoans.of(loans, as_of)).curve
    applications: list[Sent] = [loan.application for loan in loans]
    return OfferedLoans(applications, states, np.ones(len(loans)), in_training, curve)


def ids_that_set_the_level(connection: Connection, plan: Plan) -> list[str]:
    """For the recalibration that the revision makes or keeps. It may name a few more."""
    if dataset := plan.recalibration_dataset:
        snapshot = get_snapshot(connection, *dataset)
        return [row[0] for _, row in read_rows(connection, snapshot, with_features=False)]
    kept = None if plan.recalibrate else plan.parent.recalibration
    if kept and kept["source"] == "outcomes":
        return [
            trimmed(loan.application_id)
            for loan in all_loans(connection, plan.root.model)
            if kept["first_start"] <= loan.start <= kept["as_of"]
        ]
    if plan.recalibrate and plan.recalibrate.outcomes:
        return [trimmed(loan.application_id) for loan in all_loans(connection, plan.root.model)]
    return []


def applications_of(frame: pl.DataFrame) -> list[Sent]:
    """The rows as they would reach /predict."""
    applications: list[Sent] = []
    for record in map(as_record, to_stored(frame).iter_rows()):
        application = {"features": record["features"]}
        if record["costs"] and four_costs(record["costs"]):
            application["costs"] = record["costs"]
        applications.append(application)
    return applications


def _loans_of_training(connection: Connection, plan: Plan, snapshot: Snapshot) -> pl.DataFrame:
    """Its open loans too, even if it left them out: having lasted, they are safer than most.

    Only whole months that it left out are as good as new.
    """
    frame = read_frame(connection, snapshot, snapshot.summary)
    frame, _ = rows_to_train_on(frame, snapshot.summary)
    ages = plan.root.loan_ages or {}
    states = LoanStates.of(frame, plan.fit_options.as_of)
    if ages.get("treatment") != "mature_months":
        return frame.filter(states.is_loan)
    months = states.dates.started.astype("datetime64[M]")
    states = replace(states, as_of=np.datetime64(ages["as_of"], "D"))
    in_used_month = np.isin(months, months[states.used("mature_months")])
    return frame.filter(states.is_loan & (in_used_month | ~states.has_start))


def _weights(frame: pl.DataFrame, name: str | None, later: Snapshot, is_loan: NDArray) -> NDArray:
    """A data set without the training's column of weights is no sample: each loan counts once."""
    counts = np.ones(len(frame))
    if name and later.summary.types.get(name):
        counts[is_loan] = sampling_weights(frame.with_row_index("place", 1).filter(is_loan), name)
    return counts


def _sample(loans: Iterable[Loan]) -> list[Loan]:
    """Oldest first."""
    rng = np.random.default_rng(0)
    sample = heapq.nsmallest(MAX_OWN_LOANS, loans, key=lambda _: rng.random())
    return sorted(sample, key=lambda loan: loan.row_id)
