"""Decisions as CSV that is safe to open in a spreadsheet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from cssvm.scoring import Scorecard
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
from service.domain.csv_writer import csv_chunks
from service.models.artefacts import Artefact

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
    *("outcome", "realised_profit", "points", "reason_codes"),
)


def predictions_csv(
    predictions: Iterable[Prediction], artefacts: Collection[Artefact]
) -> Iterator[str]:
    """`artefacts` are of all the versions that may decide."""
    applies = {
        "expected_cost_refer": any(each.refers for each in artefacts),
        "points": any(isinstance(each.scorer.svm, Scorecard) for each in artefacts),
        "reason_codes": any(each.reason_codes or each.overlay.rules for each in artefacts),
    }
    header = [name for name in (*HEADER, "points", "reason_codes") if applies.get(name, True)]
    pages = (_page(header, [dict(p) | _cells(each) for each in p.decisions]) for p in predictions)
    return csv_chunks(header, pages, quoting="necessary")


def decisions_csv(database: Database, query: DecisionQuery, excel: bool) -> Iterator[str]:
    """A slow reader holds no connection between pages."""

    def pages() -> Iterator[pl.DataFrame]:
        filters = DecisionFilters(**query.model_dump(), limit=MAX_PAGE_SIZE, cursor="0")
        while filters.cursor:
            with database.read() as connection:
                page = list_decisions(connection, filters)
            yield _page(STORED_HEADER, list(map(_stored_cells, page.items)))
            filters.cursor = page.next

    return csv_chunks(STORED_HEADER, pages(), excel)


def _page(header: Sequence[str], rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in header})


def _cells(decision: Decision) -> dict[str, Any]:
    expected = {f"expected_cost_{action}": cost for action, cost in decision.expected_costs.items()}
    reasons = " ".join(reason.text for reason in decision.reasons)
    codes = ", ".join(reason.code for reason in decision.reasons)
    texts = {"warnings": " ".join(decision.warnings), "reasons": reasons, "reason_codes": codes}
    return vars(decision) | expected | texts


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
