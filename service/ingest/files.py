"""Reading a loan file into applications: the one reader of uploads, imports and files to decide."""

from collections.abc import Collection, Iterator, Mapping
from itertools import repeat

from pydantic import ValidationError

from service.domain.application import ApplicationFields, Record
from service.domain.costs import COST_FORMS
from service.domain.csv_writer import unescape_formula
from service.domain.errors import MAX_FAULTS, Fault, InvalidInput, invalid, validation_faults
from service.domain.progress import Progress, no_progress, with_progress
from service.ingest.books import Book, check_width, fields_of
from service.ingest.descriptions import ColumnReading
from service.ingest.layout import Layout, header_test, is_export, outcome_reader
from service.ingest.names import matching
from service.ingest.options import Columns
from service.ingest.packed import Packed
from service.ingest.reading.formats import JsonApplications, open_file
from service.ingest.reading.reader import Reader
from service.ingest.reading.sources import Source
from service.ingest.reading.table_detection import Grid, read_grid
from service.ingest.summary import Notation, Summary
from service.ingest.uploads import Upload, declared_types, read_json_lines

COST_FIELDS = {name for form in COST_FORMS for name in form}


def read_file(
    data: bytes,
    columns: Columns,
    remembered: Mapping[str, str] | None = None,
    known: Summary | None = None,
    unused: Collection[str] = (),
    progress: Progress = no_progress,
) -> Upload:
    """`known` describes the data set, whose types and units hold for this file too.

    Only a file to decide has `remembered` and `unused`. The first maps our fields to the columns
    that held them in training. The second names the columns that the model does not need, where an
    unreadable cell is no error.
    """
    known = known or Summary()
    source = open_file(data, columns)
    if isinstance(source, JsonApplications):
        return read_json_lines(source.objects, columns)
    seen = {*known.types, *known.ignored, *(remembered or {}).values()}
    grid = read_grid(source, columns.header_row, header_test(columns, seen), progress)
    if is_export(grid.names):
        grid.names = list(map(unescape_formula, grid.names))
        grid.columns = [Packed(map(unescape_formula, cells)) for cells in grid.columns]
    layout = Layout(grid, source.form.header_row, columns, remembered, seen)
    check_width({*layout.features})
    declared = declared_types(
        [matching(name, layout.features) for name in columns.category],
        [matching(name, layout.features) for name in columns.number],
    )
    reader = Reader(grid, layout.names, columns, source.form)
    _read_fields(reader, layout, columns)

    def read_feature(name: str) -> None:
        kind = known.types.get(name)
        notation = known.notations.get(name, Notation()) if kind else None
        reader.feature(layout.features[name], kind or declared.get(name), notation)

    used = [name for name in layout.features if name not in unused]
    for name in with_progress(progress, "Reading columns", used, 1):
        read_feature(name)
    reader.finish()
    for name in layout.features.keys() & unused:  # last, so that they cannot affect the rest
        read_feature(name)

    book = _book(grid, layout, reader, unused, progress)
    upload = Upload(book, grid.rows, layout.ignored, declared, layout.mapped)
    _describe(upload, source, layout, reader)
    if remembered is None and "outcome" not in layout.fields:
        upload.warnings.append("No column of outcomes was found; name one with outcome_column.")
    return upload


def _read_fields(reader: Reader, layout: Layout, columns: Columns) -> None:
    read_outcome = outcome_reader(columns)
    for field, place in layout.fields.items():
        if field == "application_id":
            reader.identifiers(place)
        elif field == "outcome":
            reader.outcomes(place, read_outcome)
        elif field == "applied_at":
            reader.dates(place)
        else:
            reader.money(place)


def _book(
    grid: Grid, layout: Layout, reader: Reader, unused: Collection[str], progress: Progress
) -> Book:
    """Raises with the faults of all columns and rows together, in the order of the rows."""
    book = Book()
    faults = [fault for place in layout.fields.values() for fault in reader.done[place].faults]
    book.fields.extend(_fields(grid, layout, reader, faults, progress))
    for name, place in layout.features.items():
        read = reader.done[place]
        is_passed_over = read.faults and name in unused
        book.features[name] = grid.columns[place] if is_passed_over else read.values
        faults += [] if is_passed_over else read.faults
    if faults:
        raise _refusal(sorted(faults, key=lambda fault: fault.row or 0), grid.rows[0])
    return book


def _fields(
    grid: Grid, layout: Layout, reader: Reader, faults: list[Fault], progress: Progress
) -> Iterator[Record]:
    """Adds to `faults` those that only a whole row shows, such as a gain with no loss."""
    faulty_rows, most = {fault.row for fault in faults}, len(faults) + MAX_FAULTS
    columns = [reader.done[place].values for place in layout.fields.values()]
    by_row = zip(*columns, strict=True) if columns else repeat(())
    for row, values in zip(
        with_progress(progress, "Checking rows", grid.rows), by_row, strict=False
    ):
        own = {
            f: value for f, value in zip(layout.fields, values, strict=True) if value is not None
        }
        costs = {field: own.pop(field) for field in COST_FIELDS & own.keys()}
        try:
            yield fields_of(ApplicationFields.model_validate(own | {"costs": costs or None}))
        except ValidationError as error:
            if row not in faulty_rows:
                found = validation_faults(error.errors())
                faults += [Fault(row, layout.column_of(field), text) for _, field, text in found]
            if len(faults) >= most:
                return


def _refusal(faults: list[Fault], first_row: int) -> InvalidInput:
    error = invalid(faults)
    if len(faults) < 2 or any(fault.row != first_row for fault in faults):
        return error
    return InvalidInput(
        f"{error.detail} If row {first_row} is the real header, name it with the option "
        "header_row; if it holds units, remove it.",
        faults,
    )


def _describe(upload: Upload, source: Source, layout: Layout, reader: Reader) -> None:
    upload.form, upload.warnings = source.form, source.warnings + reader.warnings
    roles = {place: field for field, place in layout.fields.items()}
    for place, name in enumerate(layout.names):
        if read := reader.done.get(place):
            upload.readings.append(
                read.reading.model_copy(update={"role": roles.get(place, "feature")})
            )
            if read.notation is not None:
                upload.types[name], upload.notations[name] = read.reading.type, read.notation  # type: ignore[assignment]
        elif name:
            upload.readings.append(ColumnReading(name=name, role="ignored"))
