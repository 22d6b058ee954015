"""Decisions as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from typing import TextIO

from service.decisions.schemas import Prediction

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
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(predictions: Iterable[Prediction], out: TextIO, refers: bool = False) -> None:
    header = [name for name in HEADER if refers or name != "expected_cost_refer"]
    writer = csv.DictWriter(out, header, extrasaction="ignore")
    writer.writeheader()
    for prediction in predictions:
        for decision in prediction.decisions:
            cells = dict(prediction) | dict(decision) | {"warnings": " ".join(decision.warnings)}
            cells["reasons"] = " ".join(reason.text for reason in decision.reasons)
            cells |= {
                f"expected_cost_{action}": cost for action, cost in decision.expected_costs.items()
            }
            writer.writerow({name: _inert(cell) for name, cell in cells.items()})


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
