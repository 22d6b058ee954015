"""The one typing step: from a table of text to a typed frame, whatever the source."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from service.core.errors import Fault
from service.core.input_rules import InputRule
from service.core.iteration import Progress, map_ahead, with_progress
from service.core.notices import Notice, notice
from service.core.number_formats import ONE_GROUP, PERCENT, DecimalMark, is_currency
from service.data.reading.columns.column import CELL, NATIVE, TEXT, VALUE, Column
from service.data.reading.columns.dates import blank_unless_ended, read_dates
from service.data.reading.columns.figures import UNIT
from service.data.reading.columns.numbers import Numbers
from service.data.reading.columns.texts import (
    read_categories,
    read_ids,
    read_new_categories,
    read_outcomes,
)
from service.data.reading.descriptions import ColumnReading
from service.data.reading.feature_warnings import feature_warning
from service.data.reading.frames import FIELDS
from service.data.reading.layout import Layout
from service.data.reading.options import DateOrder, UploadOptions
from service.data.reading.summary import Summary
from service.data.reading.table import TextTable

TEXT_FIELDS = {
    "application_id": "text",
    "outcome": "outcome",
    "applied_at": "date",
    "outcome_at": "date",
}
ABSENT = {name: pl.lit(None, kind) for name, kind in FIELDS.items()}


class _OpenFeature(NamedTuple):
    """A feature's column, before it has values."""

    column: Column
    # The data set's rule, if the feature has a type already.
    known: InputRule | None
    # The spellings of a missing value.
    missing: set[str]
    # None for a category.
    numbers: Numbers | None


@dataclass
class Typing:
    """Reads a table's columns one by one. `unused` ones are those that a model does not need."""

    table: TextTable
    layout: Layout
    options: UploadOptions
    known: Summary
    unused: Collection[str] = ()

    # What the reading finds.
    rules: dict[str, InputRule] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    feature_warnings: dict[str, Notice] = field(default_factory=dict)
    readings: dict[str, ColumnReading] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # By a column's place: the decimal mark that its own cells show.
        self._marks_shown: dict[int, DecimalMark | None] = {}
        # The columns `sent N` of `Batch.frame`.
        self._as_sent: dict[str, pl.Series] = {}
        # The order of day and month that the application dates show.
        self._date_order: DateOrder | None = None

    @property
    def _is_json(self) -> bool:
        return self.table.form is None

    def frame(self, progress: Progress) -> pl.DataFrame:
        """Read every column, and return `Batch.frame`. It uses up the table's text."""
        fields = self._fields()
        names = list(self.layout.features)
        shown = with_progress(progress, "Reading columns", names, 1)
        opened = zip(shown, map_ahead(self._open_feature, names), strict=True)
        features = pl.DataFrame({name: self._feature(feature) for name, feature in opened})
        if {"point", "comma"} <= {*self._marks_shown.values()} and not self.options.decimal:
            self.warnings.append(notice("decimal_mark.mixed"))
        columns = ABSENT | fields | self._as_sent
        return self.table.cells.select("row", **columns, features=features.to_struct())

    def frame_of_fields(self) -> pl.DataFrame:
        """Like `frame`, but it reads no feature."""
        columns = ABSENT | self._fields()
        return self.table.cells.select("row", **columns)

    def _fields(self) -> dict[str, pl.Series]:
        """The end dates come last, since reading them needs the outcomes and the start dates."""
        places = dict(self.layout.fields)
        end_place = places.pop("outcome_at", None)
        fields = {name: self._field(name, place) for name, place in places.items()}
        if end_place is not None:
            fields["outcome_at"] = self._end_dates(end_place, fields.get("outcome"))
        return fields

    def _end_dates(self, place: int, outcomes: pl.Series | None) -> pl.Series:
        column = Column(self.table, place, self.layout.names[place])
        if outcomes is None:
            outcomes = pl.repeat(None, len(column.frame), dtype=pl.String, eager=True)
        blank_unless_ended(column, outcomes)
        missing = self.layout.missing_in(column.name)
        read_dates(column, self.options.date_order, missing, self.table.day_zero, self._date_order)
        return self._finish(column, "outcome_at", "date")

    def _field(self, field: str, place: int) -> pl.Series:
        column = Column(self.table, place, self.layout.names[place])
        missing = self.layout.missing_in(column.name)
        if field == "application_id":
            read_ids(column)
        elif field == "outcome":
            meanings = dict.fromkeys(self.layout.open_words) | self.layout.outcome_values
            read_outcomes(column, meanings, missing)
        elif field == "applied_at":
            self._date_order = read_dates(
                column, self.options.date_order, missing, self.table.day_zero
            )
        else:
            self._read_money(column, missing)
        return self._finish(column, field, TEXT_FIELDS.get(field, "number"))

    def _read_money(self, column: Column, missing: set[str]) -> None:
        numbers = Numbers(column, missing, self.table.form)
        unit = self._read_numbers(numbers, None, "not_a_number.field").unit
        if unit and not is_currency(unit):
            message = f"is in {unit}, which is not a currency; write amounts in full"
            column.refuse((unit == UNIT) & UNIT.is_first_distinct(), lambda _: message)

    def _feature(self, feature: _OpenFeature) -> pl.Series:
        column = feature.column
        name = column.name
        rule = self._read_feature(feature)
        if column.faults and name in self.unused:
            column.set(value=CELL)
            column.faults.clear()
        is_guessed = not feature.known and name not in self.layout.declared
        if is_guessed:
            if feature.numbers and not column.frame["value"].count():
                rule = InputRule()  # without a value, its type stays open
            if warning := feature_warning(column):
                self.feature_warnings[name] = warning
        if self._is_json:
            self._keep_as_sent(column)
        self.rules[name] = rule
        return self._finish(column, "feature", rule.type)

    def _open_feature(self, name: str) -> _OpenFeature:
        """It changes nothing here, so it may run beside the reading of another column."""
        column = Column(self.table, self.layout.features[name], name)
        rule = self.known.rules.get(name)
        known = rule if rule and rule.type else None
        missing = self.layout.missing_in(name).union(known.missing if known else ())
        kind = known.type if known else self.layout.declared.get(name)
        if kind == "category":
            return _OpenFeature(column, known, missing, None)
        numbers = Numbers(column, sorted(missing), self.table.form)
        if kind is None and numbers.likely_type() == "category":
            return _OpenFeature(column, known, missing, None)
        return _OpenFeature(column, known, missing, numbers)

    def _read_feature(self, feature: _OpenFeature) -> InputRule:
        """Give the column its values, and return the feature's rule from now on."""
        column, known, missing, numbers = feature
        if numbers and known:
            return self._read_known_numbers(numbers, known)
        if numbers:
            return self._read_new_numbers(numbers)
        if known:
            rule = replace(known, missing=tuple(sorted(missing)))
            read_categories(column, rule)
            return rule
        return read_new_categories(column, missing)

    def _read_new_numbers(self, numbers: Numbers) -> InputRule:
        rule = self._read_numbers(numbers, None, "not_a_number.new")
        if self._is_json:
            column = numbers.column
            if text := column.first(VALUE.is_not_null() & ~pl.col("plain")):
                column.warn(notice("text_as_number", value=text["text"], number=text["value"]))
        return rule

    def _read_known_numbers(self, numbers: Numbers, known: InputRule) -> InputRule:
        column = numbers.column
        own = self._read_numbers(numbers, known, "not_a_number.known")
        self._compare_units(column, own, known)
        if self._is_json and known.mark == "comma":
            is_text_like_thousands = ~NATIVE & TEXT.str.contains(f"^{ONE_GROUP.pattern}$")
            if doubtful := column.first(is_text_like_thousands):
                column.warn(known.plain_number_warning(doubtful["text"]))
        # Whether 5% is the 0.05 or the 5 of earlier files stays in doubt; other units do not.
        kept = known if known.unit or own.unit in ("", PERCENT) else own
        # An export, say, has decimal points, and must not change how the lender's files are read.
        mark = self.options.decimal or known.mark or own.mark
        return replace(kept, missing=own.missing, mark=mark)

    def _compare_units(self, column: Column, own: InputRule, known: InputRule) -> None:
        """Add a warning or a fault if the column may be on another scale than the data set."""
        first = column.first(VALUE.is_not_null())
        if not first or column.faults:
            return
        # JSON holds 36 and 0.837 where the files have 36 months and 83.7%.
        is_plain_json = self._is_json and not own.unit
        try:
            warning = known.check_unit(first["cell"], first["value"], own.unit or "", own.largest)
        except ValueError as error:
            if is_plain_json:
                column.warn(notice("other_unit.scale", cause=str(error)))
            else:
                column.faults.append(Fault(first["row"], column.name, str(error)))
            return
        if not is_plain_json:
            column.warn(warning)

    def _read_numbers(self, numbers: Numbers, known: InputRule | None, if_word: str) -> InputRule:
        if numbers.column.name not in self.unused:
            self._marks_shown[numbers.column.place] = numbers.shown_mark
        return numbers.read(self.options.decimal, self._all_marks, known, if_word)

    def _all_marks(self) -> set[DecimalMark]:
        """The decimal marks that the file's columns show.

        It looks ahead at the columns that are not yet read. Few files need that.
        """
        for name, place in self.layout.fields.items():
            if place not in self._marks_shown and name not in TEXT_FIELDS:
                column = Column(self.table, place, self.layout.names[place])
                money = Numbers(column, self.layout.missing_in(column.name), self.table.form)
                self._marks_shown[place] = money.shown_mark
        for name, place in self.layout.features.items():
            if place not in self._marks_shown and name not in self.unused:
                numbers = self._open_feature(name).numbers
                self._marks_shown[place] = numbers.shown_mark if numbers else None
        return set(filter(None, self._marks_shown.values()))

    def _keep_as_sent(self, column: Column) -> None:
        """Note the JSON booleans and the keys that were left out, to store them as they came."""
        is_boolean = (
            NATIVE
            & (TEXT.str.to_lowercase() == VALUE.cast(pl.String))
            & TEXT.is_in(["True", "False"])
        )
        sent = pl.when(CELL.is_null()).then(pl.lit("")).when(is_boolean).then(VALUE.cast(pl.String))
        literals = column.frame.select(sent).to_series()
        if literals.count():
            self._as_sent[f"sent {len(self.rules)}"] = literals
        if lacking := column.frame["cell"].null_count():
            column.warn(notice("absent_from_rows", count=lacking))

    def _finish(self, column: Column, role: str, kind: str | None) -> pl.Series:
        """Collect what the column's reading found, and return its values."""
        self._marks_shown.setdefault(column.place, None)
        # Its text takes more memory than its values. Not in place, since a thread reads the next.
        self.table.cells = self.table.cells.drop(str(column.place))
        self.faults += column.faults
        self.warnings += column.warnings
        if self.options.dry_run:
            self.readings[column.name] = column.reading(role, kind)
        return column.frame["value"].rechunk()
