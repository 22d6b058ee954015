"""The back-test flow, from a claimed job to its result. It runs in a child process."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection

from cssvm.limits import NEGATIVE, Referral
from cssvm.tuned import Report
from service.core.errors import InvalidInput
from service.core.iteration import chunks
from service.core.notices import notice
from service.core.values import Value
from service.data.snapshots import get_snapshot
from service.decisions.engine import ACTIONS, decide
from service.decisions.inputs import read_feature, read_inputs
from service.models.artefacts import Artefact
from service.models.record import special_values_of
from service.models.registry import Registry
from service.models.versions import get_version
from service.platform.db.engine import Database
from service.platform.jobs.queue import ClaimedJob
from service.portfolio.backtests.figures import Decided, figures
from service.portfolio.backtests.notes import first_refusal, notes
from service.portfolio.backtests.schemas import BacktestGroup, BacktestRequest, BacktestResult
from service.portfolio.backtests.sources import (
    Record,
    dataset_records,
    decision_records,
    latest_decisions,
    training_rows,
)
from service.settings import Settings
from service.training.evaluation.value_groups import groups_of_any_values

ROWS_AT_ONCE = 2000
LOANS = pl.Schema(
    {"application_id": pl.String, "good": pl.Boolean}
    | dict.fromkeys(("misclassification", "realised_profit", "amount"), pl.Float64)
)


def run_backtest(
    database: Database, claim: ClaimedJob, progress: Report, _: Settings
) -> tuple[BacktestResult, bytes]:
    """The result, and the swapped applications as Parquet."""
    request, registry = BacktestRequest(**claim.request), Registry(database)
    artefacts = [registry.load(claim.model, number) for number in request.versions]
    parts: list[list[pl.DataFrame]] = [[], []]
    groups: dict[str, list[Value]] = {name: [] for name in request.groups or ()}
    with database.read() as connection:
        newer = get_version(connection, claim.model, request.versions[1])
        trained_on = _training_rows(connection, claim.model, request.versions)
        for records in _in_parts(*_records(connection, claim, request), progress):
            loans = _loans(artefacts[1], records, request.amount or "amount")
            for own, artefact, known in zip(parts, artefacts, trained_on, strict=True):
                seen = [each.application_id in known or each.content in known for each in records]
                decided = _decide(artefact, records).with_columns(in_training=pl.Series(seen))
                own.append(decided.hstack(loans))
            for name, column in groups.items():
                column += read_feature(artefacts[1], name, (each.sent for each in records))

    first, second = (
        Decided(number, artefact.rule.referral or Referral(), pl.concat(own))
        for number, artefact, own in zip(request.versions, artefacts, parts, strict=True)
    )
    kept = (first.rows["refused"].is_null() & second.rows["refused"].is_null()).to_numpy()
    if not kept.any():
        raise InvalidInput(notice("applications_skipped.all", first=first_refusal(first, second)))
    skipped = np.count_nonzero(~kept)
    refusal = first_refusal(first, second) if skipped else None
    first, second = first.take(kept), second.take(kept)
    notices = notes(first, second, of_decisions=not claim.dataset)
    if refusal:
        notices.append(notice("applications_skipped", count=skipped, first=refusal))
    result = BacktestResult(
        **figures(first, second),
        skipped=skipped,
        groups=[
            BacktestGroup(feature=name, group=label, **figures(first.take(rows), second.take(rows)))
            for name, column in groups.items()
            for label, rows, _ in groups_of_any_values(
                list(compress(column, kept)), special_values_of(newer.options, name)
            )
        ],
        notes=[each.text for each in notices],
        notices=notices,
    )
    return result, _swapped(first, second)


def _records(
    connection: Connection, claim: ClaimedJob, request: BacktestRequest
) -> tuple[Iterator[Record], int]:
    if claim.dataset:
        snapshot = get_snapshot(connection, claim.dataset, claim.snapshot)
        return dataset_records(connection, snapshot), sum(snapshot.summary.outcomes.values())
    ids = list(connection.scalars(latest_decisions(claim.model, request)))
    return decision_records(connection, ids), len(ids)


def _in_parts(
    records: Iterable[Record], count: int, progress: Report
) -> Iterator[Sequence[Record]]:
    for done, part in enumerate(chunks(records, ROWS_AT_ONCE)):
        progress(done * ROWS_AT_ONCE / count)
        yield part


def _training_rows(connection: Connection, model: str, numbers: list[int]) -> list[set[str]]:
    first, second = (get_version(connection, model, each) for each in numbers)
    rows = training_rows(connection, first)
    is_same = first.data["sha256"] == second.data["sha256"]
    return [rows, rows if is_same else training_rows(connection, second)]


def _decide(artefact: Artefact, records: Sequence[Record]) -> pl.DataFrame:
    """As /predict would, but with no reasons. `refused` is why it would not, or else null."""
    sent = [each.sent for each in records]
    names = set().union(*(each["features"] for each in sent))
    read = read_inputs(artefact, sent, also_known=names)
    decisions = decide(artefact, read.inputs)
    costs = decisions.costs_before_adjust
    expected = replace(decisions.cases, costs=costs).expected_costs(artefact.rule.referral)
    rows = np.arange(len(sent))
    unknown = decisions.verdicts.unknown
    refused = {
        each.row: f"{each.field}: {each.message}" for each in read.faults_with(decisions)[::-1]
    }
    refused |= {row: "its row is damaged" for row, each in enumerate(records) if each.damaged}

    def texts(by_row: Mapping[Any, str]) -> pl.Series:
        return pl.Series([by_row.get(row) for row in range(len(sent))], dtype=pl.String)

    return pl.DataFrame(
        {
            "action": decisions.actions.astype(int),
            "probability_bad": decisions.assessment.probability_negative,
            "gain": costs[:, 2] - costs[:, 0],
            "loss": costs[:, 1] - costs[:, 3],
            "expected_profit": expected[:, NEGATIVE] - expected[rows, decisions.actions],
            "unknown_rule": texts({row: artefact.overlay.rules[at].name for at, row in unknown}),
            "unknown_cause": texts({row: str(why) for (_, row), why in unknown.items()}),
            "refused": texts(refused),
        }
    )


def _loans(artefact: Artefact, records: Sequence[Record], amount: str) -> pl.DataFrame:
    """What is the same for both versions."""
    rows = [
        (
            each.application_id,
            each.outcome and each.outcome == "good",
            each.misclassification,
            each.realised_profit,
            None if isinstance(lent, str) else lent,
        )
        for each, lent in zip(
            records, read_feature(artefact, amount, (each.sent for each in records)), strict=True
        )
    ]
    return pl.DataFrame(rows, LOANS, orient="row")


def _swapped(first: Decided, second: Decided) -> bytes:
    columns = {"application_id": first.rows["application_id"]}
    for label, each in (("first", first), ("second", second)):
        columns[f"{label}_decision"] = each.rows["action"].replace_strict(ACTIONS)
        columns[f"{label}_probability_bad"] = each.rows["probability_bad"]
    columns |= {name: first.rows[name] for name in ("amount", "gain", "loss", "realised_profit")}
    columns["outcome"] = first.rows["good"].replace_strict(
        {True: "good", False: "bad"}, default=None
    )
    content = io.BytesIO()
    pl.DataFrame(columns).filter(first.rows["action"] != second.rows["action"]).write_parquet(
        content
    )
    return content.getvalue()
