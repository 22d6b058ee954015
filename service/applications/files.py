"""Reading a loan file into applications."""

import csv
import io
from collections.abc import Iterator, Mapping
from itertools import islice

from pydantic import ValidationError

from service.applications.layout import Layout
from service.applications.schemas import MOST_ROWS, Application, Columns
from service.applications.uploads import Upload
from service.errors import LISTED_FAULTS, Fault, InvalidInput, invalid, validation_faults

TOTALS = ("total", "totals", "grand total", "sum")


def read_file(data: bytes, columns: Columns, remembered: Mapping[str, str] | None = None) -> Upload:
    """For a file to decide, `remembered` has the columns mapped in its model's data set."""
    _check_length(data)
    lines = _csv_lines(data)
    header_row, header = next(lines, (0, []))
    if len(header) == 1 and any(separator in header[0] for separator in ";\t|"):
        raise InvalidInput("The header has no commas; save the file as comma-separated CSV.")
    if not header:
        raise InvalidInput("The file is empty; it needs a header and at least one application.")
    layout = Layout(header, header_row, columns, remembered)
    upload = Upload([], [], layout.ignored, columns.category, layout.mapped)
    if remembered is None and not layout.has_outcomes:
        upload.warnings.append("No column of outcomes was found; name one with outcome_column.")
    faults: list[Fault] = []
    for row, cells in lines:
        if len(cells) != len(header):
            message = f"has {len(cells)} fields but the header has {len(header)}"
            faults.append(Fault(row, None, message))
        elif application := _application(layout, row, cells, faults):
            upload.applications.append(application)
            upload.rows.append(row)
        if len(faults) > 50 * LISTED_FAULTS:
            break
    if faults:
        raise invalid(faults)
    if not upload.rows:
        raise InvalidInput("The file has a header but no applications.")
    # Only a warning, since "Total" could be an applicant's category.
    if cells[0].strip().lower() in TOTALS:
        upload.warnings.append(f"Row {row} looks like a total, but was read as an application.")
    return upload


def _check_length(data: bytes) -> None:
    """Counting is far quicker than reading applications, and counting line ends quicker still."""
    line_ends = max(data.count(b"\n"), data.count(b"\r"))
    if line_ends > MOST_ROWS and next(islice(_csv_lines(data), MOST_ROWS + 1, None), None):
        raise InvalidInput(f"A file can have at most {MOST_ROWS:,} applications.")


def _application(
    layout: Layout, row: int, cells: list[str], faults: list[Fault]
) -> Application | None:
    try:
        return Application.model_validate(layout.fields(cells))
    except ValidationError as error:
        for _, field, message in validation_faults(error.errors()):
            faults.append(Fault(row, layout.column_of(field), message))
    except ValueError as error:
        faults.append(Fault(row, layout.column_of("outcome"), str(error)))
    return None


def _csv_lines(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = data.count(b"\n", 0, error.start) + 1
        raise invalid([Fault(row, None, "is not UTF-8 text; save the file as CSV UTF-8")]) from None
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=True)
    row = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        message = f"is not comma-separated CSV ({error}); check its quotes and separators"
        raise invalid([Fault(row, None, message)]) from None
