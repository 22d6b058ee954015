"""A file is refused if reading it would leave out rows that look like applications."""

import pytest

from service.core.errors import InvalidInput
from tests.service.data.reading.saved_files import saved
from tests.service.data.reading.test_formats import workbook
from tests.service.data.reading.test_spellings import faults, values
from tests.service.support import batch_of, codes

HEADER = ["application_id", "town", "x"]


def refused(file, **options):
    """The row and the notice of the one fault."""
    with pytest.raises(InvalidInput) as raised:
        batch_of(file, **options)
    [fault] = raised.value.faults
    return fault.row, fault.problem.key


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(("opening", "closing"), [(0, 0), (1, 1), (2, 2), (0, 2)])
@pytest.mark.parametrize("last", [4, 20, 29])
def test_stray_quotes_that_join_rows_are_refused_by_line(line_end, opening, closing, last):
    rows = [[f"L{number}", "Bad Homburg West", str(number)] for number in range(30)]
    rows[3][opening] = '"' + rows[3][opening]
    rows[last][closing] += '"'
    file = line_end.join(map(",".join, [HEADER, *rows]))
    assert refused(file) == (1 + 4 * line_end.count("\n"), "joined_lines")


@pytest.mark.parametrize(
    "address",
    ["Main St, 4\nBonn", "Flat 2, Mill Court, Mill Lane\nLeeds, Yorkshire, UK", "a\n\nb\nc, d"],
)
def test_a_cell_of_several_lines_is_read(address):
    assert values(f'y,x,z\n1,"{address}",2\n7,Ulm,8\n') == [address, "Ulm"]


def two_sheets(*rows):
    book = workbook(HEADER, ["A", "Ulm", 1], ["B", "Bonn", 2])
    second = book.create_sheet("More")
    for row in rows:
        second.append(row)
    return saved(book)


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ["C", "Ulm", 3]],
        [["February"], ["X", "Town", "Application ID", "note"], [3, "Ulm", "C", "late"]],
        [["C", "Ulm", 3]],
    ],
)
def test_a_table_that_goes_on_in_another_sheet_is_refused(rows):
    with pytest.raises(InvalidInput) as raised:
        batch_of(two_sheets(*rows))
    assert [notice.key for notice in raised.value.notices] == ["other_sheets.same_table"]
    assert values(two_sheets(*rows), sheet="Sheet") == [1, 2]


@pytest.mark.parametrize(
    "rows", [[HEADER], [["town", "loans"], ["Ulm", 1]], [[name, "Means"] for name in HEADER]]
)
def test_a_sheet_of_something_else_draws_only_a_warning(rows):
    assert "other_sheets" in codes(batch_of(two_sheets(*rows)).warnings)


def test_applications_above_the_header_are_refused():
    file = "A,Ulm,1\napplication_id,town,x\nz1,Bonn,2\n"
    assert refused(file) == (1, "header_row.below_data")
    assert values(file, header_row=2) == [2]
    assert values("Total,all,2\nPrinted,2025\napplication_id,town,x\nz1,Bonn,2\n") == [2]


def test_a_last_applicant_who_is_labelled_like_a_total_is_not_dropped():
    file = "rating,x,y\ngood,100,1\npoor,300,0\n"
    assert refused(file + "average,170,1\n") == (4, "footer.unsettled")
    assert values(file + "Total,400,1\nAverage,200,0.5\n") == [100, 300]


@pytest.mark.parametrize("pasted", ["C;Bad Homburg West;3", '"C,Bad Homburg West,3"'])
def test_a_last_row_that_was_not_split_is_no_note(pasted):
    file = f"application_id,town,x\nA,Ulm,1\nB,Bonn,2\n{pasted}\n"
    assert faults(file) == ["row 4: has 1 fields but the header has 3"]


@pytest.mark.parametrize("end", ["March 2024", "March 31, 2024"])
def test_a_note_with_commas_is_still_a_note(end):
    note = f"Source: loan system, retail book, {end}"
    assert values(saved(workbook(HEADER, ["A", "Ulm", 1], ["B", "Bonn", 2], [note]))) == [1, 2]
    assert values(f"application_id;town;x\nA;Ulm;1\nB;Bonn;2\n{note}\n") == [1, 2]


@pytest.mark.parametrize("footer", ["Average,233,27", "Average,233.3,27.33", "Total,3,3"])
def test_rounded_means_and_counts_are_totals(footer):
    assert values(f"rating,x,y\ngood,100,27\npoor,300,25\nfair,300,30\n{footer}\n") == [
        100,
        300,
        300,
    ]


def test_an_applicant_who_is_average_in_one_respect_is_no_total():
    file = "rating,x,y,z\ngood,100,1,7\npoor,300,9,9\naverage,200,3,1\n"
    assert refused(file) == (4, "footer.unsettled")


def test_a_wider_summary_is_not_read_in_place_of_the_applications():
    months = ["Month", "Jan", "Feb", "Mar", "Apr"]
    file = two_sheets(months, ["Loans", 1, 2, 3, 4])
    with pytest.raises(InvalidInput) as raised:
        batch_of(file)
    assert [notice.key for notice in raised.value.notices] == ["other_sheets.expected_columns"]
    assert values(file, sheet="Sheet") == [1, 2]
