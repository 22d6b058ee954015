"""A scorecard's table with its cells in words, and the same as CSV."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.scorecard import POINTS_AT_EVEN_ODDS, POINTS_PER_LOG_ODDS
from cssvm.scoring import MIN_ROWS_TO_NAME, Axis, Scorecard, Term
from service.core.csv_writer import csv_chunks
from service.core.formatting import format_number
from service.core.training_data import TrainingData
from service.models.evidence import Cell, PointsTable, PointsTerm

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


def points_table(
    card: Scorecard, meanings: Mapping[str, Mapping[float, str]], data: TrainingData
) -> PointsTable:
    """`meanings` are those of each feature's special values. `data` is what it was fitted to."""
    terms: list[PointsTerm] = []
    for term in card.terms:
        pairs = [each for each in card.terms if {*each.features} > {*term.features}]
        term = _as_fine_as(pairs, term)
        cells = [_cells(axis, meanings.get(axis.feature, {})) for axis in term.axes]
        terms.append({"features": term.features, "cells": cells, "points": term.points.tolist()})
        if len(term.axes) == 1:
            _add_counts(cells[0], term.axes[0], data)
        if pairs:
            totals = term.points + sum(_on_average(each, term.axes[0], data) for each in pairs)
            terms[-1]["with_pairs"] = totals.round(1).tolist()
    return {
        "base_points": card.base_points,
        "terms": terms,
        "reference": card.reference,
        "note": f"{HOW_TO_READ} {NOTE}",
    }


def _as_fine_as(pairs: list[Term], term: Term) -> Term:
    """The same points, with a cell wherever one of the feature's pairs has one."""
    if not pairs:
        return term
    [own] = term.axes
    axes = [own, *(axis for each in pairs for axis in each.axes if axis.feature == own.feature)]
    groups = defaultdict(list)
    for value in (value for group in own.groups for value in group):
        groups[tuple(axis.locate([value])[0] for axis in axes)].append(value)
    finer = replace(
        own, knots=sorted({k for axis in axes for k in axis.knots}), groups=[*groups.values()]
    )
    points = term.at({own.feature: finer.examples})
    return Term([finer], np.append(points, term.points[-1]).round(9))


def _add_counts(cells: list[Cell], axis: Axis, data: TrainingData) -> None:
    positions = axis.locate(data.columns[axis.feature])
    weights = np.ones(len(data)), data.counts, data.counts * ~data.good
    for cell, rows, everyone, bad in zip(
        cells, *(axis.masses(positions, w) for w in weights), strict=True
    ):
        cell["rows"] = round(rows)
        cell["bad_rate"] = float(bad / everyone) if rows >= MIN_ROWS_TO_NAME else None


def _on_average(pair: Term, axis: Axis, data: TrainingData) -> NDArray:
    """The pair's points in each cell of one feature's axis, averaged over the other feature."""
    is_first = pair.features[0] == axis.feature
    own, other = pair.axes if is_first else pair.axes[::-1]
    shares = other.masses(
        other.locate(data.columns[other.feature]), data.counts / data.counts.sum()
    )
    means = pair.points @ shares if is_first else shares @ pair.points
    return np.interp([*own.locate(axis.examples), own.size - 1], np.arange(own.size), means)


def _cells(axis: Axis, meanings: Mapping[float, str]) -> list[Cell]:
    def word(value: object) -> str:
        if isinstance(value, float):
            return f"{meanings[value]} ({format_number(value)})"
        return "(missing)" if value is None else str(value)

    cells: list[Cell] = [{"label": format_number(knot), "knot": knot} for knot in axis.knots]
    cells += [{"label": "; ".join(map(word, group)), "values": group} for group in axis.groups]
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
