"""Requests that are small on the wire and large to read, each beside live decisions.

python -m benchmarks.costly_requests
"""

import io
import json
import resource
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial

import httpx2
import openpyxl
import polars as pl
import typer
from openpyxl.styles import Font

from benchmarks.imports import beside_decisions, live_model
from benchmarks.server import serving
from service.data.api_examples import APPLICANT

UPLOAD = "/datasets/costly-{number}/applications"
SHEET = "xl/worksheets/sheet1.xml"
ADDRESS_SPACE = 4 * 2**30


def constant_parquet(rows: int, columns: int, value: int | str) -> bytes:
    """A value that repeats takes almost no room."""
    repeated = pl.LazyFrame().select(a=pl.repeat(value, rows))
    file = io.BytesIO()
    repeated.select(**{f"c{place}": "a" for place in range(columns)}).sink_parquet(file)
    return file.getvalue()


def workbook(rows: int, styled_column: int | None = None) -> bytes:
    book = openpyxl.Workbook()
    file = io.BytesIO()
    book.active.append(["amount", "outcome"])
    for row in range(2, rows + 2):
        book.active.cell(row, 1, 100 + row % 7)
        book.active.cell(row, 2, "good")
        if styled_column:
            book.active.cell(row, styled_column).font = Font(bold=True)
    book.save(file)
    return file.getvalue()


def workbook_with_row(number: int) -> bytes:
    """The last of its two applications is in that row, which no spreadsheet would write."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook(2))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, part.replace(b'3"', b'%d"' % number) if name == SHEET else part)
    return file.getvalue()


def long_cell(letters: int) -> bytes:
    return b'amount,note\n1,"' + b"x" * letters + b'"\n2,y\n'


def applications(one: object, times: int) -> bytes:
    return b'{"applications":[' + b",".join([json.dumps(one).encode()] * times) + b"]}"


def unknown_keys(count: int) -> bytes:
    return applications({"features": APPLICANT} | {f"k{number}": 1 for number in range(count)}, 1)


LOAN = {"features": APPLICANT, "outcome": "good", "costs": {"gain": 400, "loss": 3000}}
REQUESTS: dict[str, tuple[str, Callable[[], bytes]]] = {
    "Parquet of 5,000,000 x 200 constants": (UPLOAD, partial(constant_parquet, 5_000_000, 200, 1)),
    "Parquet of 3,000 texts of 1 MB": (UPLOAD, partial(constant_parquet, 3000, 1, "x" * 10**6)),
    "Workbook with row 2,000,000,000": (UPLOAD, partial(workbook_with_row, 2_000_000_000)),
    "Workbook of 10,000 rows, styled in column XFD": (UPLOAD, partial(workbook, 10_000, 16_384)),
    "The same workbook without that style": (UPLOAD, partial(workbook, 10_000)),
    "Quoted CSV cell of 20,000 letters": (UPLOAD, partial(long_cell, 20_000)),
    "A value of 10 MB, in CSV": (UPLOAD, partial(long_cell, 10**7)),
    "A value of 10 MB, in JSON": (
        UPLOAD,
        lambda: applications({"features": {"a": "x" * 10**7}}, 1),
    ),
    "200,000 applications": ("/predict", partial(applications, {"features": APPLICANT}, 200_000)),
    "500,000 unknown keys": ("/predict", partial(unknown_keys, 500_000)),
    "60 MB of {}": ("/predict", partial(applications, {}, 20_000_000)),
    "Training of 200 MB": ("/train", partial(applications, LOAN, 800_000)),
}


def send(client: httpx2.Client, path: str, body: bytes, replies: list[httpx2.Response]) -> None:
    kind = "application/json" if body.startswith(b"{") else "application/octet-stream"
    parts = (body[low : low + 2**20] for low in range(0, len(body), 2**20))
    headers = {"Content-Type": kind, "Content-Length": str(len(body))}
    replies.append(client.post(path, content=parts, headers=headers))


def main() -> None:
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/cssvm.db"
        replies = list[httpx2.Response]()
        with serving(url, "--workers", "2", before_start=cap) as client:
            model = live_model(url, client)
            for number, (name, (path, make)) in enumerate(REQUESTS.items()):
                body = make()
                work = partial(send, client, path.format(number=number), body, replies)
                seconds, words = beside_decisions(client, model, work)
                print(f"{name}, {len(body) / 1000:,.0f} kB: {seconds:.1f} s; {words}")
                print(f"  {replies[-1].status_code} {replies[-1].text[:250]}", flush=True)


if __name__ == "__main__":
    typer.run(main)
