"""Kinds of file that other tools write, and what is said of those that cannot be read."""

import base64
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.service.data.reading.saved_files import parquet, saved
from tests.service.data.reading.test_spellings import column, faults, values
from tests.service.support import batch_of, codes, records_of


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
    book = xlwt.Workbook()
    file = io.BytesIO()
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
    batch = batch_of(file.getvalue())
    [record] = records_of(batch)
    assert (record["application_id"], record["applied_at"]) == ("0007", "2024-02-29")
    assert record["features"] == {"rate": 0.125, "owner": "true"}
    assert batch.summary.rules["rate"].unit == "%"


def test_a_strict_workbook_is_read():
    usual = "http://schemas.openxmlformats.org/"
    strict = "http://purl.oclc.org/ooxml/"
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


def test_a_data_frames_index_is_skipped_unless_it_is_asked_for():
    index = "__index_level_0__"
    file = parquet([{"x": 1, index: 40}, {"x": 2, index: 7}])
    assert list(batch_of(file).summary.rules) == ["x"]
    assert values(file, name="application_id", id_column=index) == ["40", "7"]
    as_feature = batch_of(file, number=[index]).summary
    assert values(file, as_feature, name=index) == [40, 7]
    assert batch_of(",x\n40,1\n7,1\n").summary.feature_warnings["column_1"].code == "looks_like_id"


def dated_parquet(moments):
    file = io.BytesIO()
    pl.DataFrame({"applied_at": moments, "x": range(len(moments))}).write_parquet(file)
    return file.getvalue()


def test_a_time_zone_may_be_an_offset():
    # Polars writes no offset, so one takes the place of a name of the same length.
    file = dated_parquet(pl.Series([1_700_000_000_000]).cast(pl.Datetime("ms", "Poland")))
    schema = pl.read_parquet_metadata(io.BytesIO(file))["ARROW:schema"].encode()
    with_offset = base64.b64encode(base64.b64decode(schema).replace(b"Poland", b"+05:30"))
    assert with_offset != schema
    file = file.replace(schema, with_offset)
    assert values(file, name="applied_at") == ["2023-11-14T22:13:20+00:00"]


def periods_parquet(counts, frequency):
    kind = pl.Extension("pandas.period", pl.Int64, json.dumps({"freq": frequency}))
    return dated_parquet(pl.Series(counts).ext.to(kind))


@pytest.mark.parametrize(
    "frequency", ["M", "2M", "Q-DEC", "Q-MAR", "Y-DEC", "Y-JUN", "W-SUN", "W-WED", "D", "h"]
)
def test_a_pandas_period_is_its_start(frequency):
    periods = [pd.Period(day, frequency) for day in ("2024-02-29 13:00", "1969-08-03")]
    file = periods_parquet([*(period.ordinal for period in periods), None], frequency)
    starts = [period.start_time.isoformat().removesuffix("T00:00:00") for period in periods]
    assert values(file, name="applied_at") == [*starts, None]


def test_an_unknown_kind_of_period_is_refused_by_its_column():
    file = periods_parquet([14_000], "B")
    assert faults(file)[0].startswith("applied_at: holds periods")
    assert values(file, ignore=["applied_at"]) == [0]


def shares(percentages, typed):
    book = workbook(["x", "y"], *([share, "a"] for share in [*percentages, *typed]))
    for row in range(len(percentages)):
        book.active.cell(row + 2, 1).number_format = "0%"
    return saved(book)


@pytest.mark.parametrize(
    ("percentages", "typed"), [([0.1, 0.2, 0.3], [45, 55]), ([0.1, 0.2], [35, 45, 55])]
)
def test_whole_numbers_among_percent_cells_draw_the_warning_that_text_does(percentages, typed):
    as_text = batch_of(column([*(f"{share:.0%}" for share in percentages), *typed]))
    warning = batch_of(shares(percentages, typed)).summary.feature_warnings["x"]
    assert warning.code == "looks_like_numbers"
    assert warning.code in codes(as_text.warnings)


def test_among_percent_cells_one_whole_number_is_refused_and_a_fraction_is_read():
    assert faults(shares([0.1, 0.2], [45]))[0].startswith("row 4, x: '45' is not a number with %")
    assert values(shares([0.1, 0.2], [0.45])) == [0.1, 0.2, 0.45]


def test_merged_cells_are_filled_but_titles_and_tall_rows_are_not():
    book = workbook(
        ["Loans by branch"],
        ["branch", "x", "y"],
        ["East", 1.125, 2],
        [None, None, 3],
        [None, 4, None],
        [None, 5, 6],
        ["West", 7, 8],
        [],
        ["Source: the loan system"],
    )
    for cells in ("A1:C1", "A3:A5", "B3:B4", "B5:C5", "A7:A8", "B7:B8", "C7:C8", "A9:C9"):
        book.active.merge_cells(cells)
    assert [list(record["features"].values()) for record in records_of(batch_of(saved(book)))] == [
        ["East", 1.125, 2],
        ["East", 1.125, 3],
        ["East", 4, 4],
        [None, 5, 6],
        ["West", 7, 8],
    ]


def test_merged_cells_are_filled_in_an_old_workbook():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Loans")
    sheet.write(0, 0, "x")
    sheet.write_merge(1, 2, 0, 0, "East")
    for row, cell in enumerate(["y", 1, 2, 3]):
        sheet.write(row, 1, cell)
    assert values(saved(book)) == ["East", "East", None]


@pytest.mark.slow
def test_a_dry_run_prints_letters_that_the_locale_lacks(tmp_path):
    (tmp_path / "loans.csv").write_text("town,x\nGävle,1\n", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    database = {"CSSVM_DATABASE_URL": f"sqlite:///{tmp_path}/cssvm.db"}
    arguments = ["import", tmp_path / "loans.csv", "--dataset", "loans", "--dry-run"]
    shown = subprocess.check_output(
        [sys.executable, "-m", "service", *arguments], env=os.environ | ascii_only | database
    )
    assert rb"'G\xe4vle'" in shown
