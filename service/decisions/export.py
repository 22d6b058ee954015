"""Decisions as CSV or as a workbook, safe to open in a spreadsheet."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import select

from service.core.application import DAY_LENGTH
from service.core.costs import COST_NAMES
from service.core.csv_writer import csv_chunks
from service.core.errors import InvalidInput
from service.core.xlsx_writer import Cell, xlsx_file
from service.decisions.replies import Decision
from service.decisions.schemas import (
    DamagedDecision,
    DecisionFilters,
    DecisionQuery,
    Prediction,
)
from service.decisions.store import Listed, list_decisions
from service.models.artefacts import Artefact
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.paging import MAX_PAGE_SIZE
from service.platform.db.tables import versions

# A column that is named after a field of `Decision` needs no other code.
HEADER = (
    "application_id",
    "decision",
    "probability_bad",
    "score",
    "expected_cost",
    "expected_cost_approve",
    "expected_cost_decline",
    "expected_cost_refer",
    "cost_source",
    "rule",
    "model",
    "version",
    "decision_id",
    "warnings",
    "reasons",
)
# What the record adds to the reply.
STORED_HEADER = (
    *HEADER,
    *COST_NAMES,
    *("created_at", "created_by", "final_decision", "reviewed_by", "review_note"),
    *("outcome", "realised_profit", "points", "reason_codes", "erased"),
    *("reviewed_at", "review_reasons", "damaged", "outcome_at"),
)
# These are there only if some version's policy has that option.
POLICY_COLUMNS = {"risk_grade": "grades", "offers": "offers"}
# Each input has a column after those, whose name starts with this.
INPUT = "input."
TIME_COLUMNS = ("created_at", "reviewed_at", "outcome_at")
# Text that loses nothing as a spreadsheet's number: no leading zero, and at most 15 digits.
PLAIN_NUMBER = re.compile(r"-?(?=.{1,15}\Z)(0|[1-9][0-9]*)(\.[0-9]+)?")
# A finished workbook is held in memory.
MAX_WORKBOOK_ROWS = 100_000


class Columns(NamedTuple):
    header: list[str]
    # Of the inputs that are numbers in every version. A form or a file sends them as text.
    numbers: set[str]


def predictions_csv(
    predictions: Iterable[Prediction], artefacts: Collection[Artefact]
) -> Iterator[str]:
    """`artefacts` are of all the versions that may decide."""
    applies = {
        "expected_cost_refer": any(artefact.refers for artefact in artefacts),
        "points": any(artefact.scorer.kind.has_points for artefact in artefacts),
        "reason_codes": any(
            artefact.reason_codes or artefact.overlay.rules for artefact in artefacts
        ),
        "risk_grade": any(artefact.overlay.grades for artefact in artefacts),
        "offers": any(artefact.overlay.offers for artefact in artefacts),
    }
    names = (*HEADER, "points", "reason_codes", *POLICY_COLUMNS)
    header = [name for name in names if applies.get(name, True)]

    def page(prediction: Prediction) -> pl.DataFrame:
        rows = [dict(prediction) | _cells(decision) for decision in prediction.decisions]
        return _page(header, rows)

    return csv_chunks(header, map(page, predictions), quoting="necessary")


def decisions_csv(database: Database, query: DecisionQuery, excel: bool) -> Iterator[str]:
    header = _stored_columns(database, query).header
    return csv_chunks(header, (_page(header, rows) for rows in _pages(database, query)), excel)


def decisions_xlsx(context: Context, query: DecisionQuery) -> bytes:
    columns = _stored_columns(context.database, query)
    rows = chain.from_iterable(_pages(context.database, query))
    return xlsx_file("Decisions", columns.header, _workbook_rows(columns, rows))


def _workbook_rows(columns: Columns, rows: Iterable[dict[str, Any]]) -> Iterator[list[Cell]]:
    """With true numbers and times, where CSV has their text."""
    readers = dict.fromkeys(columns.numbers, _as_number) | dict.fromkeys(TIME_COLUMNS, _as_time)
    for count, row in enumerate(rows, 1):
        if count > MAX_WORKBOOK_ROWS:
            raise InvalidInput(
                f"A workbook takes at most {MAX_WORKBOOK_ROWS:,} decisions; "
                "choose a shorter period, or export CSV."
            )
        for name, read in readers.items():
            if isinstance(row.get(name), str):
                row[name] = read(row[name])
        yield list(map(row.get, columns.header))


def _as_number(text: str) -> Cell:
    return float(text) if PLAIN_NUMBER.fullmatch(text) else text


def _as_time(text: str) -> Cell:
    try:
        return datetime.fromisoformat(text) if len(text) > DAY_LENGTH else date.fromisoformat(text)
    except ValueError:  # an erasure leaves only a month
        return text


def _stored_columns(database: Database, query: DecisionQuery) -> Columns:
    """The fixed columns, those that some policy calls for, and then the versions' inputs."""
    known = select(versions.c.record["features"], versions.c.record["options"])
    if query.model:
        known = known.where(versions.c.model == query.model)
    names = []
    by_type = defaultdict[str, set[str]](set)
    policy_options: set[str] = set()
    with database.read() as connection:
        for features, options in connection.execute(known.order_by(versions.c.id)):
            own = [feature["name"] for feature in features]
            own += [*options["exclude"], *(options.get("protected") or ())]
            names += [name for name in own if name not in (options.get("derived") or ())]
            for feature in features:
                by_type[feature["type"]].add(INPUT + feature["name"])
            policy_options |= {name for name, value in options["policy"].items() if value}
    of_policy = [name for name, option in POLICY_COLUMNS.items() if option in policy_options]
    header = [*STORED_HEADER, *of_policy, *(INPUT + name for name in dict.fromkeys(names))]
    return Columns(header, by_type["number"] - by_type["category"])


def _pages(database: Database, query: DecisionQuery) -> Iterator[list[dict[str, Any]]]:
    """Each page's rows of cells. A slow reader holds no connection between pages."""
    filters = DecisionFilters(**query.model_dump(), limit=MAX_PAGE_SIZE, cursor="0")
    while filters.cursor:
        with database.read() as connection:
            page = list_decisions(connection, filters)
        yield list(map(_stored_cells, page.items))
        filters.cursor = page.next


def _page(header: Sequence[str], rows: list[dict[str, Any]]) -> pl.DataFrame:
    """The rows as a frame. An input that was sent both as a number and as text becomes text."""
    # Most columns are empty where a model has few of all the models' inputs.
    filled = set().union(*rows)
    empty = pl.repeat(None, len(rows), eager=True)
    columns = {
        name: [row.get(name) for row in rows] if name in filled else empty for name in header
    }
    return pl.DataFrame(columns, strict=False)


def _cells(decision: Decision) -> dict[str, Any]:
    expected = {f"expected_cost_{action}": cost for action, cost in decision.expected_costs.items()}
    reasons = " ".join(reason.text for reason in decision.reasons)
    codes = ", ".join(reason.code for reason in decision.reasons)
    texts = {"warnings": " ".join(decision.warnings), "reasons": reasons, "reason_codes": codes}
    return vars(decision) | expected | texts | {"offers": _offers_as_json(decision)}


def _offers_as_json(decision: Decision) -> str | None:
    if not decision.offers:
        return None
    return json.dumps([offer.model_dump() for offer in decision.offers], ensure_ascii=False)


def _stored_cells(stored: Listed) -> dict[str, Any]:
    if isinstance(stored, DamagedDecision):
        return vars(stored)
    cells = _cells(stored) | stored.costs | {"created_at": stored.created_at.isoformat()}
    for name, value in stored.application["features"].items():
        cells[INPUT + name] = _input(value)
    cells["damaged"] = False
    if stored.reviews:
        last = stored.reviews[-1]
        cells |= {
            "reviewed_by": last.created_by,
            "reviewed_at": last.created_at.isoformat(),
            "review_note": stored.review_note,
            "review_reasons": " ".join(stored.review_reasons),
        }
    if ended := stored.outcome:
        cells |= ended.model_dump(include={"outcome", "outcome_at", "realised_profit"})
    return cells


def _input(value: Any) -> Any:
    """Text, unless it is a number that every spreadsheet holds exactly."""
    if value is None or type(value) in (str, float) or (type(value) is int and abs(value) < 1e15):
        return value
    return json.dumps(value)
