"""The way in for data: a file or JSON becomes a table of text, and that a checked, typed frame."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from service.core.application import Application
from service.core.csv_writer import unescape_formulas
from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.iteration import Progress, no_progress
from service.core.notices import Notice, notice
from service.data.reading.descriptions import ColumnReading, FileForm
from service.data.reading.formats.detection import open_file
from service.data.reading.formats.json_records import (
    JsonApplications,
    applications_in,
    table_of_objects,
)
from service.data.reading.frames import FIELDS, counts_of
from service.data.reading.layout import header_test, ignored_names, is_export, lay_out
from service.data.reading.options import Columns, UploadOptions
from service.data.reading.row_checks import id_and_outcome_faults, money_faults, row_warnings
from service.data.reading.summary import Summary
from service.data.reading.table import Table
from service.data.reading.table_detection import find_table
from service.data.reading.typing_step import Typing

JSON_OPTIONS = ("ignore", "category", "number", "missing", "decimal", "encoding")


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
    """`known` describes the data set, whose rules and mapping hold for this file too.

    Only a file to decide has `unused`: the columns that the model does not need.
    """
    table = open_file(
        data, options.model_copy(update={"ignore": ignored_names(options, known)}), progress
    )
    if isinstance(table, JsonApplications):
        return read_applications(table.numbered, options, known, unused)
    try:
        find_table(table, options.header_row, header_test(options, known))
        if table.names and is_export(table.names):
            header = pl.DataFrame({"name": table.names}).select(unescape_formulas(pl.col("name")))
            table.names = header["name"].to_list()
            table.cells = table.cells.with_columns(unescape_formulas(pl.col(pl.String)))
        return _typed_batch(table, options, known, unused, progress)
    except InvalidInput as error:
        sheet = table.form and table.form.sheet
        if not sheet or error.code == "other_sheets":
            raise
        raise error.with_advice(notice("other_sheets.refused", sheet)) from None


def read_json(data: bytes, options: UploadOptions, known: Summary) -> Batch:
    return read_applications(applications_in(data), options, known)


def read_applications(
    numbered: Iterable[tuple[int, Application]],
    options: UploadOptions,
    known: Summary,
    unused: Collection[str] | None = None,
) -> Batch:
    """The fields of applications in their JSON form are checked already. The features are not."""
    for option in Columns.model_fields:
        if getattr(options, option) and option not in JSON_OPTIONS:
            raise invalid([Fault(None, option, "maps a file's columns and does not apply to JSON")])
    fields, emptied, ignored = [], [], {*ignored_names(options, known), *known.mapped.values()}
    ignored -= {*options.category, *options.number, *known.types} - {*options.ignore}

    def features() -> Iterator[tuple[int, dict[str, Any]]]:
        for row, application in numbered:
            given = vars(application) | (vars(application.costs) if application.costs else {})
            fields.append(tuple(map(given.get, FIELDS)))
            if application.features.keys() <= ignored:
                emptied.append(Fault(row, "features", "are all ignored"))
            yield row, application.features

    table = table_of_objects(None, features())
    if emptied:
        raise invalid(emptied)
    return _typed_batch(
        table, options, known, unused, fields=pl.DataFrame(fields, FIELDS, orient="row")
    )


def _typed_batch(
    table: Table,
    options: UploadOptions,
    known: Summary,
    unused: Collection[str] | None,
    progress: Progress = no_progress,
    fields: pl.DataFrame | None = None,
) -> Batch:
    is_import = unused is None
    layout = lay_out(table, options, known, deciding=not is_import)
    typing = Typing(table, layout, options, known, unused or ())
    frame = typing.frame(progress).with_columns(fields if fields is not None else ())

    faulty_rows = {fault.row for fault in typing.faults}
    of_rows = money_faults(frame) + (id_and_outcome_faults(frame) if is_import else [])
    columns = {field: layout.names[place] for field, place in layout.fields.items()}
    faults = typing.faults + [
        fault._replace(field=columns.get(fault.field or "", fault.field))
        for fault in of_rows
        if fault.row not in faulty_rows
    ]
    if faults:
        raise _refusal(faults, frame["row"][0] if table.form else None)

    warnings = table.warnings + typing.warnings
    if is_import:
        if table.form and "outcome" not in layout.fields:
            warnings.append(notice("no_outcomes"))
        warnings += [*typing.feature_warnings.values(), *row_warnings(frame)]
    summary = replace(
        counts_of([frame]),
        rules=typing.rules,
        ignored=[*dict.fromkeys([*layout.ignored, *layout.mapped.values()])],
        mapped=layout.mapped,
        outcome_values={columns["outcome"]: layout.outcome_values} if "outcome" in columns else {},
        feature_warnings=typing.feature_warnings,
    )
    names = filter(None, layout.names if options.dry_run else ())
    readings = [typing.readings.get(n) or ColumnReading(name=n, role="ignored") for n in names]
    return Batch(frame, summary, warnings, table.form, readings)


def _refusal(faults: list[Fault], first_row: int | None) -> InvalidInput:
    error = invalid(sorted(faults, key=lambda fault: fault.row or 0)[:MAX_FAULTS])
    if len(faults) < 2 or any(fault.row != first_row for fault in faults):
        return error
    return error.with_advice(notice("header_row.second", row=first_row))
