"""How a feature's values are read, whether they come in a file, in JSON or from a form.

A rule is data. `InputRule.read` applies it to one value.
`data.reading.columns` applies it to a whole column.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from cssvm.scoring import BOOLEANS, round_end
from service.core.formatting import quote
from service.core.notices import Notice, notice
from service.core.number_formats import PERCENT, DecimalMark, is_currency, read_figure
from service.core.values import MISSING, NUMBER, FeatureType, Value, as_category, as_number

# What programs write for no value, which is never meant as a category.
NO_VALUE = frozenset(
    {"", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "(null)", "<na>", "\\n", "?", "-", "--"}
    | {"\u2013", "\u2014", "(blank)", ".", "#nv", "#n/d"}
)
NO_NUMBER = (
    NO_VALUE | MISSING | {"missing", "unknown", "nil", "n.a", "n/d", "k.a.", "not available"}
)
# How some exports keep a spreadsheet from dropping an id's zeros.
QUOTED_FORMULA = re.compile(r'^="\s*([^"]*?)\s*"$')
# A plain number beyond this, and ten times the percentages, is in percent and not a fraction.
MAX_FRACTION = 2


def cell_text(cell: str) -> str:
    """The cell without surrounding spaces. ="007" becomes 007."""
    text = cell.strip()
    return QUOTED_FORMULA.sub(r"\1", text) if text.startswith("=") else text


@dataclass(frozen=True)
class InputRule:
    # None until the feature has had a value.
    type: FeatureType | None = None
    # Spellings of a missing value, in lower case. A number has those of NO_NUMBER too.
    missing: tuple[str, ...] = ()
    # "" for plain numbers, and None if it is not known.
    unit: str | None = None
    # The size of the largest number, which tells 5% as 0.05 from 5% as 5.
    largest: float = 0
    mark: DecimalMark | None = None
    # Whether a no-break space in a category is read as a space.
    plain_spaces: bool = False
    # The levels for false and true, if the category is a boolean.
    booleans: tuple[str, str] | None = None

    @classmethod
    def from_stored(cls, kind: FeatureType | None, stored: dict[str, Any]) -> Self:
        return cls(
            type=kind,
            missing=tuple(stored.get("missing", ())),
            unit=stored.get("unit"),
            largest=stored.get("largest", 0),
            mark=stored.get("mark"),
            plain_spaces=stored.get("plain_spaces", False),
            booleans=tuple(stored.get("booleans") or ()) or None,
        )

    def to_stored(self) -> dict[str, Any]:
        """All but the type, for summaries and artefacts. These keys are a released format."""
        return {
            "missing": self.missing,
            "unit": self.unit,
            "largest": self.largest,
            "mark": self.mark,
            "plain_spaces": self.plain_spaces,
            "booleans": self.booleans,
        }

    def read(self, value: Value) -> tuple[Value, Notice | None]:
        """The typed value, and any warning, which has no subject yet.

        Raises ValueError if it cannot be read.
        """
        if self.type == "category":
            return self._read_category(value), None
        warning = None
        if isinstance(value, str):
            value, warning = self._read_text(value)
        number = as_number(value)
        if number in self.codes:
            return None, warning
        return number, warning

    @property
    def rounded_largest(self) -> float:
        """For summaries and messages, since the exact number may be one applicant's own."""
        return round_end(self.largest, 1)

    @cached_property
    def codes(self) -> frozenset[float]:
        """The numbers that mean missing: -999 is also -999.0 and -999,00."""
        figures = filter(None, map(read_figure, self.missing))
        return frozenset(figure.value(self.mark) for figure in figures)

    @cached_property
    def keeps_numbers(self) -> bool:
        """Whether every number is read as itself."""
        return self.type == "number" and not self.codes

    @cached_property
    def synonyms(self) -> dict[str, str | None]:
        """A category's values that stand for another, in lower case."""
        levels = self.booleans
        booleans = {word: levels[truth] for word, truth in BOOLEANS.items()} if levels else {}
        blanks = {(as_category(spelling) or "").lower(): None for spelling in self.missing}
        return booleans | blanks

    def without_letters(self) -> Self:
        """As before reading 3, when a category of Y and N was no boolean."""
        is_in_letters = self.booleans and self.booleans[0].lower() not in BOOLEANS
        return replace(self, booleans=None) if is_in_letters else self

    def check_unit(self, cell: str, number: float, unit: str, largest: float) -> Notice | None:
        """Warns or raises if numbers up to `largest` in `unit` may be on another scale."""
        shown = as_number(number)
        if unit == self.unit:
            return None
        if unit and self.unit:
            raise ValueError(f"{quote(cell)} is in {unit}, but the data set is in {self.unit}")
        if PERCENT in (unit, self.unit) and self.unit is not None:
            return self._check_percent_scale(cell, shown, largest)
        if unit and not is_currency(unit):
            return notice("other_unit.new", value=cell, number=shown)
        return None

    def _check_percent_scale(self, cell: str, number: Value, largest: float) -> Notice | None:
        """Either the data set or the new numbers have a % sign. The others must be fractions."""
        if self.unit == PERCENT:
            how = "with"
            largest_percentage = self.largest
            largest_plain = largest
        else:
            how = "without"
            largest_percentage = largest
            largest_plain = self.largest
        if largest_plain > max(MAX_FRACTION, 10 * largest_percentage):
            raise ValueError(
                f"{quote(cell)} is read as {number}, but the data set's values "
                f"reach {self.rounded_largest:g}; write them {how} a % sign"
            )
        if largest_plain <= 1:
            return None
        return notice(
            "other_unit.percent",
            how=how,
            largest=self.rounded_largest,
            value=cell,
            number=number,
        )

    def plain_number_warning(self, text: str) -> Notice | None:
        """For JSON text such as 1.000, which keeps its plain meaning whatever the files' mark."""
        figure = read_figure(text) if self.mark == "comma" else None
        if figure and figure.comma not in (None, figure.point):
            return notice(
                "decimal_mark.plain", value=text, plain=figure.point, in_file=figure.comma
            )
        return None

    def _read_category(self, value: Value) -> str | None:
        if isinstance(value, str):
            value = cell_text(value.replace("\u00a0", " ") if self.plain_spaces else value)
        level = as_category(value)
        return level and self.synonyms.get(level.lower(), level)

    def _read_text(self, cell: str) -> tuple[float | None, Notice | None]:
        text = cell_text(cell)
        if text.lower() in NO_NUMBER or text.lower() in self.missing:
            return None, None
        if NUMBER.fullmatch(text):
            return float(text), self.plain_number_warning(text)
        figure = read_figure(text)
        if not figure:
            raise ValueError(f"{quote(cell)} is not a number")
        if figure.is_ambiguous and not self.mark:
            raise ValueError(f"{quote(cell)} may have decimals or thousands; send a plain number")
        number = figure.value(self.mark)
        if not figure.unit or number in self.codes:
            return number, None
        return number, self.check_unit(cell, number, figure.unit, abs(number))
