"""The one typing step: from a table of text to a typed frame, whatever the source."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import polars as pl

from service.core.errors import Fault
from service.core.input_rules import InputRule
from service.core.iteration import Progress, with_progress
from service.core.notices import Notice, notice
from service.core.number_formats import ONE_GROUP, PERCENT, DecimalMark, is_currency
from service.data.reading.columns.column import CELL, NATIVE, TEXT, VALUE, Column
from service.data.reading.columns.dates import read_dates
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
from service.data.reading.options import UploadOptions
from service.data.reading.summary import Summary
from service.data.reading.table import Table

TEXT_FIELDS = {"application_id": "text", "outcome": "outcome", "applied_at": "date"}


@dataclass
class Typing:
    """Reads a table's columns one by one. `unused` ones are those that a model does not need."""

    table: Table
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
        self._as_sent: dict[str, pl.Series] = {}

    def frame(self, progress: Progress) -> pl.DataFrame:
        """See `Batch.frame`."""
        fields = {name: self._field(name, place) for name, place in self.layout.fields.items()}
        names = with_progress(progress, "Reading columns", self.layout.features, 1)
        features = pl.DataFrame({name: self._feature(name) for name in names})
        if {"point", "comma"} <= {*self._marks_shown.values()} and not self.options.decimal:
            self.warnings.append(notice("decimal_mark.mixed"))
        absent = {name: pl.lit(None, kind) for name, kind in FIELDS.items()}
        return self.table.cells.select(
            "row", **(absent | fields | self._as_sent), features=features.to_struct()
        )

    def _field(self, field: str, place: int) -> pl.Series:
        column = Column(self.table, place, self.layout.names[place])
        missing = self.layout.missing_in(column.name)
        if field == "application_id":
            read_ids(column)
        elif field == "outcome":
            read_outcomes(column, self.layout.outcome_values, missing)
        elif field == "applied_at":
            read_dates(column, self.options.date_order, missing, self.table.day_zero)
        else:
            unit = self._read_numbers(
                Numbers(column, missing, self.table.form), None, "not_a_number.field"
            ).unit
            if unit and not is_currency(unit):
                message = f"is in {unit}, which is not a currency; write amounts in full"
                column.refuse((unit == UNIT) & UNIT.is_first_distinct(), lambda _: message)
        return self._keep(column, field, TEXT_FIELDS.get(field, "number"))

    def _feature(self, name: str) -> pl.Series:
        column, known, missing, numbers = self._open_feature(name)
        if numbers:
            rule = self._number_feature(column, numbers, known)
        elif known:
            read_categories(column, rule := replace(known, missing=tuple(sorted(missing))))
        else:
            rule = read_new_categories(column, missing)
        if column.faults and name in self.unused:
            column.set(value=CELL)
            column.faults.clear()
        is_guessed = not known and name not in self.layout.declared
        if is_guessed and numbers and not column.frame["value"].count():
            rule = InputRule()
        if is_guessed and (warning := feature_warning(column)):
            self.feature_warnings[name] = warning
        if self.table.form is None:
            self._keep_as_sent(column)
        self.rules[name] = rule
        return self._keep(column, "feature", rule.type)

    def _open_feature(self, name: str) -> tuple[Column, InputRule | None, set[str], Numbers | None]:
        """The column, its rule so far, its spellings of missing, and its numbers if it has any."""
        column = Column(self.table, self.layout.features[name], name)
        rule = self.known.rules.get(name)
        known = rule if rule and rule.type else None
        missing = self.layout.missing_in(name).union(known.missing if known else ())
        kind = known.type if known else self.layout.declared.get(name)
        numbers = None if kind == "category" else Numbers(column, sorted(missing), self.table.form)
        is_number = numbers and (kind or numbers.likely_type()) != "category"
        return column, known, missing, numbers if is_number else None

    def _number_feature(
        self, column: Column, numbers: Numbers, known: InputRule | None
    ) -> InputRule:
        is_json = self.table.form is None
        if not known:
            rule = self._read_numbers(numbers, None, "not_a_number.new")
            if is_json and (text := column.first(VALUE.is_not_null() & ~pl.col("plain"))):
                column.warn(notice("text_as_number", value=text["text"], number=text["value"]))
            return rule
        own = self._read_numbers(numbers, known, "not_a_number.known")
        if (first := column.first(VALUE.is_not_null())) and not column.faults:
            # JSON holds 36 and 0.837 where the files have 36 months and 83.7%.
            is_plain_json = is_json and not own.unit
            try:
                warning = known.check_unit(
                    first["cell"], first["value"], own.unit or "", own.largest
                )
                column.warn(None if is_plain_json else warning)
            except ValueError as error:
                if is_plain_json:
                    column.warn(notice("other_unit.scale", cause=str(error)))
                else:
                    column.faults.append(Fault(first["row"], column.name, str(error)))
        is_text = ~NATIVE & TEXT.str.contains(f"^{ONE_GROUP.pattern}$")
        if is_json and known.mark == "comma" and (doubtful := column.first(is_text)):
            column.warn(known.plain_number_warning(doubtful["text"]))
        # Whether 5% is the 0.05 or the 5 of earlier files stays in doubt; other units do not.
        kept = known if known.unit or own.unit in ("", PERCENT) else own
        # An export, say, has decimal points, and must not change how the lender's files are read.
        mark = self.options.decimal or known.mark or own.mark
        return replace(kept, missing=own.missing, mark=mark)

    def _read_numbers(self, numbers: Numbers, known: InputRule | None, if_word: str) -> InputRule:
        if numbers.column.name not in self.unused:
            self._marks_shown[numbers.column.place] = numbers.shown_mark
        return numbers.read(self.options.decimal, self._all_marks, known, if_word)

    def _all_marks(self) -> set[DecimalMark]:
        """It looks ahead at the columns that are not yet read. Few files need that."""
        for name, place in self.layout.fields.items():
            if place not in self._marks_shown and name not in TEXT_FIELDS:
                column = Column(self.table, place, self.layout.names[place])
                money = Numbers(column, self.layout.missing_in(column.name), self.table.form)
                self._marks_shown[place] = money.shown_mark
        for name, place in self.layout.features.items():
            if place not in self._marks_shown and name not in self.unused:
                numbers = self._open_feature(name)[-1]
                self._marks_shown[place] = numbers.shown_mark if numbers else None
        return set(filter(None, self._marks_shown.values()))

    def _keep_as_sent(self, column: Column) -> None:
        is_boolean = (
            NATIVE
            & (TEXT.str.to_lowercase() == VALUE.cast(pl.String))
            & TEXT.is_in(["True", "False"])
        )
        sent = pl.when(CELL.is_null()).then(pl.lit("")).when(is_boolean).then(VALUE.cast(pl.String))
        if (literals := column.frame.select(sent).to_series()).count():
            self._as_sent[f"sent {len(self.rules)}"] = literals
        if lacking := column.frame["cell"].null_count():
            column.warn(notice("absent_from_rows", count=lacking))

    def _keep(self, column: Column, role: str, kind: str | None) -> pl.Series:
        self._marks_shown.setdefault(column.place, None)
        self.table.cells.drop_in_place(
            str(column.place)
        )  # its text takes more room than its values
        self.faults += column.faults
        self.warnings += column.warnings
        if self.options.dry_run:
            self.readings[column.name] = column.reading(role, kind)
        return column.frame["value"].rechunk()
