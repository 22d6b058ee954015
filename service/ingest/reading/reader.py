"""Reading each column of a file's table for what it holds, and gathering the faults."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from service.domain.errors import MAX_FAULTS, Fault
from service.domain.formatting import quote
from service.domain.values import FeatureType
from service.ingest.descriptions import ColumnReading, Example, FileForm
from service.ingest.feature_types import advice_on_words
from service.ingest.options import Columns, DecimalMark
from service.ingest.packed import Packed
from service.ingest.reading.columns import (
    Column,
    Counts,
    each_cell,
    missing_among_categories,
    read_categories,
    spelling,
)
from service.ingest.reading.date_columns import read_dates
from service.ingest.reading.decimal_separator import settle_mark
from service.ingest.reading.number_columns import Figures, compare_units
from service.ingest.reading.numbers import PERCENT, is_currency
from service.ingest.reading.sources import Cell, as_text
from service.ingest.reading.table_detection import TOTAL, Grid
from service.ingest.summary import Notation

EXAMPLES = 3
ID_DOUBTS = {
    "which a program has written as a number": re.compile(r"\d+\.0|\d([.,]\d+)?[eE]\+\d\d"),
    "which may mean that there is none": re.compile(r"(?i)null|#?n/a|nan|\\N"),
    "which looks like a total": TOTAL,
}
_message = attrgetter("message")
ZERO_LED = re.compile(r"0\d+")


@dataclass
class Read:
    """One column, by row."""

    values: Packed[Any]
    faults: list[Fault]
    reading: ColumnReading
    # Of a feature: what later files must know.
    notation: Notation | None = None


class Reader:
    """Columns are asked for one by one. `finish` then fills in `done`, by their places."""

    def __init__(self, grid: Grid, names: list[str], options: Columns, form: FileForm) -> None:
        self._grid, self._names, self._options, self._form = grid, names, options, form
        self._missing = {spelling(text) for text in options.missing}
        self._marks = set[DecimalMark]()
        # The columns that wait for the others to show the decimal mark; None once all have.
        self._waiting: list[Callable[[], None]] | None = []
        self.done: dict[int, Read] = {}
        self.warnings: list[str] = []

    def identifiers(self, place: int) -> None:
        counts = self._counts(place)
        column = each_cell(counts, lambda cell: as_text(cell) or None)
        for doubt, pattern in ID_DOUBTS.items():
            if odd := next(filter(pattern.fullmatch, filter(None, column.values.values())), None):
                column.warnings.append(f"has the id {quote(odd)}, {doubt}.")
        self._keep(place, counts, column, "text")

    def outcomes(self, place: int, read: Callable[[Cell], str | None]) -> None:
        counts = self._counts(place)
        self._keep(place, counts, each_cell(counts, read), "outcome")

    def dates(self, place: int) -> None:
        counts = self._counts(place)
        self._keep(
            place, counts, read_dates(counts, self._options.date_order, self._missing), "date"
        )

    def money(self, place: int) -> None:
        counts = self._counts(place)
        figures = Figures(counts, self._missing)
        if column := self._numbers(figures, "correct it", None, partial(self.money, place)):
            if figures.unit and not is_currency(figures.unit):
                message = f"is in {figures.unit}, which is not a currency; write amounts in full"
                column.faults[column.first_given() or ""] = message
            self._keep(place, counts, column, "number")

    def feature(self, place: int, kind: FeatureType | None, known: Notation | None) -> None:
        """`kind` is its type in the data set, or as declared. `known` is None for a new feature."""
        counts = self._counts(place)
        missing = self._missing | {*(known or {}).get("missing", ())}
        figures = None if kind == "category" else Figures(counts, missing)
        found = kind or (figures and figures.likely_type())
        if not figures or found == "category":
            # A feature that came as JSON keeps every text as it is, as JSON does.
            if known is None:
                known, missing = {"plain_spaces": True}, missing | missing_among_categories(counts)
            column = read_categories(counts, missing, known.get("plain_spaces", False))
            self._keep(place, counts, column, "category", known | {"missing": sorted(missing)})
            return
        again = partial(self.feature, place, kind, known)
        if not (
            numbers := self._numbers(figures, advice_on_words(known is not None), known, again)
        ):
            return
        sizes = (abs(value) for value in numbers.values.values() if value is not None)
        own = Notation(unit=figures.unit, largest=max(sizes, default=0))
        if known is not None:
            compare_units(numbers, own, known)
            # Whether 5% is the 0.05 or the 5 of earlier files stays in doubt; other units do not.
            own = known | ({} if known.get("unit") or figures.unit in ("", PERCENT) else own)
        elif not kind and (code := next(filter(ZERO_LED.fullmatch, map(str, counts)), None)):
            numbers.warnings.append(
                f"was read as numbers, but {code!r} looks like a code; "
                "if so, name the column with the option category."
            )
        if mark := self._options.decimal or figures.shown_mark:
            own["mark"] = mark
        self._keep(place, counts, numbers, found, own | {"missing": sorted(missing)})

    def finish(self) -> None:
        waiting, self._waiting = self._waiting or [], None
        for read in waiting:
            read()
        if len(self._marks) > 1:
            self.warnings.append(
                "Some columns were read with a decimal point and others with a decimal comma; "
                "a dry run shows which."
            )

    def _numbers(
        self, figures: Figures, advice: str, known: Notation | None, again: Callable[[], None]
    ) -> Column | None:
        """None for a column that must wait for the others to show the decimal mark."""
        if mark := self._options.decimal or figures.shown_mark:
            self._marks.add(mark)
            return figures.read(mark, advice)
        if not (two_way := figures.two_way()):
            return figures.read(None, advice)
        if self._waiting is not None:
            self._waiting.append(again)
            return None
        mark, certainty = settle_mark(two_way, self._form, self._marks, known)
        column, cell = figures.read(mark, advice), two_way[0]
        if certainty == "open":
            column.faults[cell] = (
                f"{quote(cell)} may have decimals or thousands, and the file does not settle it; "
                "set the option decimal to point or comma"
            )
        elif certainty == "likely":
            column.warnings.append(
                f"was read with a decimal {mark}, so {quote(cell)} is {column.values.get(cell)}; "
                "if that is wrong, set the option decimal."
            )
        return column

    def _counts(self, place: int) -> Counts:
        return Counter(self._grid.columns[place])

    def _keep(
        self,
        place: int,
        counts: Counts,
        column: Column,
        kind: Any,
        notation: Notation | None = None,
    ) -> None:
        name, cells, values = self._names[place], self._grid.columns[place], column.values
        numbered = zip(self._grid.rows, cells, strict=True) if column.faults else ()
        faults = (Fault(row, name, column.faults[c]) for row, c in numbered if c in column.faults)
        if kind == "outcome":  # one mapping mends all the rows of a value, and rare ones must show
            faults = (next(alike) for _, alike in groupby(sorted(faults, key=_message), _message))
        blank = [cell for cell, value in values.items() if value is None]
        given = (cell for cell in counts if values.get(cell) is not None)
        examples = [*islice(given, EXAMPLES), *islice(filter(None, blank), 1)]
        reading = ColumnReading(
            name=name,
            role="feature",
            type=kind,
            notation=", ".join(column.notation),
            missing=sum(counts[cell] for cell in blank),
            examples=[Example(cell=cell, value=values[cell]) for cell in examples],
        )
        self.warnings += [f"{name!r} {text}" for text in column.warnings]
        self.done[place] = Read(
            Packed(map(values.get, cells)), list(islice(faults, MAX_FAULTS)), reading, notation
        )
