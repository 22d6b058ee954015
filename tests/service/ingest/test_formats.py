"""Kinds of file that other tools write, and what is said of those that cannot be read."""

import gzip
import io
import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.service.ingest.saved_files import parquet, saved
from tests.service.ingest.test_spellings import column, faults, values
from tests.service.support import batch_of, records_of


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def rewritten(file, *changes):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            part = old.read(name).decode()
            for change in changes:
                part = part.replace(*change)
            new.writestr(name, part)
    return result.getvalue()


def test_a_packed_file_is_read_unless_it_is_cut_short():
    packed = gzip.compress(column(["1,5", "2"]).encode())
    assert values(packed) == [1.5, 2]
    assert "gzip" in faults(packed[:-9])[0]


def test_spaces_separate_only_when_named():
    file = "ref  x outcome\nA   12 good\nB    7 bad\n"
    assert "space with the option separator" in faults(file)[0]
    assert values(file, separator="space") == [12, 7]


def test_another_tools_format_is_named():
    assert "ARFF" in faults("% loans\n@RELATION loans\n@attribute x numeric\n@data\n1,2\n")[0]


def test_an_old_workbook_is_read_with_its_dates_codes_and_percentages():
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Loans")
    cells = {
        "application_id": (7, "0000"),
        "applied_at": (datetime(2024, 2, 29), "dd/mm/yyyy"),
        "rate": (0.125, "0.0%"),
        "owner": (True, "General"),
    }
    for place, (name, (value, shown)) in enumerate(cells.items()):
        sheet.write(0, place, name)
        sheet.write(1, place, value, xlwt.easyxf(num_format_str=shown))
    book.save(file)
    [record] = records_of(batch := batch_of(file.getvalue()))
    assert (record["application_id"], record["applied_at"]) == ("0007", "2024-02-29")
    assert record["features"] == {"rate": 0.125, "owner": "true"}
    assert batch.summary.rules["rate"].unit == "%"


def test_a_strict_workbook_is_read():
    usual, strict = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    file = rewritten(
        saved(workbook(["x", "y"], [5, "a"])),
        (f"{usual}spreadsheetml/2006/main", f"{strict}spreadsheetml/main"),
        (f"{usual}officeDocument/2006/", f"{strict}officeDocument/"),
    )
    assert values(file) == [5]


def test_an_escaped_line_end_in_a_workbook_is_a_line_end():
    file = rewritten(saved(workbook(["x", "y"], ["rent#", 1])), ("rent#", "rent_x000D_"))
    assert values(file) == ["rent"]


def test_a_bare_day_number_counts_from_the_workbooks_own_first_day():
    book = workbook(["applied_at", "x"], [43_830, 1])
    assert values(saved(book), name="applied_at") == ["2019-12-31"]
    book.epoch = CALENDAR_MAC_1904
    assert values(saved(book), name="applied_at") == ["2024-01-01"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("202111", "2021-11-01"), ("1700000000500", "2023-11-14T22:13:20.500000")],
)
def test_a_month_or_a_count_of_milliseconds_is_a_date(cell, expected):
    assert values(column([cell], "applied_at"), name="applied_at") == [expected]


def test_a_workbooks_refusal_names_its_sheet_and_the_option():
    book = workbook(["x", "y"], [1, "a"])
    sums = book.create_sheet("Sums")
    for row in ([1, 2, 3], [4, 5, 6]):
        sums.append(row)
    with pytest.raises(Exception, match="the sheet 'Sums'; the option sheet"):
        batch_of(saved(book))
    assert values(saved(book), sheet="Sheet") == [1]


def test_an_id_that_lost_digits_as_a_number_draws_a_warning():
    rows = [{"application_id": 9.87654321098765e18, "x": 1}]
    for file in (parquet(rows), saved(workbook([*rows[0]], [*rows[0].values()]))):
        assert "written as a number" in batch_of(file).warnings[0].text


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "#DIV/0!"])
def test_failed_arithmetic_is_refused_with_the_option_that_mends_it(cell):
    file = column(["0.3", cell, "0.5"])
    assert "option missing" in faults(file)[0]
    assert values(file, missing=[cell]) == [0.3, None, 0.5]


def test_a_code_may_be_missing_in_one_column_only():
    file = "x,change\n-1,5\n3,-1\n"
    assert values(file, missing=["x:-1"]) == [None, 3]
    assert values(file, name="change", missing=["x:-1"]) == [5, -1]
    assert values(file, name="change", missing=["-1"]) == [5, None]


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (["3", "3-", "4", "4-"], "option category"),
        ([*range(40), -8, -8, -8, -9], "codes and not amounts: -9, -8"),
        ([*range(-4000, 0, 100), *[99_887] * 10], "codes and not amounts: 99887"),
        ([*range(300, 850, 10), 999, 999, 999], "codes and not amounts: 999"),
        ([-2, -1, 0, 1, 2] * 5, None),
        ([*range(-20, 40), -20, -20, -20], None),
    ],
)
def test_numbers_that_look_like_codes_draw_a_warning(cells, advice):
    warning = batch_of(column(cells)).summary.feature_warnings.get("x")
    assert advice in warning.text if advice else warning is None


@pytest.mark.parametrize("cell", ["0001-01-01T00:00+05:00", "2020-01-01T10:00+99:99"])
def test_a_moment_outside_the_calendar_is_refused(cell):
    assert "is not a date" in faults(column([cell], "applied_at"))[0]


def test_a_row_of_dashes_draws_a_warning():
    assert "Row 2 has neither" in batch_of("x,y,outcome\n-,-,-\n1,2,good\n").warnings[0].text
