"""A column of numbers, whose cells together show its unit and its decimal mark."""

import re
from collections.abc import Callable, Collection
from functools import cached_property

import polars as pl

from service.core.input_rules import NO_NUMBER, NO_VALUE, InputRule
from service.core.notices import Notice, notice
from service.core.number_formats import PERCENT, DecimalMark, is_currency, read_figure
from service.core.values import MAX_NUMBER, MISSING, FeatureType
from service.data.reading.columns.column import (
    CELL,
    LOWER,
    NATIVE,
    TEXT,
    VALUE,
    Column,
    plain_value,
)
from service.data.reading.columns.figures import COMMA, POINT, UNIT, with_figures
from service.data.reading.descriptions import FileForm

# Up to this many different numbers, recurring text among them may be a level such as "4+".
FEW_LEVELS = 20
PERIODS = ("day", "week", "month", "year")
# What a program writes where its arithmetic failed.
FAILED = r"(?i)^([-+]?(inf|infinity|∞)|#[a-z/0]+[!?])$"
BLANK, WORD = pl.col("blank"), pl.col("word")
IS_FIGURE = ~BLANK & ~WORD
IS_TWO_WAY = IS_FIGURE & (POINT != COMMA)
# The spaces at a cell's end.
PADDING = CELL.str.len_chars() - CELL.str.strip_chars_end().str.len_chars()
CENTS_OR_GROUPS = r"\d[.,]\d\d$|\d[.,'\s]\d{3}\b"


class Numbers:
    """A column seen as numbers. Each cell is blank, a figure or a word."""

    def __init__(self, column: Column, missing: Collection[str], form: FileForm | None) -> None:
        self.column, self._form, self._missing = column, form, tuple(missing)
        column.frame = with_figures(column.frame)
        if form is None:  # JSON text that is a plain number keeps that meaning
            column.set(comma=pl.when("plain").then(POINT).otherwise(COMMA))
        codes = list(InputRule(missing=self._missing).codes)
        is_code = pl.coalesce(POINT, COMMA).is_in(codes) & (POINT == COMMA).fill_null(True)
        is_named = (
            pl.when(~pl.col("plain")).then(TEXT).str.to_lowercase().is_in([*NO_NUMBER, *missing])
        )
        column.set(
            blank=is_named.fill_null(False) | is_code.fill_null(False) | TEXT.is_in(list(missing))
        )
        column.set(word=~BLANK & UNIT.is_null())
        # Zero is zero in any unit.
        has_unit = IS_FIGURE & ((UNIT != "") | POINT.ne_missing(0))
        units = column.frame.filter(has_unit).group_by("unit", maintain_order=True).len()
        self._units = dict(units.iter_rows())
        self.unit = max(
            self._units,
            key=lambda unit: (is_currency(unit), bool(unit) and form is None, self._units[unit]),
            default="",
        )
        if len(self._units) > 1:
            allowed = [self.unit, ""] if is_currency(self.unit) else [self.unit]
            column.set(word=WORD | (has_unit & ~self._is_own_number() & ~UNIT.is_in(allowed)))

    def _is_own_number(self) -> pl.Expr:
        """The format's own numbers are right, however the others are written.

        But 25 beside 12% was most likely meant as 25%, so such a column is judged as text is.
        """
        if self._form is None:
            return NATIVE | pl.col("plain")
        is_no_fraction = IS_FIGURE & (UNIT == "") & (POINT.abs() > 1)
        has_two_scales = PERCENT in self._units and self.column.first(is_no_fraction)
        return pl.lit(False) if has_two_scales else NATIVE

    def likely_type(self) -> FeatureType | None:
        """A few words among many numbers are taken for mistakes, to be refused cell by cell."""
        frame = self.column.frame
        words = frame.filter(WORD, ~TEXT.str.contains(FAILED))
        numbers = frame.select(IS_FIGURE.sum()).item()
        if words.is_empty():
            has_word = not numbers and self.column.first(
                BLANK & UNIT.is_null() & ~LOWER.is_in(NO_VALUE | MISSING)
            )
            return "number" if numbers else "category" if has_word else None
        different = frame.filter(IS_FIGURE)["text"].n_unique()
        is_level = len(words) > max(1, (numbers + len(words)) // 100) and different <= FEW_LEVELS
        # As in 0 No, 1 Yes: each word goes with one number.
        is_labelled = all(unit.isalpha() and unit not in PERIODS for unit in self._units) and (
            1 < len(self._units) == frame.filter(~BLANK, UNIT.is_not_null())["text"].n_unique()
        )
        # "10+ years" beside "2 years" is a band, however rare.
        band = UNIT.is_null() & TEXT.str.contains(rf"(?i)\d.*{self.unit}")
        is_band = self.unit.isalpha() and not words.filter(band).is_empty()
        return (
            "category" if len(words) >= numbers or is_level or is_labelled or is_band else "number"
        )

    @cached_property
    def shown_mark(self) -> DecimalMark | None:
        """The mark of most cells that can be read in only one way."""
        counts = [(IS_FIGURE & other.is_null()).sum().alias(str(other)) for other in (COMMA, POINT)]
        points, commas = self.column.frame.select(counts).row(0)
        return "comma" if commas > points else "point" if points else None

    def read(
        self,
        decimal: DecimalMark | None,
        marks_elsewhere: Callable[[], Collection[DecimalMark]],
        known: InputRule | None,
        if_word: str,
    ) -> InputRule:
        """Give the column its values, and return the rule that they were read by.

        `if_word` is the key of the notice for a cell that is no number.
        """
        column = self.column
        mark = decimal or self.shown_mark or self._settle_mark(marks_elsewhere, known)
        missing, number = self._missing, COMMA if mark == "comma" else POINT
        codes = list(InputRule(missing=missing, mark=mark or (known and known.mark) or None).codes)
        column.set(value=pl.when(IS_FIGURE, ~number.is_in(codes)).then(number + 0.0))
        self._read_accounting_zeros()

        def fault(cell: str) -> Notice | str:
            figure = read_figure(cell.strip())
            if re.match(FAILED, cell.strip()):
                return notice("not_a_number.failed", value=cell)
            if figure and getattr(figure, mark or "point") is None:
                return notice("not_a_number.mark", value=cell, mark=mark)
            if figure and abs(figure.point or figure.comma or 0) > MAX_NUMBER:
                return f"must be a finite number, at most {MAX_NUMBER:g} in size"
            usual = {"": " without a unit like the others", PERCENT: " with % like the others"}
            like = usual.get(self.unit, f" in {self.unit}") if figure else ""
            return notice(if_word, value=cell, unit=like)

        column.refuse(WORD | (IS_FIGURE & (number.is_null() | (VALUE.abs() > MAX_NUMBER))), fault)
        column.notation += ["decimal comma"] * (mark == "comma")
        if self.unit:
            column.notation.append(
                "percent, as a fraction" if self.unit == PERCENT else f"unit {self.unit}"
            )
        largest = column.frame.select(VALUE.abs().max()).item() or 0
        return InputRule("number", missing, self.unit, plain_value(largest), mark)

    def _read_accounting_zeros(self) -> None:
        """An accounting format shows 0 as a dash, and pads every amount by the width of a )."""
        column = self.column
        is_dash = (TEXT == "-") & (PADDING > 0)
        if self._form is None or "-" in self._missing or not column.first(is_dash):
            return
        amounts = column.frame.filter(IS_FIGURE, ~TEXT.str.ends_with(")"))
        paddings = set(amounts.select(PADDING).to_series())
        if len(paddings) > 1 or 0 in paddings:
            return
        # Columns that are only lined up with spaces show neither sign.
        is_money = is_currency(self.unit) or amounts["text"].str.contains(CENTS_OR_GROUPS).any()
        lengths = column.frame.filter(IS_FIGURE | is_dash)["cell"].str.len_chars()
        is_lined_up = len(amounts) > 0 and lengths.n_unique() == 1
        leaves_room_for_cents = column.first(is_dash & (max(paddings, default=1) + 2 == PADDING))
        if is_money or (leaves_room_for_cents and not is_lined_up):
            column.set(value=pl.when(is_dash).then(0.0).otherwise(VALUE))
            column.warn(notice("accounting_zero"))

    def _settle_mark(
        self, marks_elsewhere: Callable[[], Collection[DecimalMark]], known: InputRule | None
    ) -> DecimalMark | None:
        """For a column whose cells are like 1.000, and so do not show the mark themselves.

        Another column can mislead, since codes such as 47.11 or 1,2 look like numbers.
        """
        two_way = self.column.frame.filter(IS_TWO_WAY)
        if two_way.is_empty():
            return None
        elsewhere, remembered = {*marks_elsewhere()}, known.mark if known else None
        hints = elsewhere or ({remembered} if remembered else set())
        separator = self._form.separator if self._form else None
        # Thousands are often round throughout, and decimals seldom.
        is_round = two_way["text"].str.contains(r"\.\d\d0").all()
        mark: DecimalMark = "comma" if hints == {"comma"} else "point"
        if separator == "comma" or (self._form and self._form.format in ("parquet", "jsonl")):
            # Here the comma is taken, or a program wrote the numbers.
            may_be_thousands = known is None or known.largest >= 1000
            mark, is_sure = "point", "point" in hints
            is_open = bool(hints) or (is_round and may_be_thousands)
        else:
            is_usual = separator == "semicolon" and mark == "comma"
            is_confirmed = remembered == mark and (bool(elsewhere) or self._form is None)
            is_sure = len(hints) == 1 and (is_confirmed or is_usual)
            is_open = len(hints) != 1 or (separator == "semicolon" and is_round)
        first = two_way.row(0, named=True)
        if not is_sure and is_open:
            self.column.refuse(
                pl.col("row") == first["row"],
                lambda cell: notice("decimal_mark.unsettled", value=cell),
            )
        elif not is_sure:
            number = plain_value(first[mark])
            self.column.warn(notice("decimal_mark", mark=mark, value=first["cell"], number=number))
        return mark
