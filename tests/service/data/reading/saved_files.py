"""One table of synthetic loans, saved in the ways that people and their programs save one."""

import csv
import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import polars

MONEY = ("amount", "income", "gain", "loss")
NUMBERS = (*MONEY, "interest_rate", "debt_ratio", "years_employed")


def text(rows, cells=None, names=str, above="", end="\n", **dialect):
    """`cells` has, for some columns, the function that spells a value that is not missing."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator=end, **dialect)
    writer.writerow(map(names, rows[0]))
    writer.writerows(row.values() for row in respelt(rows, cells or {}))
    return above + file.getvalue()


def respelt(rows, cells):
    return [
        row | {name: spell(row[name]) for name, spell in cells.items() if row[name] is not None}
        for row in rows
    ]


def sheet(rows, above=(), left=0, notes=False):
    book = openpyxl.Workbook()
    if notes:
        book.active.append(["Exported from the loan system"])
    table = book.create_sheet("Loans") if notes else book.active
    typed = respelt(rows, {"applied_at": date.fromisoformat})
    for cells in (*above, rows[0], *(row.values() for row in typed)):
        table.append([None] * left + list(cells))
    return saved(book)


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(rows, **types):
    file = io.BytesIO()
    polars.DataFrame(rows).cast(types).write_parquet(file)
    return file.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def grouped(group, mark, form="{}"):
    return lambda value: form.format(f"{value:,}".translate({44: group, 46: mark}))


def dated(form):
    return lambda rows: text(rows, {"applied_at": lambda day: f"{date.fromisoformat(day):{form}}"})


def missing(word):
    return lambda rows: text([{k: word if v is None else v for k, v in r.items()} for r in rows])


def european(rows, money="{}", **more):
    cells = dict.fromkeys(NUMBERS, grouped(".", ",")) | dict.fromkeys(
        MONEY, grouped(".", ",", money)
    )
    return text(rows, cells, delimiter=";", **more)


def with_totals(rows):
    totals = {name: sum(row[name] for row in rows) for name in ("amount", "gain", "loss")}
    return [*rows, dict.fromkeys(rows[0]) | totals | {"application_id": "Total"}]


WAYS = {
    "byte-order mark": lambda rows: text(rows).encode("utf-8-sig"),
    "Windows line ends": lambda rows: text(rows, end="\r\n"),
    "old Mac line ends": lambda rows: text(rows, end="\r"),
    "Windows-1252": lambda rows: text(rows).encode("cp1252"),
    "Excel's Unicode text": lambda rows: text(rows, delimiter="\t", end="\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda rows: text(rows).encode("utf-16-be"),
    "pipes": lambda rows: text(rows, delimiter="|"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "German Excel": lambda rows: european(rows, "{} €", end="\r\n").encode("cp1252"),
    "Brazilian": lambda rows: european(rows, "R$ {}"),
    "French": lambda rows: text(
        rows, dict.fromkeys(NUMBERS, grouped("\u202f", ",")), delimiter=";"
    ),
    "Swiss": lambda rows: text(rows, dict.fromkeys(MONEY, grouped("'", ".", "CHF {}"))),
    "dollars": lambda rows: text(rows, dict.fromkeys(MONEY, "${:,.2f}".format)),
    "percentages": lambda rows: text(rows, {"interest_rate": "{:.2%}".format}),
    "a unit": lambda rows: text(rows, {"term_months": " {} months".format}),
    "separator after each line": lambda rows: text(rows, end=",\n"),
    "separator after each row": lambda rows: text(rows, end=",\n").replace(",\n", "\n", 1),
    "separator after the header": lambda rows: text(rows).replace("\n", ",\n", 1),
    "title": lambda rows: text(rows, above="Loan book, third quarter\nExported,2024-10-01\n\n"),
    "padded title": lambda rows: european(rows, above="Kredite" + ";" * 14 + "\n"),
    "Excel's separator line": lambda rows: european(rows, above="sep=;\n"),
    "empty rows": lambda rows: text(rows, end="\n\n") + "," * 14 + "\n \n",
    "totals": lambda rows: text(with_totals(rows)),
    "our names in words": lambda rows: text(
        rows, names=lambda n: {"application_id": "Application ID", "gain": " GAIN "}.get(n, n)
    ).replace("applied_at", "AppliedAt"),
    "outcomes in capitals": lambda rows: text(rows, {"outcome": lambda cell: f" {cell.upper()} "}),
    "ids as formulas": lambda rows: text(rows, {"application_id": '="{}"'.format}),
    **{f"dates {form}": dated(form) for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d")},
    **{f"dates {form}": dated(form) for form in ("%d-%b-%y", "%B %d, %Y", "%d%b%Y:00:00:00")},
    "day numbers": lambda rows: text(
        rows, {"applied_at": lambda day: (date.fromisoformat(day) - date(1899, 12, 30)).days}
    ),
    **{f"missing {word}": missing(word) for word in ("NA", "N/A", "NULL", "\\N", "?", "-", "nan")},
    "workbook": sheet,
    "workbook with a title": lambda rows: sheet(rows, [["Loans"], []], left=1, notes=True),
    "workbook with a note": lambda rows: sheet(
        [*rows, dict.fromkeys(rows[0]) | {"application_id": "Source: the loan system"}]
    ),
    "Parquet": parquet,
    "typed Parquet": lambda rows: parquet(
        respelt(
            rows, {"applied_at": datetime.fromisoformat, "gain": lambda v: Decimal(f"{v:.2f}")}
        ),
        debt_ratio=polars.Float32,
        purpose=polars.Categorical,
    ),
    "JSON Lines": json_lines,
    "JSON Lines without nulls": lambda rows: json_lines(
        [{name: value for name, value in row.items() if value is not None} for row in rows]
    ),
}
