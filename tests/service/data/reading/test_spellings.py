"""What a column's cells mean, and what is said where they could mean two things."""

import csv
import io
import zipfile

import openpyxl
import pytest

from service.core.errors import InvalidInput
from service.core.input_rules import InputRule
from service.data.reading.summary import Summary
from tests.service.data.reading.saved_files import parquet, saved
from tests.service.support import batch_of, codes, records_of, said


def column(cells, name="x", separator=";"):
    file = io.StringIO()
    rows = [(name, "other"), *((cell, "a") for cell in cells)]
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def values(file, known=None, name="x", **options):
    records = records_of(batch_of(file, known, **options))
    return [(record | record["features"])[name] for record in records]


def faults(file, known=None, **options):
    with pytest.raises(InvalidInput) as raised:
        batch_of(file, known, **options)
    return [str(fault) for fault in raised.value.faults] or [raised.value.detail]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.345,60", "1.000"], [2345.6, 1000]),
        (["1.000", "2.5"], [1, 2.5]),
        (["1.000", "1.250.000"], [1000, 1_250_000]),
        (["0,125", "1,500"], [0.125, 1.5]),
        (["$1,234.00", "($5.50)", "-$2", "$ -", "7"], [1234, -5.5, -2, 0, 7]),
        (["$1,234", "$2,000"], [1234, 2000]),
        (["1 234,5 EUR", "€3", "12,5-"], [1234.5, 3, -12.5]),
        (["₹1,23,456", "\u22124"], [123_456, -4]),
        (["83.70%", "0", "7 %"], [0.837, 0, 0.07]),
        (["36 months", "60 Months", "1 month"], [36, 60, 1]),
        (["Fr. 1'200.50", "Fr. 12'000.\u2013"], [1200.5, 12_000]),
        (["1.200,- €", "350,-"], [1200, 350]),
        (["1 Yes", "0 No", "0 No"], ["1 Yes", "0 No", "0 No"]),
        (
            ["RENT", "NA", "OWN", "MORTGAGE", "own\u00a0car"],
            ["RENT", None, "OWN", "MORTGAGE", "own car"],
        ),
        (["'007", "x"], ["'007", "x"]),
        (["1,5E+03", "2"], [1500, 2]),
        (["1", "NA", "unknown", "#N/A", "\u2013"], [1, None, None, None, None]),
        (["DE", "NA", "NULL"], ["DE", "NA", None]),
        (["rent", "NA", "none"], ["rent", None, "none"]),
        (["2 years", "3 years", "10+ years"], ["2 years", "3 years", "10+ years"]),
        (["A11", "A12", "4B", "1st"], ["A11", "A12", "4B", "1st"]),
        (["1 low", "2 mid", "3 high"], ["1 low", "2 mid", "3 high"]),
        (["01.02.2024", "1-2"], ["01.02.2024", "1-2"]),
    ],
)
def test_a_column_is_read_by_all_its_cells(cells, expected):
    assert values(column(cells)) == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.000"], "row 2, x: '1.000' may have decimals or thousands"),
        (["5", "1,250"], "set the option decimal to point or comma"),
        (["1,5", "2,5", "3.5"], "row 4, x: '3.5' is not a number with a decimal comma"),
        (["5%", "6%", "7"], "row 4, x: '7' is not a number with %"),
        (["$5", "$6", "€7"], "row 4, x: '€7' is not a number in $"),
        (["36 months"] * 999 + ["abc"], "row 1001, x: 'abc' is not a number"),
        (["36 months"] * 9 + ["3 years"], "row 11, x: '3 years' is not a number in month"),
        (["2 years", "3 years", "18"], "row 4, x: '18' is not a number in year"),
        (["1", "2", "#DIV/0!"], "row 4, x: '#DIV/0!' is not a number"),
    ],
)
def test_a_cell_that_could_be_misread_is_refused(cells, cause):
    [fault] = faults(column(cells))
    assert cause in fault


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" 4,100.00 ", " -   ", " (75.25)", "-", ""], [4100, 0, -75.25, None, None]),
        ([" 4.100,00   ", " -     ", " 8,50   "], [4100, 0, 8.5]),
        ([" $4,100 ", " - "], [4100, 0]),
        ([" 2 ", " -   ", " 14 "], [2, 0, 14]),
        ([" -   ", " -   "], [0, 0]),
        (["4100.50", " -   "], [4100.5, None]),
        (["700 ", "- ", "650 "], [700, None, 650]),
        (["700 ", "-   ", "650 "], [700, None, 650]),
        (["4100.50 ", "-       ", "8.25    "], [4100.5, None, 8.25]),
    ],
)
def test_a_padded_dash_is_zero_only_in_an_accounting_format(cells, expected):
    assert values(column(cells)) == expected
    assert ("accounting_zero" in codes(batch_of(column(cells)).warnings)) == (0 in expected)
    assert 0 not in values(column(cells), missing=["x:-"])


def test_numbers_among_words_are_named_by_their_row():
    file = column(["up", "down"] * 40 + list(range(500, 530)))
    warning = batch_of(file).summary.feature_warnings["x"]
    assert (warning.code, warning.parameters) == ("stray_numbers", {"value": "500", "row": 82})


def test_the_option_or_another_column_settles_the_decimal_mark():
    assert values(column(["1.000"]), decimal="comma") == [1000]
    assert values(column(["1.000"]), decimal="point") == [1]
    assert values("x;y\n1.000;0,5\n") == [1000]
    assert values("x,y\n1.000,0.5\n") == [1]
    # These neighbours may be codes.
    assert "decimal" in faults("x;industry\n15.000;47.11\n")[0]
    assert "decimal" in faults('x,codes\n1.125,"1,2"\n')[0]
    assert "'1,200' is 1.2" in batch_of("x\tcodes\n1,200\t1,2\n").warnings[0].text
    assert "decimal" in faults("x;y;z\n1.000;0.5;0,5\n")[0]
    assert "decimal point" in faults(column(["1,5", "2,5"]), decimal="point")[0]


def test_commas_between_fields_favour_a_decimal_point_but_not_in_round_numbers():
    batch = batch_of(column(["4.125"], separator=","))
    assert records_of(batch)[0]["features"]["x"] == 4.125
    assert "the option decimal" in batch.warnings[0].text
    assert "the option decimal" in faults(column(["1.000", "2.500"], separator=","))[0]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["03/04/2025", "13/04/2025"], {}, ["2025-04-03", "2025-04-13"]),
        (["03/04/2025", "4/13/2025"], {}, ["2025-03-04", "2025-04-13"]),
        (["03/04/2025"], {"date_order": "mdy"}, ["2025-03-04"]),
        (["03/04/25"], {"date_order": "ymd"}, ["2003-04-25"]),
        (["03/03/2025", "n/a"], {}, ["2025-03-03", None]),
        (["03.04.99", "Dec-11", "2025-04"], {}, ["1999-04-03", "2011-12-01", "2025-04-01"]),
        (["4/13/2025 1:05 PM"], {}, ["2025-04-13T13:05:00"]),
        (["Thu, 3rd April 2025 01:00 +02:00"], {}, ["2025-04-02T23:00:00+00:00"]),
        (["3. März 2025", "03/fev/2025", "00.00.0000"], {}, ["2025-03-03", "2025-02-03", None]),
        (["1743638400000", "1900-01-01"], {"missing": ["1900-01-01"]}, ["2025-04-03", None]),
        (["03-APR-25 01.05.09.000000000 PM"], {}, ["2025-04-03T13:05:09"]),
        (["03.04.25 13.05.09", "Thursday 03.04.25"], {}, ["2025-04-03T13:05:09", "2025-04-03"]),
        (["45750.5"], {}, ["2025-04-03T12:00:00"]),
    ],
)
def test_dates_are_stored_as_iso(cells, options, expected):
    assert values(column(cells, "applied_at"), name="applied_at", **options) == expected


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/2025", "05/06/2025"], "row 2, applied_at: '03/04/2025' could be 2025-03-04 or"),
        (["03/04/2025"], "set the option date_order"),
        (["13/04/2025", "14/04/2025", "04/15/2025"], "row 4, applied_at: '04/15/2025' is not a"),
        (["2025-02-30"], "row 2, applied_at: '2025-02-30' is not a date"),
        (["11-Dec"], "is not a date"),
        (["Dec 11"], "is not a date"),
        (["25/04/03", "25/05/13", "25/06/30"], "set the option date_order"),
    ],
)
def test_a_date_that_could_be_misread_is_refused(cells, cause):
    [fault] = faults(column(cells, "applied_at"))
    assert cause in fault


def test_declared_types_and_missing_values_hold_for_later_files():
    first = batch_of(
        "Branch,age,rate,region\n010,-999,5%,rent\n20,40,6%,NA\n",
        category=["branch"],
        missing=["-999"],
    )
    assert records_of(first)[0]["features"] == {
        "Branch": "010",
        "age": None,
        "rate": 0.05,
        "region": "rent",
    }
    later = batch_of("BRANCH,Age,rate,region\n030,-999.0,0.07,NA\n", first.summary)
    assert records_of(later)[0]["features"] == {
        "Branch": "030",
        "age": None,
        "rate": 0.07,
        "region": None,
    }
    assert len(faults(column(["1", "x", "y"]), number=["x"])) == 2
    assert "also named as a category" in faults(column(["1"]), number=["x"], category=["x"])[0]


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        ("83.7%", "52.1", "write them with a % sign"),
        ("83.7", "52.1%", "write them without a % sign"),
        ("36 months", "3 years", "is in year, but the data set is in month"),
        ("$5", "5 €", "is in €"),
    ],
)
def test_a_later_file_in_another_unit_is_refused(first, later, cause):
    assert cause in faults(column([later]), batch_of(column([first])).summary)[0]


def test_a_category_that_came_as_json_keeps_its_texts():
    known = Summary(outcomes={"good": 1}, rules={"x": InputRule("category")})
    assert values(column(["36 months", "n/a"]), known) == ["36 months", "n/a"]


def test_a_cost_takes_no_unit_but_a_currency():
    assert "not a currency" in faults("x,gain,loss\n1,5 k,6\n")[0]


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("1,2,3\n4,5,6\n", {}, "row 1: looks like data"),
        ("a,b\n1,2\n", {"header_row": 5}, "names a row that is empty"),
        ("a,b\n1,2\n", {"sheet": "Loans"}, "does not apply to csv"),
        ("a,b\n" + "1,2\n" * 3 + "1,x,\n", {}, "row 5: has 3 fields but the header has 2"),
        ("a\nSão\n".encode("cp1252"), {"encoding": "utf-8"}, "is not utf-8 text"),
        ('{"a": 1}\n{"a": \n', {}, "row 2: is not one application"),
        ('[{"a": 1}]', {}, "row 1: is not one application"),
        ('{"a": 1}\n{"a": [1]}\n', {}, "row 2, a: holds more than one value"),
        ('{"features": {"a": 1}}\n\n{"features": {}}\n', {}, "row 3, features: must not be empty"),
        (b"PK\x03\x04 cut short", {}, "not a sound xlsx"),
        (parquet([{"a": 1}])[:-20], {}, "not sound Parquet"),
        (b"\xd0\xcf\x11\xe0", {}, "remove any password"),
        (bytes(range(256)), {}, "is not CSV, xlsx, Parquet or JSON Lines"),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(file, options, cause):
    assert cause in faults(file, **options)[0]


def test_other_code_pages_draw_a_warning_and_can_be_named():
    file = "x\nŁódź\n".encode("cp1250")
    assert "the option encoding" in batch_of(file).warnings[0].text
    assert values(file, encoding="cp1250") == ["Łódź"]


def test_a_workbooks_header_is_found_below_labels_and_its_codes_keep_their_zeros():
    book = openpyxl.Workbook()
    for cells in ([None, "X1", "Y"], ["ID", "LOAN", "BAD"], [7, 1100, 1], [8, 1.125, 0], [9, 2, 0]):
        book.active.append(cells)
    book.active["A3"].number_format = "000"
    book.create_sheet("Later").append(["ID", "LOAN"])
    options = {"id_column": "ID", "outcome_column": "BAD", "good": ["0"], "bad": ["1"]}
    batch = batch_of(saved(book), **options)
    found = [(r["application_id"], r["features"]["LOAN"], r["outcome"]) for r in records_of(batch)]
    assert found == [("007", 1100, "bad"), ("8", 1.125, "good"), ("9", 2, "good")]
    assert "and not 'Later'" in batch.warnings[0].text
    assert "no applications" in faults(saved(book), sheet="Later")[0]
    with pytest.raises(InvalidInput, match="the option header_row"):
        batch_of(saved(book))
    assert values(saved(book), name="BAD", header_row=2) == [1, 0, 0]


@pytest.mark.parametrize(
    ("cell", "value", "warns"),
    [
        ("<f>A2*2</f><v/>", None, True),
        ("<f>A2*2</f><v>0</v>", 0, True),
        ("<f>A2*2</f><v>10</v>", 10, False),
        ("<v>0</v>", 0, False),
        ('<f t="shared" ref="B2" si="0">SUM(D2#)</f><v>10</v>', 10, False),
    ],
)
def test_formulas_that_were_never_calculated_draw_a_warning(cell, value, warns):
    book = openpyxl.Workbook()
    file = io.BytesIO()
    for cells in (["amount", "x"], [5, 777]):
        book.active.append(cells)
    with zipfile.ZipFile(io.BytesIO(saved(book))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v>777</v>", cell.encode()))
    assert values(file.getvalue()) == [value]
    assert ("such as that in B2" in said(batch_of(file.getvalue()).warnings)) == warns


def test_a_features_decimal_mark_is_remembered():
    assert values(column(["15.000"]), batch_of(column(["1.200,50"])).summary) == [15_000]
    assert values("x\n4.250\n", batch_of("x\n1.5\n").summary) == [4.25]
    with_points = batch_of("x,y\n3900.5,0.25\n").summary
    assert values("x;y\n3.900;0,25\n", with_points) == [3900]
    from_json = Summary(outcomes={"good": 1}, rules={"x": InputRule("number")})
    assert values("x\n4.250\n", from_json) == [4.25]


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [("24%", "1.9", "first written with a % sign"), ("36", "3 years", "had no unit before")],
)
def test_a_later_file_that_may_be_in_another_unit_draws_a_warning(first, later, cause):
    assert cause in batch_of(column([later]), batch_of(column([first])).summary).warnings[0].text


def test_a_workbooks_formats_give_codes_their_form_and_percentages_their_unit():
    book = openpyxl.Workbook()
    for cells in (["application_id", "x"], [7, 0.125], [123_456, 0.05]):
        book.active.append(cells)
    for code, share in book.active["A2:B3"]:
        code.number_format = '"LN-"00\\.00'
        share.number_format = "0.0%"
    batch = batch_of(saved(book))
    assert list(batch.frame["application_id"]) == ["LN-00.07", "LN-1234.56"]
    assert values(saved(book)) == [0.125, 0.05]
    assert "with a % sign" in faults(column(["12.5"]), batch.summary)[0]


@pytest.mark.parametrize(
    ("footer", "rows", "warning"),
    [
        ("Total général,300,\nAverage,150,\n", 2, "Row 4 looks like a total, and was passed over"),
        ("\n(2 rows affected)\nCompletion time: 10:00\n", 2, "Row 5 looks like a note"),
        (",300,\n", 3, "Row 4 looks like a total, but was read"),
        ("Subtotal,300,\nC,1,car\n", 4, "'Subtotal', which looks like a total"),
        ("1001.0,1,car\n", 3, "which a program has written as a number"),
        ("L 3,,\n", 3, ""),
    ],
)
def test_what_follows_the_table_is_passed_over_or_pointed_out(footer, rows, warning):
    batch = batch_of("application_id,x,purpose\nA,100,car\nB,200,tv\n" + footer)
    assert len(records_of(batch)) == rows
    assert warning in said(batch.warnings)


@pytest.mark.parametrize(
    "file",
    ["a,b,c\nA,a,ok\nB,b,Loss\n", ",,c\na,b,1\nc,d,2\n", "a,30 days,60 days\nx,1,2\ny,3,4\n"],
)
def test_an_unusual_first_row_is_still_the_header(file):
    assert len(records_of(batch_of(file))) == 2


def test_an_ignored_column_may_hold_anything():
    for file in (parquet([{"x": 1, "Meta": [1]}]), '{"x": 1, "Meta": {"a": 1}}'):
        assert values(file, ignore=["meta"]) == [1]
