"""A column of numbers, whose cells together show its unit and its decimal mark."""

import re
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from service.core.errors import Fault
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
BLANK = pl.col("blank")
WORD = pl.col("word")
IS_FIGURE = ~BLANK & ~WORD
IS_AMBIGUOUS = IS_FIGURE & (POINT != COMMA)
# Zero is zero in any unit.
UNIT_MATTERS = IS_FIGURE & ((UNIT != "") | POINT.ne_missing(0))
# The spaces at a cell's end.
PADDING = CELL.str.len_chars() - CELL.str.strip_chars_end().str.len_chars()
CENTS_OR_GROUPS = r"\d[.,]\d\d$|\d[.,'\s]\d{3}\b"


class _MarkGuess(NamedTuple):
    """A decimal mark that a column's own cells do not show."""

    mark: DecimalMark
    # A sure guess draws no warning.
    is_sure: bool
    # Whether the other mark is about as likely. Unless the guess is sure, the user must choose.
    is_contested: bool


class Numbers:
    """A column seen as numbers. Each cell is blank, a figure or a word."""

    def __init__(self, column: Column, missing: Collection[str], form: FileForm | None) -> None:
        self.column = column
        self._form = form
        self._missing = tuple(missing)
        column.frame = with_figures(column.frame)
        if form is None:  # JSON text that is a plain number keeps that meaning
            column.set(comma=pl.when("plain").then(POINT).otherwise(COMMA))
        column.set(blank=self._is_blank())
        column.set(word=~BLANK & UNIT.is_null())
        units = column.frame.filter(UNIT_MATTERS).group_by("unit", maintain_order=True).len()
        # How many figures have each unit.
        self._units: dict[str, int] = dict(units.iter_rows())
        self.unit = max(self._units, key=self._rank_of_unit, default="")
        if len(self._units) > 1:
            self._count_other_units_as_words()

    def _is_blank(self) -> pl.Expr:
        """Whether a cell means no value, as a word such as n/a or as a code such as -999."""
        codes = list(InputRule(missing=self._missing).codes)
        is_code = pl.coalesce(POINT, COMMA).is_in(codes) & (POINT == COMMA).fill_null(True)
        lower = pl.when(~pl.col("plain")).then(TEXT).str.to_lowercase()
        is_word = lower.is_in([*NO_NUMBER, *self._missing])
        return is_word.fill_null(False) | is_code.fill_null(False) | TEXT.is_in(list(self._missing))

    def _rank_of_unit(self, unit: str) -> tuple[bool, bool, int]:
        """The column's unit is a currency, or else in JSON any unit, or else the commonest."""
        is_unit_in_json = bool(unit) and self._form is None
        return is_currency(unit), is_unit_in_json, self._units[unit]

    def _count_other_units_as_words(self) -> None:
        allowed = [self.unit, ""] if is_currency(self.unit) else [self.unit]
        has_other_unit = UNIT_MATTERS & ~self._is_own_number() & ~UNIT.is_in(allowed)
        self.column.set(word=WORD | has_other_unit)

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
        """None if the column is empty.

        A few words among many numbers are taken for mistakes, to be refused cell by cell.
        """
        frame = self.column.frame
        words = frame.filter(WORD).filter(~TEXT.str.contains(FAILED))
        figure_count = frame.select(IS_FIGURE.sum()).item()
        if words.is_empty():
            return "number" if figure_count else self._type_of_blanks()
        is_category = (
            len(words) >= figure_count
            or self._are_levels(len(words), figure_count)
            or self._are_labelled_codes()
            or self._has_band(words)
        )
        return "category" if is_category else "number"

    def _type_of_blanks(self) -> FeatureType | None:
        """A word such as "unknown" is blank among numbers, but on its own it is a category."""
        is_word = BLANK & UNIT.is_null() & ~LOWER.is_in(NO_VALUE | MISSING)
        return "category" if self.column.first(is_word) else None

    def _are_levels(self, word_count: int, figure_count: int) -> bool:
        """As in 1, 2, 3, 4+: words recur among a few different numbers."""
        do_words_recur = word_count > max(1, (figure_count + word_count) // 100)
        distinct_figures = self.column.frame.filter(IS_FIGURE)["text"].n_unique()
        return do_words_recur and distinct_figures <= FEW_LEVELS

    def _are_labelled_codes(self) -> bool:
        """As in 0 No, 1 Yes: each word goes with one number."""
        if not all(unit.isalpha() and unit not in PERIODS for unit in self._units):
            return False
        distinct_texts = self.column.frame.filter(~BLANK, UNIT.is_not_null())["text"].n_unique()
        return 1 < len(self._units) == distinct_texts

    def _has_band(self, words: pl.DataFrame) -> bool:
        """A cell such as "10+ years" beside "2 years" is a band, however rare."""
        if not self.unit.isalpha():
            return False
        is_band = UNIT.is_null() & TEXT.str.contains(rf"(?i)\d.*{self.unit}")
        return not words.filter(is_band).is_empty()

    @cached_property
    def shown_mark(self) -> DecimalMark | None:
        """The mark of most cells that can be read in only one way."""
        points, commas = self.column.frame.select(
            points=(IS_FIGURE & COMMA.is_null()).sum(), commas=(IS_FIGURE & POINT.is_null()).sum()
        ).row(0)
        if commas > points:
            return "comma"
        return "point" if points else None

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
        number = COMMA if mark == "comma" else POINT
        remembered_mark = known.mark if known else None
        codes = list(InputRule(missing=self._missing, mark=mark or remembered_mark).codes)
        # Adding 0.0 turns -0.0 into 0.0.
        column.set(value=pl.when(IS_FIGURE, ~number.is_in(codes)).then(number + 0.0))
        self._read_accounting_zeros()
        is_unusable = IS_FIGURE & (number.is_null() | (VALUE.abs() > MAX_NUMBER))
        column.refuse(WORD | is_unusable, partial(self._why_refused, mark, if_word))
        self._describe_notation(mark)
        largest = column.frame.select(VALUE.abs().max()).item() or 0
        return InputRule("number", self._missing, self.unit, plain_value(largest), mark)

    def _why_refused(self, mark: DecimalMark | None, if_word: str, cell: str) -> Notice | str:
        if re.match(FAILED, cell.strip()):
            return notice("not_a_number.failed", value=cell)
        figure = read_figure(cell.strip())
        if not figure:
            return notice(if_word, value=cell, unit="")
        if getattr(figure, mark or "point") is None:
            return notice("not_a_number.mark", value=cell, mark=mark)
        if abs(figure.point or figure.comma or 0) > MAX_NUMBER:
            return f"must be a finite number, at most {MAX_NUMBER:g} in size"
        usual = {"": " without a unit like the others", PERCENT: " with % like the others"}
        return notice(if_word, value=cell, unit=usual.get(self.unit, f" in {self.unit}"))

    def _describe_notation(self, mark: DecimalMark | None) -> None:
        notation = self.column.notation
        if mark == "comma":
            notation.append("decimal comma")
        if self.unit == PERCENT:
            notation.append("percent, as a fraction")
        elif self.unit:
            notation.append(f"unit {self.unit}")

    def _read_accounting_zeros(self) -> None:
        """Read a dash as 0 if the column is in a spreadsheet's accounting format.

        That format pads every amount by the width of a closing bracket.
        """
        column = self.column
        if self._form is None or "-" in self._missing or "-" not in column.frame["text"]:
            return
        is_dash = (TEXT == "-") & (PADDING > 0)
        if not column.first(is_dash):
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
        """Choose the mark for cells such as 1.000, with a warning or a fault if it is in doubt.

        Another column can mislead, since codes such as 47.11 or 1,2 look like numbers.
        """
        ambiguous = self.column.frame.filter(IS_AMBIGUOUS)
        if ambiguous.is_empty():
            return None
        # Thousands are often round throughout, and decimals seldom.
        is_round = ambiguous["text"].str.contains(r"\.\d\d0").all()
        guess = self._guess_mark(set(marks_elsewhere()), known, is_round)
        if guess.is_sure:
            return guess.mark
        first = ambiguous.row(0, named=True)
        if guess.is_contested:
            problem = notice("decimal_mark.unsettled", value=first["cell"])
            self.column.faults.append(Fault(first["row"], self.column.name, problem))
        else:
            number = plain_value(first[guess.mark])
            warning = notice("decimal_mark", mark=guess.mark, value=first["cell"], number=number)
            self.column.warn(warning)
        return guess.mark

    def _guess_mark(
        self, elsewhere: set[DecimalMark], known: InputRule | None, is_round: bool
    ) -> _MarkGuess:
        """From the file's other columns, or else from the data set's earlier files."""
        remembered = known.mark if known else None
        hints = elsewhere or ({remembered} if remembered else set())
        separator = self._form.separator if self._form else None
        is_written_by_program = self._form and self._form.format in ("parquet", "jsonl")
        if separator == "comma" or is_written_by_program:
            may_be_thousands = known is None or known.largest >= 1000
            return _MarkGuess(
                "point",
                is_sure="point" in hints,
                is_contested=bool(hints) or (is_round and may_be_thousands),
            )
        mark: DecimalMark = "comma" if hints == {"comma"} else "point"
        is_usual = separator == "semicolon" and mark == "comma"
        is_confirmed = remembered == mark and (bool(elsewhere) or self._form is None)
        return _MarkGuess(
            mark,
            is_sure=len(hints) == 1 and (is_confirmed or is_usual),
            is_contested=len(hints) != 1 or (separator == "semicolon" and is_round),
        )
