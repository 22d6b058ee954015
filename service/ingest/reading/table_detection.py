"""Finding the table among a file's rows: its header, its body, and what is neither."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from service.domain.application import check_length
from service.domain.errors import MAX_FAULTS, Fault, InvalidInput, invalid
from service.domain.formatting import quote
from service.domain.progress import Progress
from service.ingest.packed import Packed, chunks
from service.ingest.reading.numbers import Figure, read_figure
from service.ingest.reading.sources import Cell, Row, Source, as_text, is_filled

OPENING_ROWS = 50
CLOSING_ROWS = 10
TOTAL = re.compile(
    r"((grand |sub-?|sous-)?tota+l[a-z]*( [^\W\d]+)?"
    r"|s[ou]m(a|me)?|gesamt\w*|ergebnis|average|\*+):?",
    re.IGNORECASE,
)
# A sentence, a label with a colon, or something in brackets.
NOTE = re.compile(r"[^\W\d]: |^\(.* .*\)$|[^\W\d] [^\W\d]+ [^\W\d]|©")


@dataclass
class Grid:
    # Empty where the header has no name.
    names: list[str]
    rows: list[int]
    columns: list[Packed[Cell]]


def read_grid(
    source: Source, header_row: int | None, is_expected: Callable[[str], bool], progress: Progress
) -> Grid:
    """Notes the header's row in the source's form, and what was passed over in its warnings."""
    rows: Iterator[Row] = (row for row in source.rows if any(map(is_filled, row[1])))
    names = source.names
    if names is None:
        names, rows = _below_header(source, rows, header_row, is_expected)
    grid = Grid(names, [], [Packed() for _ in names])
    # The last rows are held back, since they may be a footer.
    held: list[Row] = []
    for chunk in chunks(rows):
        ready = held + chunk
        held = ready[-CLOSING_ROWS:]
        _extend(grid, ready[:-CLOSING_ROWS])
        check_length(len(grid.rows))
        progress("Reading rows", len(grid.rows) + len(held), None)
    if source.names is None:
        held = _without_footer(grid, held, source.warnings)
    _extend(grid, held)
    check_length(len(grid.rows))
    if not grid.rows:
        raise InvalidInput("The file has a header but no applications.")
    return grid


def _extend(grid: Grid, rows: list[Row]) -> None:
    grid.rows += [row for row, _ in rows]
    by_column = zip(*(cells for _, cells in rows), strict=True)
    for column, cells in zip(grid.columns, by_column, strict=False):
        column.extend(cells)


def _below_header(
    source: Source, rows: Iterator[Row], header_row: int | None, is_expected: Callable[[str], bool]
) -> tuple[list[str], Iterator[Row]]:
    if header_row:
        rows = (row for row in rows if row[0] >= header_row)
    opening = list(islice(rows, OPENING_ROWS))
    if header_row and (not opening or opening[0][0] != header_row):
        raise invalid([Fault(header_row, "header_row", "names a row that is empty")])
    if not opening:
        raise InvalidInput("The file is empty; it needs a header and at least one application.")
    place = 0 if header_row else _find_header([cells for _, cells in opening], is_expected)
    (row, header), body = opening[place], opening[place + 1 :]
    names = [as_text(cell) for cell in header]
    if not header_row and not any(map(is_expected, names)):
        _check_is_header(row, names, source.warnings)
    if len(names) == 1 and re.search("[,;\t|]", names[0]) and not header_row:
        message = "has separators that the rows do not share; name one with the option separator"
        raise invalid([Fault(row, None, message)])
    source.form.header_row = row
    if place:
        source.warnings.append(
            f"Row {row} was read as the header, and what is above it was passed over. "
            "The option header_row names another."
        )
    if source.form.format == "xlsx":
        # A sheet's rows end where their values do.
        names += [""] * (max(len(cells) for _, cells in opening[place:]) - len(names))
        length = None
    else:
        length = _usual_length(names, body)
    return names, _even(chain(body, rows), len(names), length, source.warnings)


def _find_header(opening: list[Sequence[Cell]], is_expected: Callable[[str], bool]) -> int:
    """The first row about as wide as the table, unless another has more expected names."""
    filled = [[cell for cell in cells if is_filled(cell)] for cells in opening]
    widest = sorted(map(len, filled))[-2 if len(filled) > 2 else -1]
    scores = [sum(is_expected(str(cell)) for cell in cells) for cells in filled]
    has_figures = [any(map(read_figure, cells)) for cells in filled] + [False]
    # A data frame's index has no name, which may leave little of the header.
    ends_named = len(opening[0]) == widest and is_filled(opening[0][-1])
    first, *later = [
        place
        for place, cells in enumerate(filled)
        if 2 * len(cells) > widest or (place == 0 and ends_named)
    ]
    # In a table of words alone, one such as Loss may be a value.
    rivals = [p for p in later if not has_figures[p] and (has_figures[p + 1] or scores[p] > 1)]
    return max([first, *rivals], key=scores.__getitem__)


def _check_is_header(row: int, names: list[str], warnings: list[str]) -> None:
    numbers = [name for name in names if (figure := read_figure(name)) and not figure.unit]
    if not numbers or names == [str(place) for place in range(len(names))]:
        return
    if 2 * len(numbers) >= sum(map(bool, names)):
        message = "looks like data; add a header, or name its row with the option header_row"
        raise invalid([Fault(row, None, message)])
    warnings.append(f"Row {row} was read as the header, although it holds {numbers[0]}.")


def _usual_length(names: list[str], body: list[Row]) -> int:
    """The header's, unless only it, or only the rows, end in a separator."""
    named = max(place for place, name in enumerate(names, 1) if name or place == 1)
    lengths = Counter(len(cells) for _, cells in body)
    usual = [length for length, count in lengths.items() if 2 * count > len(body)]
    ends_empty = any(len(cells) in usual and not is_filled(cells[-1]) for _, cells in body)
    if usual and usual[0] >= named and (usual[0] < len(names) or ends_empty):
        return usual[0]
    return len(names)


def _even(
    rows: Iterator[Row], width: int, length: int | None, warnings: list[str]
) -> Iterator[Row]:
    """Rows of `width` cells. Each must have come with `length` of them, if that is given."""
    faults, notes = [], list[tuple[int, Cell]]()
    for row, cells in rows:
        if len(cells) == width == length:
            notes = []
            yield row, cells
        elif length in (None, len(cells)) and not any(map(is_filled, cells[width:])):
            notes = []
            yield row, [*cells[:width], *[""] * (width - len(cells))]
        else:
            is_usual = length in (None, width, len(cells))
            others = f"the header has {width}" if is_usual else f"most rows have {length}"
            faults.append(Fault(row, None, f"has {len(cells)} fields but {others}"))
            notes = [*notes, (row, cells[0])] if len(cells) == 1 and _is_note(cells[0]) else []
            if len(faults) == MAX_FAULTS:
                break
    if len(faults) > len(notes):  # notes are no fault only at the very end
        raise invalid(faults)
    warnings += [_passed_over(row, f"a note ({quote(text)})") for row, text in notes]


def _without_footer(grid: Grid, closing: list[Row], warnings: list[str]) -> list[Row]:
    """A footer is a note in a row of its own, or a label such as Total beside figures alone."""
    while len(closing) > 1:
        row, cells = closing[-1]
        (place, label), *others = [each for each in enumerate(cells) if is_filled(each[1])]
        above = chain(grid.columns[place], (each[place] for _, each in closing[:-1]))
        is_note = not others and len(cells) > 2 and _is_note(label)
        is_total = TOTAL.fullmatch(as_text(label))
        are_figures = all(read_figure(cell) for _, cell in others)
        if not (is_note or (is_total and are_figures)) or label in above:
            lacks_label = place > 0 and all(is_filled(each[0]) for _, each in closing[:-1])
            if is_total or (lacks_label and are_figures and _is_sum(grid, closing, place)):
                warnings.append(f"Row {row} looks like a total, but was read as an application.")
            break
        warnings.append(_passed_over(row, "a total" if is_total else f"a note ({quote(label)})"))
        closing = closing[:-1]
    return closing


def _is_note(cell: Cell) -> bool:
    return NOTE.search(as_text(cell)) is not None


def _is_sum(grid: Grid, closing: list[Row], place: int) -> bool:
    """Whether a column's last cell is the sum of those above, with either decimal mark."""
    cells = chain(grid.columns[place], (each[place] for _, each in closing))
    *parts, last = [read_figure(cell) or Figure(0, 0) for cell in cells]
    points, commas = sum(each.point or 0 for each in parts), sum(each.comma or 0 for each in parts)
    pairs = (last.point, points), (last.comma, commas)
    return len(parts) > 1 and any(own and math.isclose(own, total) for own, total in pairs)


def _passed_over(row: int, what: str) -> str:
    return f"Row {row} looks like {what}, and was passed over."
