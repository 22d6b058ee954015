"""The way in for data: a file or JSON becomes a table of text, and that a checked, typed frame."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from service.core.application import ENDED, Application
from service.core.csv_writer import unescape_formulas
from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.iteration import Progress, no_progress
from service.core.notices import Notice, notice
from service.data.reading.date_columns import date_suggestions, sample_cells
from service.data.reading.descriptions import ColumnReading, FileForm
from service.data.reading.formats.detection import open_file
from service.data.reading.formats.json_records import (
    JsonApplications,
    applications_in,
    table_of_objects,
)
from service.data.reading.frames import FIELDS, counts_of
from service.data.reading.layout import (
    Layout,
    header_test,
    ignored_names,
    is_export,
    lay_out,
    lay_out_fields,
)
from service.data.reading.options import Columns, UploadOptions
from service.data.reading.row_checks import (
    end_date_faults,
    id_and_outcome_faults,
    money_faults,
    row_warnings,
)
from service.data.reading.summary import Summary
from service.data.reading.table import TextTable
from service.data.reading.table_detection import find_table
from service.data.reading.typing_step import Typing

JSON_OPTIONS = ("ignore", "category", "number", "missing", "decimal", "encoding")
ENDING_FIELDS = ("application_id", "outcome", "outcome_at", "realised_profit")


@dataclass
class Batch:
    """An upload, typed and checked."""

    # See `frames`. It also has each application's `row`, and an id may still be null.
    # JSON is given back as it came. So the column `sent N` may say, of the feature in place N,
    # that it was the boolean true or false, or with "" that it was left out.
    frame: pl.DataFrame
    summary: Summary
    warnings: list[Notice]
    # None for applications in their JSON form.
    form: FileForm | None
    # Only in a dry run.
    readings: list[ColumnReading]


def read_file(
    data: bytes,
    options: UploadOptions,
    known: Summary,
    progress: Progress = no_progress,
    unused: Collection[str] | None = None,
) -> Batch:
    """Read a file of any format. Raises InvalidInput with all that is wrong in it.

    `known` describes the data set, whose rules and mapping hold for this file too.

    Only a file to decide has `unused`: the columns that the model does not need.
    """
    file_options = options.model_copy(update={"ignore": ignored_names(options, known)})
    table = open_file(data, file_options, progress)
    if isinstance(table, JsonApplications):
        return read_applications(table.numbered, options, known, unused)
    with _table_found(table, options, known):
        return _typed_batch(table, options, known, unused, progress)


def read_endings(data: bytes, options: UploadOptions, progress: Progress = no_progress) -> Batch:
    """Read only how a file's loans ended. The summary has only `mapped`: each field's column."""
    table = open_file(data, options, progress)
    if isinstance(table, JsonApplications):
        raise InvalidInput("These are whole applications; give each loan's id and outcome alone.")
    with _table_found(table, options, Summary()):
        layout = lay_out_fields(table, options, ENDING_FIELDS)
        _check_has_endings(layout)
        sample = sample_cells(table, layout)
        # The other columns are not read, not even for their decimal marks.
        typing = Typing(table, layout, options, Summary(), unused=layout.features)
        frame = typing.frame_of_fields()
        if faults := _all_faults(typing, frame, is_import=False):
            raise _refusal(faults, frame["row"][0])
    suggestions = date_suggestions(sample, layout, frame)
    warnings = table.warnings + typing.warnings
    warnings += [found for found in suggestions if found.code == "looks_like_end_date"]
    readings = _column_readings(typing) if options.dry_run else []
    return Batch(frame, Summary(mapped=layout.field_columns), warnings, table.form, readings)


def _check_has_endings(layout: Layout) -> None:
    absent = {"application_id": "no_ids", "outcome": "no_outcomes"}
    notices = [notice(key) for field, key in absent.items() if field not in layout.fields]
    if notices:
        raise InvalidInput(notices[0], more=notices[1:])


@contextmanager
def _table_found(table: TextTable, options: UploadOptions, known: Summary) -> Iterator[None]:
    """Leave only the table's body, for the block to read. A refusal then names the sheet."""
    try:
        find_table(table, options.header_row, header_test(options, known))
        if table.names and is_export(table.names):
            _unescape_export(table)
        yield
    except InvalidInput as error:
        sheet = table.form and table.form.sheet
        if not sheet or error.code == "other_sheets":
            raise
        raise error.with_advice(notice("other_sheets.refused", sheet)) from None


def _unescape_export(table: TextTable) -> None:
    """Remove the apostrophes that our own export puts before formulas."""
    header = pl.DataFrame({"name": table.names}).select(unescape_formulas(pl.col("name")))
    table.names = header["name"].to_list()
    table.cells = table.cells.with_columns(unescape_formulas(pl.col(pl.String)))


def read_json(data: bytes, options: UploadOptions, known: Summary) -> Batch:
    return read_applications(applications_in(data), options, known)


def read_applications(
    numbered: Iterable[tuple[int, Application]],
    options: UploadOptions,
    known: Summary,
    unused: Collection[str] | None = None,
) -> Batch:
    """Read applications in their JSON form. All but their features are checked already.

    `unused` is for deciding: the names that the version accepts without reading them.
    """
    for option in Columns.model_fields:
        if getattr(options, option) and option not in JSON_OPTIONS:
            raise invalid([Fault(None, option, "maps a file's columns and does not apply to JSON")])
    ignored = _ignored_features(options, known)
    field_rows = []
    all_ignored_faults = []

    def features() -> Iterator[tuple[int, dict[str, Any]]]:
        """Collects the other fields on the way, since `numbered` can be read only once."""
        for row, application in numbered:
            given = dict(vars(application))
            if application.costs:
                given |= vars(application.costs)
            field_rows.append(tuple(map(given.get, FIELDS)))
            if application.features.keys() <= ignored:
                all_ignored_faults.append(Fault(row, "features", "are all ignored"))
            yield row, application.features

    table = table_of_objects(None, features())
    if all_ignored_faults:
        raise invalid(all_ignored_faults)
    fields = pl.DataFrame(field_rows, FIELDS, orient="row")
    return _typed_batch(table, options, known, unused, fields=fields)


def _ignored_features(options: UploadOptions, known: Summary) -> set[str]:
    """The names that are ignored, or stood for a field in a file, unless they are features now."""
    features = {*options.category, *options.number, *known.types} - set(options.ignore)
    return {*ignored_names(options, known), *known.mapped.values()} - features


def _typed_batch(
    table: TextTable,
    options: UploadOptions,
    known: Summary,
    unused: Collection[str] | None,
    progress: Progress = no_progress,
    fields: pl.DataFrame | None = None,
) -> Batch:
    """`fields` are those of applications in their JSON form, which need no typing."""
    is_import = unused is None
    layout = lay_out(table, options, known, deciding=not is_import)
    typing = Typing(table, layout, options, known, unused or ())
    sample = sample_cells(table, layout) if is_import and table.form else None
    frame = typing.frame(progress)
    if fields is not None:
        frame = frame.with_columns(fields)
        if is_import:
            frame = _without_dates_of_open_loans(frame, typing.warnings)

    if faults := _all_faults(typing, frame, is_import):
        first_row = frame["row"][0] if table.form else None
        raise _refusal(faults, first_row)

    warnings = table.warnings + typing.warnings
    if is_import:
        warnings += _import_warnings(typing, frame)
    if sample is not None:
        warnings += date_suggestions(sample, layout, frame)
    readings = _column_readings(typing) if options.dry_run else []
    return Batch(frame, _summary(typing, frame), warnings, table.form, readings)


def _without_dates_of_open_loans(frame: pl.DataFrame, warnings: list[Notice]) -> pl.DataFrame:
    """Only a loan that has ended keeps its `outcome_at`. Adds a warning if another had one."""
    kept = frame.with_columns(pl.when(pl.col("outcome").is_in(ENDED)).then("outcome_at"))
    if count := frame["outcome_at"].count() - kept["outcome_at"].count():
        warnings.append(notice("date_without_ending", "outcome_at", count=count))
    return kept


def _all_faults(typing: Typing, frame: pl.DataFrame, is_import: bool) -> list[Fault]:
    """The faults of cells, and then those of the rows whose cells have none."""
    row_faults = money_faults(frame)
    if is_import:
        row_faults += id_and_outcome_faults(frame) + end_date_faults(frame)
    faulty_rows = {fault.row for fault in typing.faults}
    columns = typing.layout.field_columns
    return typing.faults + [
        fault._replace(field=columns.get(fault.field or "", fault.field))
        for fault in row_faults
        if fault.row not in faulty_rows
    ]


def _refusal(faults: list[Fault], first_row: int | None) -> InvalidInput:
    """If several faults are all in the first row, that row may be a second header."""
    by_row = sorted(faults, key=lambda fault: fault.row or 0)
    error = invalid(by_row[:MAX_FAULTS])
    if len(faults) < 2 or any(fault.row != first_row for fault in faults):
        return error
    return error.with_advice(notice("header_row.second", row=first_row))


def _import_warnings(typing: Typing, frame: pl.DataFrame) -> list[Notice]:
    """Those that a file to decide does not get."""
    warnings = []
    if typing.table.form and "outcome" not in typing.layout.fields:
        warnings.append(notice("no_outcomes"))
    return [*warnings, *typing.feature_warnings.values(), *row_warnings(frame)]


def _summary(typing: Typing, frame: pl.DataFrame) -> Summary:
    layout = typing.layout
    outcome_values = {}
    if "outcome" in layout.fields:
        outcome_values[layout.field_columns["outcome"]] = layout.outcome_values
    return replace(
        counts_of([frame]),
        rules=typing.rules,
        ignored=list(dict.fromkeys([*layout.ignored, *layout.mapped.values()])),
        mapped=layout.mapped,
        outcome_values=outcome_values,
        feature_warnings=typing.feature_warnings,
    )


def _column_readings(typing: Typing) -> list[ColumnReading]:
    return [
        typing.readings.get(name) or ColumnReading(name=name, role="ignored")
        for name in typing.layout.present
    ]
