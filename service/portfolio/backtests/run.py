"""The back-test flow, from a claimed job to its result. It runs in a child process."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection

from cssvm.limits import Referral
from cssvm.tuned import Report
from service.core.application import NOT_TAKEN_UP
from service.core.errors import InvalidInput
from service.core.iteration import chunks
from service.core.notices import Notice, notice
from service.core.overlay import ACTION_CODES
from service.core.values import Value
from service.data.snapshots import get_snapshot
from service.decisions.engine import ACTIONS, decide
from service.decisions.inputs import read_feature, read_inputs
from service.decisions.loans import known_or_now, unreported_ids
from service.models.artefacts import Artefact
from service.models.record import special_values_of
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import get_version
from service.platform.db.engine import Database
from service.platform.jobs.queue import ClaimedJob
from service.portfolio.backtests.endings import TestedLoans, loan_dates
from service.portfolio.backtests.figures import VersionRun, figures, first_refusal, notes
from service.portfolio.backtests.schemas import BacktestGroup, BacktestRequest, BacktestResult
from service.portfolio.backtests.sources import (
    Record,
    dataset_records,
    decision_records,
    tested_decisions,
    training_rows,
)
from service.settings import Settings
from service.training.evaluation.value_groups import groups_of_any_values
from service.training.incomplete_months import complete_months
from service.training.open_loans import LoanStates

ROWS_AT_ONCE = 2000
LOANS = pl.Schema(
    {"application_id": pl.String, "good": pl.Boolean, "is_open": pl.Boolean}
    | dict.fromkeys(("misclassification", "realised_profit", "amount"), pl.Float64)
    | dict.fromkeys(("applied_at", "outcome_at"), pl.String)
)


def run_backtest(
    database: Database, claim: ClaimedJob, progress: Report, _: Settings
) -> tuple[BacktestResult, bytes]:
    """The result, and the swapped applications as Parquet."""
    request = BacktestRequest(**claim.request)
    registry = Registry(database)
    artefacts = [registry.load(claim.model, number) for number in request.versions]
    with database.read() as connection:
        versions = [get_version(connection, claim.model, number) for number in request.versions]
        trained_on = _training_rows(connection, *versions)
        records, count = _records(connection, claim, request)
        parts = _in_parts(records, count, progress)
        (first, second), groups = _run_both(request, artefacts, trained_on, parts)

    # An application that either version refuses is left out for both.
    kept = (first.rows["refused"].is_null() & second.rows["refused"].is_null()).to_numpy()
    skipped = np.count_nonzero(~kept)
    refusal = first_refusal(first, second) if skipped else None
    if not kept.any():
        raise InvalidInput(notice("applications_skipped.all", first=refusal))
    first = first.take(kept)
    second = second.take(kept)
    groups = {name: list(compress(column, kept)) for name, column in groups.items()}

    with database.read() as connection:
        loans, on_source = _tested_loans(connection, claim, versions, first.rows)
    whole = _weighted(first, second, loans, np.ones(len(first.rows), bool))
    on_open_loans = on_source + loans.notes(whole[0].rows)
    notices = notes(*whole, on_open_loans, of_decisions=not claim.dataset)
    if refusal:
        notices.append(notice("applications_skipped", count=skipped, first=refusal))
    result = BacktestResult(
        **figures(*whole),
        horizon_months=loans.horizon,
        skipped=skipped,
        groups=list(_by_group(first, second, loans, groups, versions[1])),
        notes=[note.text for note in notices],
        notices=notices,
    )
    return result, _swapped(first, second)


def _run_both(
    request: BacktestRequest,
    artefacts: list[Artefact],
    trained_on: list[set[str]],
    parts: Iterable[Sequence[Record]],
) -> tuple[list[VersionRun], dict[str, list[Value]]]:
    """Each version's decisions, and the values of the features to group by."""
    frames: list[list[pl.DataFrame]] = [[], []]
    groups: dict[str, list[Value]] = {name: [] for name in request.groups or ()}
    for records in parts:
        loans = _loans(artefacts[1], records, request.amount or "amount")
        for own_frames, artefact, known in zip(frames, artefacts, trained_on, strict=True):
            seen = [record.application_id in known or record.content in known for record in records]
            decided = _decide(artefact, records).with_columns(in_training=pl.Series(seen))
            own_frames.append(decided.hstack(loans))
        for name, column in groups.items():
            column += read_feature(artefacts[1], name, (record.sent for record in records))
    runs = [
        VersionRun(number, artefact.rule.referral or Referral(), pl.concat(own_frames))
        for number, artefact, own_frames in zip(request.versions, artefacts, frames, strict=True)
    ]
    return runs, groups


def _tested_loans(
    connection: Connection, claim: ClaimedJob, versions: list[Version], rows: pl.DataFrame
) -> tuple[TestedLoans, list[Notice]]:
    """The loans among the rows, and notes on the open ones that a data set's import left out."""
    horizons = [(version.loan_ages or {}).get("horizon_months") for version in versions]
    horizon = min(filter(None, horizons), default=None)
    if not claim.dataset:
        known = known_or_now(connection, claim.model)
        is_unreported = rows["application_id"].is_in(unreported_ids(connection, claim.model, known))
        dates = loan_dates(rows.with_columns(is_open=pl.col("is_open") & ~is_unreported))
        return TestedLoans.of(LoanStates.of(dates, known.day), horizon), []

    dates = loan_dates(rows)
    summary = get_snapshot(connection, claim.dataset, claim.snapshot).summary
    states = LoanStates.of(complete_months(dates, summary))
    left_out = LoanStates.of(dates).loans - states.loans
    found = [notice("many_still_open.not_imported", count=left_out)] if left_out else []
    return TestedLoans.of(states, horizon), found


def _weighted(
    first: VersionRun, second: VersionRun, loans: TestedLoans, chosen: NDArray
) -> tuple[VersionRun, VersionRun]:
    """The runs on the chosen rows, whose endings then stand for the open loans among them."""
    action_pairs = (len(ACTIONS) * first.rows["action"] + second.rows["action"]).to_numpy()
    rows = second.rows.with_columns(loans.seen_good)
    measured = loans.weights(rows, action_pairs, chosen).with_columns(
        loans.seen_good.filter(chosen)
    )
    return first.take(chosen).beside(measured), second.take(chosen).beside(measured)


def _by_group(
    first: VersionRun,
    second: VersionRun,
    loans: TestedLoans,
    columns: dict[str, list[Value]],
    version: Version,
) -> Iterator[BacktestGroup]:
    """The figures for each group of each feature. Special values are those of `version`."""
    for name, column in columns.items():
        for group in groups_of_any_values(column, special_values_of(version.options, name)):
            own = figures(*_weighted(first, second, loans, group.rows))
            yield BacktestGroup(feature=name, group=group.label, **own)


def _records(
    connection: Connection, claim: ClaimedJob, request: BacktestRequest
) -> tuple[Iterator[Record], int]:
    """The applications to test on, and their number."""
    if claim.dataset:
        snapshot = get_snapshot(connection, claim.dataset, claim.snapshot)
        count = snapshot.summary.rows - snapshot.summary.outcomes.get(NOT_TAKEN_UP, 0)
        return dataset_records(connection, snapshot), count
    ids = list(connection.scalars(tested_decisions(claim.model, request)))
    return decision_records(connection, ids), len(ids)


def _in_parts(
    records: Iterable[Record], count: int, progress: Report
) -> Iterator[Sequence[Record]]:
    for done, part in enumerate(chunks(records, ROWS_AT_ONCE)):
        progress(done * ROWS_AT_ONCE / count)
        yield part


def _training_rows(connection: Connection, first: Version, second: Version) -> list[set[str]]:
    rows = training_rows(connection, first)
    is_same = first.data["sha256"] == second.data["sha256"]
    return [rows, rows if is_same else training_rows(connection, second)]


def _decide(artefact: Artefact, records: Sequence[Record]) -> pl.DataFrame:
    """Decide as /predict would, but with no reasons. `refused` says why it would not."""
    sent = [record.sent for record in records]
    names = set().union(*(application["features"] for application in sent))
    read = read_inputs(artefact, sent, also_known=names)
    decisions = decide(artefact, read.inputs)
    costs = decisions.costs_before_adjust
    actions = decisions.actions.astype(int)
    reviews = list(map(_review_of, records, actions))
    unknown = decisions.verdicts.unknown
    # In reverse, so that a row's first fault is kept.
    faults = reversed(read.faults_with(decisions))
    refused = {fault.row: f"{fault.field}: {fault.message}" for fault in faults}
    refused |= {row: "its row is damaged" for row, record in enumerate(records) if record.damaged}

    def texts(by_row: Mapping[Any, str]) -> pl.Series:
        return pl.Series([by_row.get(row) for row in range(len(sent))], dtype=pl.String)

    return pl.DataFrame(
        {
            "action": actions,
            "review": pl.Series(reviews, dtype=pl.Int64),
            "probability_bad": decisions.assessment.probability_negative,
            "gain": costs[:, 2] - costs[:, 0],
            "loss": costs[:, 1] - costs[:, 3],
            "unknown_rule": texts({row: artefact.overlay.rules[at].name for at, row in unknown}),
            "unknown_cause": texts({row: str(why) for (_, row), why in unknown.items()}),
            "refused": texts(refused),
        }
    )


def _review_of(record: Record, action: int) -> int | None:
    """A stored review settles a referral. It also overrides the action that it overrode then."""
    if record.reviewed and ACTIONS[action] in ("refer", record.decided):
        return ACTION_CODES.get(record.reviewed)
    return None


def _loans(artefact: Artefact, records: Sequence[Record], amount: str) -> pl.DataFrame:
    """The columns that are the same for both versions."""
    amounts = read_feature(artefact, amount, (record.sent for record in records))
    rows = [
        (
            record.application_id,
            record.outcome and record.outcome == "good",
            record.is_open_loan,
            record.misclassification,
            record.realised_profit,
            None if isinstance(lent, str) else lent,
            record.applied_at,
            record.outcome_at,
        )
        for record, lent in zip(records, amounts, strict=True)
    ]
    return pl.DataFrame(rows, LOANS, orient="row")


def _swapped(first: VersionRun, second: VersionRun) -> bytes:
    """The applications that the versions decide differently, as Parquet."""
    columns = {"application_id": first.rows["application_id"]}
    for label, run in (("first", first), ("second", second)):
        columns[f"{label}_decision"] = run.rows["action"].replace_strict(ACTIONS)
        columns[f"{label}_probability_bad"] = run.rows["probability_bad"]
    columns |= {name: first.rows[name] for name in ("amount", "gain", "loss", "realised_profit")}
    columns["outcome"] = first.rows["good"].replace_strict(
        {True: "good", False: "bad"}, default=None
    )
    swapped = pl.DataFrame(columns).filter(first.rows["action"] != second.rows["action"])
    content = io.BytesIO()
    swapped.write_parquet(content)
    return content.getvalue()
