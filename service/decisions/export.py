"""Decisions as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from service.db.engine import Database
from service.db.paging import MAX_PAGE_SIZE
from service.decisions.schemas import (
    Decision,
    DecisionFilters,
    DecisionQuery,
    Prediction,
    StoredDecision,
)
from service.decisions.store import list_decisions
from service.domain.costs import COST_NAMES
from service.domain.csv_writer import escape_formula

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
    *("outcome", "realised_profit"),
)


def write_csv(predictions: Iterable[Prediction], out: TextIO, refers: bool = False) -> None:
    header = [name for name in HEADER if refers or name != "expected_cost_refer"]
    writer = csv.writer(out)
    writer.writerow(header)
    for prediction in predictions:
        for decision in prediction.decisions:
            cells = dict(prediction) | _cells(decision)
            writer.writerow([escape_formula(cells.get(name)) for name in header])


def stored_rows(database: Database, query: DecisionQuery) -> Iterator[Iterable[object]]:
    """The header, then the rows. A slow reader holds no connection between pages."""
    yield STORED_HEADER
    filters = DecisionFilters(**query.model_dump(), limit=MAX_PAGE_SIZE, cursor="0")
    while filters.cursor:
        with database.read() as connection:
            page = list_decisions(connection, filters)
        yield from (map(_stored_cells(each).get, STORED_HEADER) for each in page.items)
        filters.cursor = page.next


def _cells(decision: Decision) -> dict[str, Any]:
    expected = {f"expected_cost_{action}": cost for action, cost in decision.expected_costs.items()}
    reasons = " ".join(reason.text for reason in decision.reasons)
    return vars(decision) | expected | {"warnings": " ".join(decision.warnings), "reasons": reasons}


def _stored_cells(stored: StoredDecision) -> dict[str, Any]:
    cells = _cells(stored) | stored.costs | {"created_at": stored.created_at.isoformat()}
    if stored.reviews:
        cells |= {
            "reviewed_by": stored.reviews[-1].created_by,
            "review_note": stored.reviews[-1].note,
        }
    if ended := stored.outcome:
        cells |= {"outcome": ended.outcome, "realised_profit": ended.realised_profit}
    return cells
