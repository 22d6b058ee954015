"""A scorecard's table with its cells in words, and the same as CSV."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import polars as pl

from cssvm.scorecard import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS
from cssvm.scoring import Axis, Scorecard
from service.domain.csv_writer import csv_chunks
from service.domain.formatting import format_number
from service.models.evidence import Cell, PointsTable

NOTE = "This holds neither costs nor policy, so it gives no decision."
HOW_TO_READ = (
    "Add base_points and each term's points. Between two knots, points lie on a straight line. "
    "Beyond the first or last knot, they stay level. "
    f"probability_bad = 1 / (1 + exp((points - {POINTS_AT_EVEN_ODDS:.6f}) / "
    f"{POINTS_PER_LOG_ODDS:.6f}))."
)
CSV_HEADER = (
    *("term", "feature", "knot", "values"),
    *("second_feature", "second_knot", "second_values", "points"),
)


def points_table(card: Scorecard, meanings: Mapping[str, Mapping[float, str]]) -> PointsTable:
    """`meanings` are those of each feature's special values."""
    return {
        "base_points": card.base_points,
        "terms": [
            {
                "features": term.features,
                "cells": [_cells(axis, meanings.get(axis.feature, {})) for axis in term.axes],
                "points": term.points.tolist(),
            }
            for term in card.terms
        ],
        "reference": card.reference,
        "note": f"{HOW_TO_READ} {NOTE}",
    }


def _cells(axis: Axis, meanings: Mapping[float, str]) -> list[Cell]:
    def word(value: object) -> str:
        if isinstance(value, float):
            return f"{meanings[value]} ({format_number(value)})"
        return "(missing)" if value is None else str(value)

    cells: list[Cell] = [{"label": format_number(knot), "knot": knot} for knot in axis.knots]
    cells += [{"label": ", ".join(map(word, group)), "values": group} for group in axis.groups]
    names_missing = any(None in group for group in axis.groups)
    others = "(any other)" if names_missing else "(any other, or missing)"
    return [*cells, {"label": "(missing)" if axis.type == "number" else others}]


def table_csv(table: PointsTable) -> str:
    """A row for each cell of each term, after one for the base points."""
    rows: list[dict[str, object]] = [
        {"term": 0, "values": "(base)", "points": table["base_points"]}
    ]
    for number, term in enumerate(table["terms"], 1):
        for cells, points in zip(product(*term["cells"]), np.ravel(term["points"]), strict=True):
            rows.append({"term": number, "points": float(points)})
            for prefix, feature, cell in zip(
                ("", "second_"), term["features"], cells, strict=False
            ):
                key, value = ("knot", cell["knot"]) if "knot" in cell else ("values", cell["label"])
                rows[-1] |= {f"{prefix}feature": feature, f"{prefix}{key}": value}
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in CSV_HEADER})
    return "".join(csv_chunks(CSV_HEADER, [frame]))
