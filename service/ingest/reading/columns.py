"""A column's different cells and what they mean: the missing ones, and categories."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from service.domain.fields import checked_text
from service.domain.values import MISSING, as_category
from service.ingest.reading.sources import Cell, as_text

# What programs write for no value, which is never meant as a category.
NO_VALUE = frozenset(
    {"", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "(null)", "<na>", "\\n", "?", "-", "--"}
    | {"\u2013", "\u2014", "(blank)", ".", "#nv", "#n/d"}
)
NO_NUMBER = (
    NO_VALUE | MISSING | {"missing", "unknown", "nil", "n.a", "n/d", "k.a.", "not available"}
)
CODE = re.compile("[A-Z]{2,4}")

# How often each different cell occurs, in the order of the rows.
Counts = Mapping[Cell, int]


@dataclass
class Column:
    """What each different cell means, or what is wrong with it."""

    values: dict[Cell, Any] = field(default_factory=dict)
    faults: dict[Cell, str] = field(default_factory=dict)
    notation: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def first_given(self) -> Cell | None:
        return next((cell for cell, value in self.values.items() if value is not None), None)


def each_cell(cells: Iterable[Cell], read: Callable[[Any], object]) -> Column:
    """A ValueError from `read` is that cell's fault."""
    column = Column()
    for cell in cells:
        try:
            column.values[cell] = read(cell)
        except ValueError as error:
            column.faults[cell] = str(error)
    return column


def spelling(cell: Cell) -> str:
    return as_text(cell).lower()


def read_categories(counts: Counts, missing: Collection[str], plain_spaces: bool) -> Column:
    def read(cell: Cell) -> str | None:
        text = checked_text(as_text(cell))
        text = text.replace("\u00a0", " ") if plain_spaces else text
        return None if text.lower() in missing else as_category(text)

    return each_cell(counts, read)


def missing_among_categories(counts: Counts) -> set[str]:
    """NA is Namibia or North America where it stands among such codes."""
    others = [text for cell in counts if (text := as_text(cell)).lower() not in NO_VALUE | {"na"}]
    codes = [text for text in others if CODE.fullmatch(text)]
    among_codes = codes == others or 2 * sum(len(code) == 2 for code in codes) >= len(others)
    return {*NO_VALUE} if among_codes else {*NO_VALUE, "na"}
