"""Finding the table among a file's rows: its header, its body, and what is neither."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import polars as pl

from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.input_rules import cell_text
from service.core.notices import Notice, notice
from service.core.number_formats import read_figure
from service.data.reading.columns.figures import with_figures
from service.data.reading.formats.delimited import DETECTED
from service.data.reading.merged_cells import fill_across, fill_down
from service.data.reading.names import loose_name
from service.data.reading.table import Table

OPENING_ROWS = 50
CLOSING_ROWS = 10
# How far a total may be from the sum of the figures as they are shown.
ROUNDING = 0.001
# A sheet with this share of the names has the same header. A pivot table has fewer.
SAME_HEADER = 0.75
TOTAL = re.compile(
    r"(?i)((grand |sub-?|sous-)?tota+l[a-z]*( [^\W\d]+)?"
    r"|s[ou]m(a|me)?|gesamt\w*|ergebnis|average|\*+):?"
)
# A sentence, a label with a colon, or something in brackets.
NOTE = re.compile(r"[^\W\d]: |^\(.* .*\)$|[^\W\d] [^\W\d]+ [^\W\d]|©")
# As in a note such as "Retail, all branches, March 31, 2024".
YEAR = re.compile(r" (19|20)\d\d")
CELLS = pl.col(pl.String)

TextRow = tuple[int, list[str]]
# The places of a row's filled cells, and whether each is a figure.
Shape = tuple[tuple[int, bool], ...]


def find_table(table: Table, header_row: int | None, is_expected: Callable[[str], bool]) -> None:
    """Leave only the applications in `table`, give it its names, and warn of what was skipped.

    It refuses the file if anything that would be skipped looks like an application.
    """
    table.cells = table.cells.filter(_any_filled(table.text.columns))
    if table.names is None and table.form:
        fill_down(table)
        table.form.header_row, names = _take_header(table, header_row, is_expected)
        if table.form.format == "csv":
            _check_lengths(table, names)
        # Columns beyond the header may hold values in a sheet, but only blanks in text.
        table.names = names + [""] * (table.text.width - len(names))
        _drop_footer(table)
        fill_across(table)
        _check_other_sheets(table, is_expected)
    if table.cells.is_empty():
        raise InvalidInput("The file has a header but no applications.")


def _any_filled(columns: Sequence[str]) -> pl.Expr:
    return pl.any_horizontal(False, pl.col(columns).str.contains(r"\S").fill_null(False))


def _text_rows(cells: pl.DataFrame) -> list[TextRow]:
    rows = cells.select("row", CELLS).iter_rows()
    return [(row, [cell_text(each) for each in rest if each is not None]) for row, *rest in rows]


def _take_header(
    table: Table, header_row: int | None, is_expected: Callable[[str], bool]
) -> TextRow:
    opening = _text_rows(
        table.cells.slice(table.cells["row"].search_sorted(header_row or 0), OPENING_ROWS)
    )
    if header_row and (not opening or opening[0][0] != header_row):
        raise invalid([Fault(header_row, "header_row", "names a row that is empty")])
    if not opening:
        raise InvalidInput("The file is empty; it needs a header and at least one application.")
    place = 0 if header_row else _find_header([cells for _, cells in opening], is_expected)
    row, names = opening[place]
    if not header_row and not any(map(is_expected, names)):
        _check_is_header(row, names, table.warnings)
        _check_is_split(row, [cells for _, cells in opening[place:]])
    if place:
        _check_titles(opening[:place], row, _shapes(opening[place + 1 :]))
        table.warnings.append(notice("header_row", row=row))
    table.cells = table.cells.slice(table.cells["row"].search_sorted(row + 1))
    return row, names


def _find_header(opening: list[list[str]], is_expected: Callable[[str], bool]) -> int:
    """The first row about as wide as the table, unless another has more expected names."""
    filled = [[cell for cell in cells if cell] for cells in opening]
    widest = sorted(map(len, filled))[-2 if len(filled) > 2 else -1]
    scores = [sum(map(is_expected, cells)) for cells in filled]
    has_figures = [any(map(read_figure, cells)) for cells in filled] + [False]
    # A data frame's index has no name, which may leave little of the header.
    ends_named = len(opening[0]) == widest and opening[0][-1]
    wide = [
        p for p, cells in enumerate(filled) if 2 * len(cells) > widest or (not p and ends_named)
    ]
    first, *later = wide or [0]
    # In a table of words alone, one such as Loss may be a value.
    rivals = [p for p in later if not has_figures[p] and (has_figures[p + 1] or scores[p] > 1)]
    return max([first, *rivals], key=scores.__getitem__)


def _shape(cells: list[str]) -> Shape:
    return tuple((place, bool(read_figure(cell))) for place, cell in enumerate(cells) if cell)


def _shapes(body: list[TextRow]) -> set[Shape]:
    """Those of the applications. A nearly empty row has the shape of any title."""
    shapes = {_shape(cells) for _, cells in body}
    widest = max(map(len, shapes), default=0)
    return {shape for shape in shapes if len(shape) > 1 and 2 * len(shape) > widest}


def _check_titles(titles: list[TextRow], header_row: int, applications: set[Shape]) -> None:
    """Sorting a sheet can move its header down among the applications."""
    for row, cells in titles:
        if _shape(cells) in applications and not any(map(TOTAL.fullmatch, cells)):
            raise invalid([Fault(row, None, notice("header_row.below_data", row=header_row))])


def _check_other_sheets(table: Table, is_expected: Callable[[str], bool]) -> None:
    """Another sheet may go on with the table, or be the table beside a wider summary."""
    if not table.other_sheets:
        return
    names = {loose_name(name) for name in table.names or () if name}
    expected = sum(map(is_expected, table.names or ()))
    applications = _shapes(_text_rows(table.cells.head(OPENING_ROWS)))
    for sheet, cells in table.other_sheets.items():
        opening = [cells for _, cells in _text_rows(cells)]
        shared = (names.intersection(map(loose_name, cells)) for cells in opening[:-1])
        has_header = any(len(found) >= SAME_HEADER * len(names) for found in shared)
        first = _shape(opening[0])
        # A row of words alone may be the header of some other table.
        starts_with_rows = first in applications and any(is_figure for _, is_figure in first)
        if has_header or starts_with_rows:
            raise InvalidInput(notice("other_sheets.same_table", sheet))
        if max(sum(map(is_expected, cells)) for cells in opening) > expected:
            raise InvalidInput(notice("other_sheets.expected_columns", sheet))


def _check_is_header(row: int, names: list[str], warnings: list[Notice]) -> None:
    numbers = [name for name in names if (figure := read_figure(name)) and not figure.unit]
    if not numbers or names == [str(place) for place in range(len(names))]:
        return
    if 2 * len(numbers) >= sum(map(bool, names)):
        raise invalid([Fault(row, None, notice("header_row.data"))])
    warnings.append(notice("header_row.number", row=row, number=numbers[0]))


def _check_is_split(row: int, opening: list[list[str]]) -> None:
    """A lone column is most likely a table whose separator was not found."""
    header, *others = opening[0]
    words = {len(cells[0].split()) for cells in opening}
    if not others and (re.search("[,;\t|]", header) or (len(words) == 1 and words != {1})):
        raise invalid([Fault(row, None, notice("one_column"))])


def _check_lengths(table: Table, names: list[str]) -> None:
    """Every row must have as many fields as the others. Only notes at the very end may not."""
    width, length = len(names), _usual_length(names, _text_rows(table.cells.head(OPENING_ROWS)))
    fields = pl.sum_horizontal(CELLS.is_not_null())
    is_odd = (fields != length) | _any_filled(table.text.columns[width:])
    odd = table.cells.select("row", "0", fields=fields).filter(
        table.cells.select(is_odd).to_series()
    )
    last_even = table.cells.select(pl.col("row").filter(~is_odd).max()).item() or 0
    notes, faults = [], []
    for row, first, count in odd.head(MAX_FAULTS).iter_rows():
        others = (
            f"the header has {width}" if length in (width, count) else f"most rows have {length}"
        )
        faults.append(Fault(row, None, f"has {count} fields but {others}"))
        if row > last_even and count == 1 and _is_note(first.strip(), names):
            notes.append(notice("footer.note", row=row, note=first))
    if len(odd) > len(notes):
        raise invalid(faults)
    table.warnings += notes
    table.cells = table.cells.head(len(table.cells) - len(notes))


def _is_note(text: str, names: list[str]) -> bool:
    """A row that was pasted in with another separator, or within quotes, is no note."""
    pieces = max((text.split(mark) for mark in DETECTED), key=len)
    has_figure = any(read_figure(piece.strip()) and not YEAR.fullmatch(piece) for piece in pieces)
    is_row = has_figure and len(pieces) >= sum(map(bool, names))
    return bool(NOTE.search(text)) and not is_row


def _usual_length(names: list[str], body: list[TextRow]) -> int:
    """The header's, unless only it, or only the rows, end in a separator."""
    named = max(place for place, name in enumerate(names, 1) if name or place == 1)
    lengths = Counter(len(cells) for _, cells in body)
    usual = [length for length, count in lengths.items() if 2 * count > len(body)]
    ends_empty = any(len(cells) in usual and not cells[-1] for _, cells in body)
    if usual and usual[0] >= named and (usual[0] < len(names) or ends_empty):
        return usual[0]
    return len(names)


def _drop_footer(table: Table) -> None:
    """A footer is a note in a row of its own, or a label such as Total beside figures alone."""
    *closing, _ = (
        reversed(_text_rows(table.cells.tail(CLOSING_ROWS))) if len(table.cells) else [(0, [])]
    )
    names = table.names or []
    totals = []
    for row, cells in closing:
        (place, label), *others = [each for each in enumerate(cells) if each[1]] or [(0, "")]
        is_note = not others and len(names) > 2 and _is_note(label, names)
        is_total, are_figures = TOTAL.fullmatch(label), all(read_figure(c) for _, c in others)
        is_footer = is_note or (is_total and are_figures)
        if not is_footer or (table.column(place)["text"] == label).sum() > 1:
            if is_total or (place and are_figures and _is_unlabelled_sum(table, place)):
                table.warnings.append(notice("footer.kept", row=row))
            break
        if is_total:
            totals.append((row, cells))
        table.warnings.append(
            notice("footer.total", row=row)
            if is_total
            else notice("footer.note", row=row, note=label)
        )
        table.cells = table.cells.head(-1)
    _check_totals(table, totals)


def _check_totals(table: Table, totals: list[TextRow]) -> None:
    """A last applicant may be rated Average, or work for Total. Such a row sums up nothing."""
    applications = _shapes(_text_rows(table.cells.tail(OPENING_ROWS)))
    for row, cells in totals:
        if _shape(cells) in applications and not _sums_up(table, cells):
            raise invalid([Fault(row, None, notice("footer.unsettled"))])


def _sums_up(table: Table, cells: list[str]) -> bool:
    """Whether one figure is its column's sum, or most are a mean or a count.

    One mean alone would prove little, since an applicant may be average in one respect.
    """
    is_mean_or_count = []
    for place, figure in enumerate(map(read_figure, cells)):
        if figure is None:
            continue
        both_marks = with_figures(table.column(place)).select("point", "comma")
        readings = [
            (stated, column)
            for stated, column in zip((figure.point, figure.comma), both_marks, strict=True)
            if stated is not None
        ]
        if any(_is_sum(*reading) for reading in readings):
            return True
        is_mean_or_count.append(any(_is_mean_or_count(*reading) for reading in readings))
    return 2 * sum(is_mean_or_count) > len(is_mean_or_count)


def _is_sum(stated: float, column: pl.Series) -> bool:
    is_one_rows = len(column) > 1 and stated in column
    return bool(stated) and not is_one_rows and math.isclose(stated, column.sum(), rel_tol=ROUNDING)


def _is_mean_or_count(stated: float, column: pl.Series) -> bool:
    """A mean may be rounded to the digits that are shown."""
    mean = column.sum() / max(1, column.count())
    decimals = len(f"{stated:f}".rstrip("0").partition(".")[2])
    is_mean = math.isclose(stated, mean, rel_tol=ROUNDING, abs_tol=0.5 * 10**-decimals)
    return is_mean or stated == column.count()


def _is_unlabelled_sum(table: Table, place: int) -> bool:
    """Whether the last row alone lacks a first cell, and sums a column with either decimal mark."""
    if len(table.cells) < 3 or (table.column(0)["text"].tail(CLOSING_ROWS) == "").sum() > 1:
        return False
    readings = with_figures(table.column(place)).select("point", "comma")
    return any(each[-1] and math.isclose(2 * each[-1], each.sum()) for each in readings)
