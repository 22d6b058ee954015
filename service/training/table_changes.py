"""Two scorecards' tables of points, term by term and cell by cell."""

from collections.abc import Collection, Hashable
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from service.models.evidence import Cell, PointsTable, PointsTerm

TermStatus = Literal["added", "removed", "cells", "points", "same"]


class CellChange(BaseModel):
    labels: list[str] = Field(description="One for each of the term's features.")
    before: float | None = Field(description="Its points. Null if that table has no such cell.")
    after: float | None


class TermChange(BaseModel):
    features: list[str]
    change: TermStatus = Field(
        description="`cells` if its knots or groups differ, and `points` if only its points do."
    )
    cells: list[CellChange]


class TableChanges(BaseModel):
    """Every term of either table. Those with new cells or directions come first, and pairs last."""

    base_points: CellChange
    terms: list[TermChange]


class _Entry(NamedTuple):
    cells: list[Cell]
    points: float


def table_changes(
    before: PointsTable, after: PointsTable, turned: Collection[str] = ()
) -> TableChanges:
    """`turned` are the features whose direction differs."""

    def is_alike(term: TermChange) -> bool:
        return term.change in ("points", "same") and term.features[0] not in turned

    old = _terms_by_features(before)
    new = _terms_by_features(after)
    terms = [_term_change(old.get(names), new.get(names)) for names in new | old]
    terms.sort(key=lambda term: (len(term.features), is_alike(term)))
    base = CellChange(labels=[], before=before["base_points"], after=after["base_points"])
    return TableChanges(base_points=base, terms=terms)


def _terms_by_features(table: PointsTable) -> dict[frozenset[str], PointsTerm]:
    """Two fits may give a pair's features in either order."""
    return {frozenset(term["features"]): term for term in table["terms"]}


def _term_change(before: PointsTerm | None, after: PointsTerm | None) -> TermChange:
    features = next(term["features"] for term in (after, before) if term)
    old = _entries(before, features)
    new = _entries(after, features)
    entries = new | {key: entry for key, entry in old.items() if key not in new}
    places = _places_of_values(list(entries.values()))

    def position(key: Hashable) -> list[tuple[int, float, bool]]:
        cells = entries[key].cells
        return [(*_position(cell, places), key in new) for cell in cells]

    cells = [
        CellChange(
            labels=[cell["label"] for cell in entries[key].cells],
            before=old[key].points if key in old else None,
            after=new[key].points if key in new else None,
        )
        for key in sorted(entries, key=position)
    ]
    return TermChange(features=features, change=_status(cells), cells=cells)


def _entries(term: PointsTerm | None, features: list[str]) -> dict[Hashable, _Entry]:
    """Each of the term's points, by the values that get them."""
    if term is None:
        return {}
    axes = [term["features"].index(name) for name in features]
    combinations = product(*(term["cells"][axis] for axis in axes))
    points = np.transpose(term["points"], axes).ravel().tolist()
    return {
        tuple(map(_contents, cells)): _Entry(list(cells), own_points)
        for cells, own_points in zip(combinations, points, strict=True)
    }


def _contents(cell: Cell) -> Hashable:
    return cell.get("knot"), frozenset(cell.get("values", ()))


def _places_of_values(entries: list[_Entry]) -> dict[Hashable, int]:
    """Levels and special values, numbered as they first appear."""
    cells = (cell for entry in entries for cell in entry.cells)
    values = dict.fromkeys(value for cell in cells for value in cell.get("values", ()))
    return {value: place for place, value in enumerate(values)}


def _position(cell: Cell, places: dict[Hashable, int]) -> tuple[int, float]:
    """Knots come first. A group that is gone stands beside the one that took its first level."""
    if "knot" in cell:
        return 0, cell["knot"]
    if "values" in cell:
        return 1, min(places[value] for value in cell["values"])
    return 2, 0


def _status(cells: list[CellChange]) -> TermStatus:
    if all(cell.before is None for cell in cells):
        return "added"
    if all(cell.after is None for cell in cells):
        return "removed"
    if any(None in (cell.before, cell.after) for cell in cells):
        return "cells"
    return "points" if any(cell.before != cell.after for cell in cells) else "same"
