"""Finding the table among a file's rows: its header, its body, and what is neither."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import polars as pl

from service.core.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.core.input_rules import cell_text
from service.core.notices import Notice, notice
from service.core.number_formats import read_figure
from service.data.reading.columns.figures import with_figures
from service.data.reading.formats.delimited import DETECTED
from service.data.reading.table import TextTable, loose_name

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


def find_table(
    table: TextTable, header_row: int | None, is_expected: Callable[[str], bool]
) -> None:
    """Leave only the applications in `table`, give it its names, and warn of what was skipped.

    It refuses the file if anything that would be skipped looks like an application.
    """
    table.cells = _without_blank_rows(table)
    if table.names is None and table.form:
        # Before the header is looked for, since a name may be merged over two rows.
        table.fill_merged_down()
        table.form.header_row, names = _take_header(table, header_row, is_expected)
        if table.form.format == "csv":
            _check_lengths(table, names)
        # Columns beyond the header may hold values in a sheet, but only blanks in text.
        table.names = names + [""] * (table.text.width - len(names))
        _drop_footer(table)
        # After titles and notes are gone, which would otherwise be as wide as the table.
        table.fill_merged_across()
        _check_other_sheets(table, is_expected)
    if table.cells.is_empty():
        raise InvalidInput("The file has a header but no applications.")


def _without_blank_rows(table: TextTable) -> pl.DataFrame:
    """Most rows have a first cell, so few need a look at their others."""
    columns = table.text.columns
    blank = table.cells.filter(~_any_filled(columns[:1])).filter(~_any_filled(columns))
    return table.cells.filter(~pl.col("row").is_in(blank["row"].implode()))


def _any_filled(columns: Sequence[str]) -> pl.Expr:
    return pl.any_horizontal(False, pl.col(columns).str.contains(r"\S").fill_null(False))


def _text_rows(cells: pl.DataFrame) -> list[TextRow]:
    text_rows = []
    for row, *given in cells.select("row", CELLS).iter_rows():
        texts = [cell_text(cell) for cell in given if cell is not None]
        text_rows.append((row, texts))
    return text_rows


def _take_header(
    table: TextTable, header_row: int | None, is_expected: Callable[[str], bool]
) -> TextRow:
    """Remove the header and all above it from the table. Returns its line and its names."""
    start = table.cells["row"].search_sorted(header_row or 0)
    opening = _text_rows(table.cells.slice(start, OPENING_ROWS))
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
    """The header's place: the first wide row, unless a later one has more expected names."""
    filled = [list(filter(None, cells)) for cells in opening]
    expected_names = [sum(map(is_expected, cells)) for cells in filled]
    has_figures = [any(map(read_figure, cells)) for cells in filled] + [False]

    def may_be_header(place: int) -> bool:
        # In a table of words alone, a single expected name such as Loss may be a value.
        return not has_figures[place] and (has_figures[place + 1] or expected_names[place] > 1)

    first, *later = _wide_rows(opening) or [0]
    candidates = [first, *filter(may_be_header, later)]
    return max(candidates, key=lambda place: expected_names[place])


def _wide_rows(opening: list[list[str]]) -> list[int]:
    """The places of the rows that fill more than half of the table's width."""
    widths = [sum(map(bool, cells)) for cells in opening]
    # The second widest, since one row may have stray cells.
    table_width = sorted(widths)[-2] if len(widths) > 2 else max(widths)
    is_wide = [2 * width > table_width for width in widths]
    # A data frame's index has no name, which may leave little of the header.
    if len(opening[0]) == table_width and opening[0][-1]:
        is_wide[0] = True
    return [place for place, wide in enumerate(is_wide) if wide]


def _shape(cells: list[str]) -> Shape:
    return tuple((place, bool(read_figure(cell))) for place, cell in enumerate(cells) if cell)


def _shapes(body: list[TextRow]) -> set[Shape]:
    """The shapes of the applications. Nearly empty rows are left out, since titles look so too."""
    shapes = {_shape(cells) for _, cells in body}
    widest = max(map(len, shapes), default=0)
    return {shape for shape in shapes if len(shape) > 1 and 2 * len(shape) > widest}


def _check_titles(titles: list[TextRow], header_row: int, applications: set[Shape]) -> None:
    """Refuse a title that looks like an application. Sorting a sheet can move its header down."""
    for row, cells in titles:
        if _shape(cells) in applications and not any(map(TOTAL.fullmatch, cells)):
            raise invalid([Fault(row, None, notice("header_row.below_data", row=header_row))])


def _check_other_sheets(table: TextTable, is_expected: Callable[[str], bool]) -> None:
    """Refuse a workbook in which another sheet continues the table, or is the real table."""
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
    """Refuse a header that is mostly numbers, and warn of one that has a few."""
    numbers = list(filter(_is_bare_number, names))
    if not numbers or names == [str(place) for place in range(len(names))]:
        return
    if 2 * len(numbers) >= sum(map(bool, names)):
        raise invalid([Fault(row, None, notice("header_row.data"))])
    warnings.append(notice("header_row.number", row=row, number=numbers[0]))


def _is_bare_number(text: str) -> bool:
    figure = read_figure(text)
    return figure is not None and not figure.unit


def _check_is_split(row: int, opening: list[list[str]]) -> None:
    """Refuse a lone column that is most likely a table whose separator was not found."""
    header, *others = opening[0]
    if others:
        return
    word_counts = {len(cells[0].split()) for cells in opening}
    is_split_by_spaces = len(word_counts) == 1 and word_counts != {1}
    if is_split_by_spaces or re.search("[,;\t|]", header):
        raise invalid([Fault(row, None, notice("one_column"))])


def _check_lengths(table: TextTable, names: list[str]) -> None:
    """Every row must have as many fields as the others. Only notes at the very end may not."""
    width = len(names)
    length = _usual_length(names, _text_rows(table.cells.head(OPENING_ROWS)))
    fields = pl.sum_horizontal(CELLS.is_not_null())
    is_odd = (fields != length) | _any_filled(table.text.columns[width:])
    odd_mask = table.cells.select(is_odd).to_series()
    odd = table.cells.select("row", "0", fields=fields).filter(odd_mask)
    last_regular_row = table.cells.select(pl.col("row").filter(~is_odd).max()).item() or 0
    notes = []
    faults = []
    for row, first, count in odd.head(MAX_FAULTS).iter_rows():
        if length in (width, count):
            faults.append(Fault(row, None, f"has {count} fields but the header has {width}"))
        else:
            faults.append(Fault(row, None, f"has {count} fields but most rows have {length}"))
        if row > last_regular_row and count == 1 and _is_note(first.strip(), names):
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
    """How many fields a row should have.

    As many as the header, unless only the header, or only the rows, end in a separator.
    """
    last_named = max(place for place, name in enumerate(names, 1) if name or place == 1)
    lengths = Counter(len(cells) for _, cells in body)
    usual = [length for length, count in lengths.items() if 2 * count > len(body)]
    if not usual or usual[0] < last_named:
        return len(names)
    length = usual[0]
    ends_empty = any(len(cells) == length and not cells[-1] for _, cells in body)
    return length if length < len(names) or ends_empty else len(names)


def _drop_footer(table: TextTable) -> None:
    """Remove the notes and totals at the table's end, with a warning for each."""
    # The first of these rows always stays, so that the table keeps one.
    closing = _text_rows(table.cells.tail(CLOSING_ROWS))[1:]
    totals = []
    for row, cells in reversed(closing):
        footer = _PossibleFooter.of(cells)
        if not footer.is_certain(table):
            if footer.is_doubtful(table):
                table.warnings.append(notice("footer.kept", row=row))
            break
        if footer.says_total:
            totals.append((row, cells))
            table.warnings.append(notice("footer.total", row=row))
        else:
            table.warnings.append(notice("footer.note", row=row, note=footer.label))
        table.cells = table.cells.head(-1)
    _check_totals(table, totals)


class _PossibleFooter(NamedTuple):
    """A table's last row: its first filled cell, that cell's place, and the other filled cells."""

    label: str
    place: int
    others: list[str]

    @classmethod
    def of(cls, cells: list[str]) -> Self:
        for place, cell in enumerate(cells):
            if cell:
                return cls(cell, place, list(filter(None, cells[place + 1 :])))
        return cls("", 0, [])

    @property
    def says_total(self) -> bool:
        return bool(TOTAL.fullmatch(self.label))

    @property
    def has_only_figures(self) -> bool:
        return all(map(read_figure, self.others))

    def is_certain(self, table: TextTable) -> bool:
        """A footer is a note in a row of its own, or a label such as Total beside figures alone.

        A label that another row has in the same column is a value.
        """
        names = table.names or []
        is_note = not self.others and len(names) > 2 and _is_note(self.label, names)
        is_total = self.says_total and self.has_only_figures
        if not (is_note or is_total):
            return False
        return (table.column(self.place)["text"] == self.label).sum() <= 1

    def is_doubtful(self, table: TextTable) -> bool:
        """Whether it may be a total all the same."""
        if self.says_total:
            return True
        return self.place > 0 and self.has_only_figures and _is_unlabelled_sum(table, self.place)


def _check_totals(table: TextTable, totals: list[TextRow]) -> None:
    """Refuse a total that looks like an application and sums up nothing.

    A last applicant may be rated Average, or work for Total.
    """
    applications = _shapes(_text_rows(table.cells.tail(OPENING_ROWS)))
    for row, cells in totals:
        if _shape(cells) in applications and not _sums_up(table, cells):
            raise invalid([Fault(row, None, notice("footer.unsettled"))])


def _sums_up(table: TextTable, cells: list[str]) -> bool:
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
    """Zero proves nothing, and nor does a figure that one of several rows has too."""
    if not stated or (len(column) > 1 and stated in column):
        return False
    return math.isclose(stated, column.sum(), rel_tol=ROUNDING)


def _is_mean_or_count(stated: float, column: pl.Series) -> bool:
    """A mean may be rounded to the digits that are shown."""
    mean = column.sum() / max(1, column.count())
    decimals = len(f"{stated:f}".rstrip("0").partition(".")[2])
    is_mean = math.isclose(stated, mean, rel_tol=ROUNDING, abs_tol=0.5 * 10**-decimals)
    return is_mean or stated == column.count()


def _is_unlabelled_sum(table: TextTable, place: int) -> bool:
    """Whether the last row alone lacks a first cell, and sums a column with either decimal mark."""
    if len(table.cells) < 3 or (table.column(0)["text"].tail(CLOSING_ROWS) == "").sum() > 1:
        return False
    readings = with_figures(table.column(place)).select("point", "comma")
    return any(column[-1] and math.isclose(2 * column[-1], column.sum()) for column in readings)
