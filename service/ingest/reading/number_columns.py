"""A column of numbers, whose cells together show its unit and its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

from service.domain.formatting import quote
from service.domain.values import MISSING, FeatureType, as_number
from service.ingest.feature_types import type_by_counts
from service.ingest.options import DecimalMark
from service.ingest.reading.columns import NO_NUMBER, NO_VALUE, Column, Counts, each_cell, spelling
from service.ingest.reading.numbers import PERCENT, Figure, is_currency, read_figure
from service.ingest.reading.sources import Cell
from service.ingest.summary import Notation

PERIODS = ("day", "week", "month", "year")
PLACES: dict[DecimalMark, int] = {"point": 0, "comma": 1}
# A plain number beyond this, and ten times the percentages, is in percent and not a fraction.
MAX_FRACTION = 2


class Figures:
    """A column seen as numbers, before its decimal mark is settled."""

    def __init__(self, counts: Counts, missing: Collection[str]) -> None:
        self._counts, self._blank = counts, list[Cell]()
        self._figures, self._words = dict[Cell, Figure](), list[Cell]()
        # -999 is also -999.0 and -999,00.
        stand_ins = {each.point for text in missing if (each := read_figure(text))} - {None}
        for cell in counts:
            figure = read_figure(cell)
            if figure and (stand_ins.isdisjoint(figure[:2]) if stand_ins else True):
                self._figures[cell] = figure
            elif figure or (text := spelling(cell)) in missing or text in NO_NUMBER:
                self._blank.append(cell)
            else:
                self._words.append(cell)
        self.unit = self._settle_unit()

    def _settle_unit(self) -> str:
        """The usual one. A cell in any other is no number of this column."""
        units = Counter[str]()
        for cell, figure in self._figures.items():
            if figure.unit or figure.point != 0:  # zero is zero in any unit
                units[figure.unit] += self._counts[cell]
        usual = max(units, key=lambda unit: (is_currency(unit), units[unit]), default="")
        # As in 0 No, 1 Yes: each word goes with one number.
        worded = all(unit.isalpha() and unit not in PERIODS for unit in units)
        self._is_labelled = worded and 1 < len(units) == len(self._figures)
        allowed = {usual, ""} if is_currency(usual) else {usual}
        figures = self._figures.items() if len(units) > 1 else ()
        for cell in [c for c, f in figures if f.unit not in allowed and (f.unit or f.point != 0)]:
            if isinstance(cell, str):  # a workbook's numbers are right, however they are shown
                self._words.append(cell)
                del self._figures[cell]
        return usual

    def likely_type(self) -> FeatureType | None:
        if not self._figures and not self._words:
            has_words = any(spelling(cell) not in NO_VALUE | MISSING for cell in self._blank)
            return "category" if has_words else None
        if self._is_labelled:
            return "category"
        # "10+ years" beside "2 years" is a band, however rare.
        band = re.compile(rf"\d.*{re.escape(self.unit)}", re.IGNORECASE)
        if self.unit.isalpha() and any(
            band.search(str(cell)) and not read_figure(cell) for cell in self._words
        ):
            return "category"
        numbers, words = (
            sum(map(self._counts.__getitem__, c)) for c in (self._figures, self._words)
        )
        return type_by_counts(numbers, words, len(self._figures))

    @cached_property
    def shown_mark(self) -> DecimalMark | None:
        """The mark of most cells that can be read in only one way."""
        points = sum(self._counts[c] for c, f in self._figures.items() if f.comma is None)
        commas = sum(self._counts[c] for c, f in self._figures.items() if f.point is None)
        return "comma" if commas > points else "point" if points else None

    def two_way(self) -> list[str]:
        """Cells such as 1.000, whose value depends on the mark."""
        return [str(cell) for cell, each in self._figures.items() if each.point != each.comma]

    def read(self, mark: DecimalMark | None, advice: str) -> Column:
        """`advice` is for the words among the numbers."""
        place = PLACES[mark or "point"]

        def read(cell: Cell) -> float | None:
            if (number := self._figures[cell][place]) is None:
                raise ValueError(
                    f"{quote(cell)} is not a number with a decimal {mark}; correct it, or "
                    "name the file's mark with the option decimal"
                )
            return as_number(number)

        column = each_cell(self._figures, read)
        column.values |= dict.fromkeys(self._blank)
        usual = {"": "", PERCENT: " with % like the others"}.get(self.unit, f" in {self.unit}")
        for cell in self._words:
            like = usual or " without a unit like the others" if read_figure(cell) else ""
            column.faults[cell] = f"{quote(cell)} is not a number{like}; {advice}"
        if mark == "comma":
            column.notation.append("decimal comma")
        if self.unit:
            percent = self.unit == PERCENT
            column.notation.append("percent, as a fraction" if percent else f"unit {self.unit}")
        return column


def compare_units(column: Column, own: Notation, known: Notation) -> None:
    """A later file in other units would be read without complaint, and wrongly."""
    unit, earlier, cell = own["unit"], known.get("unit"), column.first_given()
    if cell is None or unit == earlier:
        return
    read = f"{quote(cell)} is read as {column.values[cell]}"
    if unit and earlier:
        column.faults[cell] = f"{quote(cell)} is in {unit}, but the data set is in {earlier}"
    elif PERCENT in (unit, earlier) and earlier is not None:
        percent, plain = (own, known) if unit else (known, own)
        how = "with" if earlier else "without"
        doubt = f"{read}, but the data set's values reach {known['largest']:g}"
        if plain["largest"] > max(MAX_FRACTION, 10 * percent["largest"]):
            column.faults[cell] = f"{doubt}; write them {how} a % sign"
        elif plain["largest"] > 1:
            column.warnings.append(f"was first written {how} a % sign: {doubt}.")
    elif unit and not is_currency(unit):
        column.warnings.append(f"had no unit before; check that it is right that {read}.")
