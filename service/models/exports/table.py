"""A scorecard's table with its cells in words, and the same as CSV."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cssvm.scoring import (
    MIN_ROWS_TO_NAME,
    POINTS_AT_EVEN_ODDS,
    POINTS_PER_LOG_ODDS,
    Axis,
    Scorecard,
    Term,
)
from service.core.csv_writer import csv_chunks
from service.core.derived import DerivedFeatures
from service.core.formatting import format_number
from service.core.training_data import TrainingData
from service.models.evidence import Cell, PointsTable, PointsTerm, TableFeature

NOTE = "This holds neither costs nor rules, so it gives no decision."
HOW_TO_READ = (
    "Add base_points and each term's points. Between two knots, points lie on a straight line. "
    "Beyond the first or last knot, they stay level. "
    f"probability_bad = 1 / (1 + exp((points - {POINTS_AT_EVEN_ODDS:.6f}) / "
    f"{POINTS_PER_LOG_ODDS:.6f}))."
)
HOW_TO_DERIVE = (
    "First compute the derived features, in their order. A condition gives 1 or 0. A result is "
    "missing if an input that it reads is missing or a special value, or if its arithmetic fails."
)
CSV_HEADER = (
    *("term", "feature", "knot", "values"),
    *("second_feature", "second_knot", "second_values", "points"),
    *("label", "reason_code", "second_label", "second_reason_code"),
    *("formula", "second_formula"),
)


def described_table(record: Mapping[str, Any]) -> PointsTable:
    """The words come from the options, since a revision changes them and keeps the points."""
    table: PointsTable = record["evidence"]["scorecard"]
    options = record["options"]
    labels = options.get("labels") or {}
    reasons = options.get("reason_codes") or {}
    features: dict[str, TableFeature] = {}
    for name in chain.from_iterable(term["features"] for term in table["terms"]):
        features[name] = {
            "label": labels.get(name, name),
            "reason_code": reasons[name]["code"] if name in reasons else name,
        }
    described: PointsTable = {**table, "features": features}
    if formulas := _formulas_behind(features, DerivedFeatures(options.get("derived") or {})):
        described["derived"] = formulas
        described["note"] = f"{HOW_TO_DERIVE} {table['note']}"
    return described


def _formulas_behind(features: Iterable[str], derived: DerivedFeatures) -> dict[str, str]:
    """A formula may read a derived feature that has no points itself."""
    needed = derived.upstream(features)
    return {name: derived.texts[name] for name in derived.formulas if name in needed}


def bins_by_feature(table: PointsTable) -> dict[str, list[Any]]:
    return {name: bins_of(cells) for name, cells in cells_by_feature(table).items()}


def cells_by_feature(table: PointsTable) -> dict[str, list[Cell]]:
    """Those of each feature's own term, or else of its first pair."""
    cells: dict[str, list[Cell]] = {}
    for term in table["terms"]:
        for name, own in zip(term["features"], term["cells"], strict=True):
            cells.setdefault(name, own)
    return cells


def bins_of(cells: list[Cell]) -> list[Any]:
    """A number's knots or a category's groups, as the option `bins` takes them."""
    knots = [cell["knot"] for cell in cells if "knot" in cell]
    return knots or [cell["values"] for cell in cells if "values" in cell]


def points_table(
    card: Scorecard, meanings: Mapping[str, Mapping[float, str]], data: TrainingData
) -> PointsTable:
    """`meanings` are those of each feature's special values. `data` is what it was fitted to."""
    return {
        "base_points": card.base_points,
        "terms": [_shown_term(term, card, meanings, data) for term in card.terms],
        "reference": card.reference,
        "note": f"{HOW_TO_READ} {NOTE}",
    }


def _shown_term(
    term: Term, card: Scorecard, meanings: Mapping[str, Mapping[float, str]], data: TrainingData
) -> PointsTerm:
    its_pairs = [other for other in card.terms if set(other.features) > set(term.features)]
    if its_pairs:
        term = _as_fine_as(its_pairs, term)
    cells = [_cells(axis, meanings.get(axis.feature, {})) for axis in term.axes]
    shown: PointsTerm = {"features": term.features, "cells": cells, "points": term.points.tolist()}
    if len(term.axes) == 1:
        _add_counts(cells[0], term.axes[0], data)
    if its_pairs:
        from_pairs = sum(_on_average(pair, term.axes[0], data) for pair in its_pairs)
        shown["with_pairs"] = (term.points + from_pairs).round(1).tolist()
    return shown


def _as_fine_as(pairs: list[Term], term: Term) -> Term:
    """The same points, with a cell wherever one of the feature's pairs has one."""
    [own] = term.axes
    axes = [own]
    for pair in pairs:
        axes += [axis for axis in pair.axes if axis.feature == own.feature]
    knots = sorted({knot for axis in axes for knot in axis.knots})
    # Values stay in one group only if they share a cell on every axis.
    groups = defaultdict(list)
    for value in chain.from_iterable(own.groups):
        cells = tuple(axis.locate([value])[0] for axis in axes)
        groups[cells].append(value)
    finer = replace(own, knots=knots, groups=list(groups.values()))
    points = term.at({own.feature: finer.examples})
    return Term([finer], np.append(points, term.points[-1]).round(9))


def _add_counts(cells: list[Cell], axis: Axis, data: TrainingData) -> None:
    """Give each cell, in place, its number of training rows and their bad rate."""
    positions = axis.locate(data.columns[axis.feature])
    rows = axis.masses(positions, np.ones(len(data)))
    applicants = axis.masses(positions, data.counts)
    bad = axis.masses(positions, data.counts * ~data.good)
    for place, cell in enumerate(cells):
        cell["rows"] = round(rows[place])
        has_enough = rows[place] >= MIN_ROWS_TO_NAME
        cell["bad_rate"] = float(bad[place] / applicants[place]) if has_enough else None


def _on_average(pair: Term, axis: Axis, data: TrainingData) -> NDArray:
    """The pair's points in each cell of one feature's axis, averaged over the other feature."""
    is_first = pair.features[0] == axis.feature
    own, other = pair.axes if is_first else pair.axes[::-1]
    positions = other.locate(data.columns[other.feature])
    shares = other.masses(positions, data.counts / data.counts.sum())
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
            which_cell = _csv_cells(table, term["features"], cells)
            rows.append({"term": number, "points": float(points), **which_cell})
    # A formula may read a derived feature that has no cell to show its own formula in.
    for name, formula in table.get("derived", {}).items():
        if name not in table["features"]:
            rows.append(
                {"feature": name, "values": "(no points)", "formula": formula, "points": 0.0}
            )
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in CSV_HEADER})
    return "".join(csv_chunks(CSV_HEADER, [frame]))


def _csv_cells(table: PointsTable, features: list[str], cells: Sequence[Cell]) -> dict[str, object]:
    """The columns that say which cell a row is of. A pair fills the second set too."""
    columns: dict[str, object] = {}
    for prefix, feature, cell in zip(("", "second_"), features, cells, strict=False):
        columns[f"{prefix}feature"] = feature
        columns[f"{prefix}formula"] = table.get("derived", {}).get(feature)
        columns[f"{prefix}label"] = table["features"][feature]["label"]
        columns[f"{prefix}reason_code"] = table["features"][feature]["reason_code"]
        if "knot" in cell:
            columns[f"{prefix}knot"] = cell["knot"]
        else:
            columns[f"{prefix}values"] = cell["label"]
    return columns
