"""An import's speed against pandas, and its time and memory as it grows, beside live decisions.

python -m benchmarks.imports speed FILE [--database URL]
python -m benchmarks.imports growth [--database URL] [--by command] [--again]
"""

import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import httpx2
import numpy as np
import pandas
import polars
import psutil
import typer
from sqlalchemy import create_engine, make_url

from benchmarks.server import environment, post, serving
from service.data.api_examples import APPLICANT
from service.data.synthetic import loan_book

COLUMNS = 20
PAUSE_SECONDS = 0.05

DatabaseOption = Annotated[str | None, typer.Option(help="By default, a new SQLite file.")]

app = typer.Typer()


def write_book(file: Path, rows: int) -> None:
    """A synthetic book, widened with balances that hardly repeat, which are the dearest to read."""
    table = polars.DataFrame(loan_book(rows), infer_schema_length=1000).unnest("features", "costs")
    rng = np.random.default_rng(0)
    balances = rng.lognormal(9, 1, (COLUMNS - table.width, rows)).round(2)
    table = table.with_columns(**{f"balance_{i}": balance for i, balance in enumerate(balances, 1)})
    table.with_columns(
        application_id=uuid.uuid4().hex[:8] + polars.col("application_id")
    ).write_csv(file)


def beside_decisions(
    client: httpx2.Client,
    model: str,
    work: Callable[[], object],
    features: object = APPLICANT,
    only: str | None = None,
) -> tuple[float, str]:
    """The work's seconds, and in words its memory and how decisions fared."""
    body = {"model": model, "applications": [{"features": features}]}
    waits = []
    peak = 0
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            asked = time.perf_counter()
            post(client, "/predict", json=body)
            waits.append(1000 * (time.perf_counter() - asked))
            peak = max(peak, _largest_peak(only))
            time.sleep(PAUSE_SECONDS)
        running.result()
    p50, p99, worst = np.percentile(waits, [50, 99, 100])
    return time.perf_counter() - start, (
        f"{peak / 1e9:.2f} GB; {len(waits):,} decisions, none failed, "
        f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, slowest {worst:,.0f} ms"
    )


def _largest_peak(command: str | None) -> int:
    """The most memory that any one process has held, or the one that runs this command."""
    peaks = [0]
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            status = Path(f"/proc/{process.pid}/status").read_text()
            if command in (None, *process.cmdline()):
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+) kB", status))
    return 1024 * max(peaks)


def by_command(url: str, file: Path, name: str) -> None:
    command = [sys.executable, "-m", "service", "import", str(file), "--dataset", name]
    subprocess.run(command, env=environment(url), check=True, capture_output=True)


def by_pandas(url: str, file: Path, name: str) -> None:
    """On SQLite, a bare connection is three times as fast as SQLAlchemy's."""
    parsed = make_url(url)
    if parsed.get_backend_name() != "sqlite":
        pandas.read_csv(file).to_sql(name, create_engine(url), index=False)
        return
    with closing(sqlite3.connect(f"{parsed.database}.pandas")) as connection:
        pandas.read_csv(file).to_sql(name, connection, index=False)


def by_upload(client: httpx2.Client, file: Path, name: str) -> None:
    with file.open("rb") as body:
        post(client, f"/datasets/{name}/applications", content=body, timeout=3600)


@app.command()
def speed(file: Path, database: DatabaseOption = None, rows: int = 300_000, runs: int = 3) -> None:
    """The whole command against pandas' two calls, on a loan file repeated under new ids."""
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "loans.csv")
        repeated(file, rows).write_csv(large)
        for run in range(runs):
            stored = Path(folder, f"{run}.db")
            url = database or f"sqlite:///{stored}"
            name = f"b{uuid.uuid4().hex[:8]}"
            ours = _seconds(partial(by_command, url, large, name))
            theirs = _seconds(partial(by_pandas, url, large, name))
            print(f"cssvm {ours:.1f} s, pandas {theirs:.1f} s, ratio {ours / theirs:.2f}")
        if not database:
            sizes = (path.stat().st_size / 1e6 for path in (large, stored))
            print("The file has {:.0f} MB, and cssvm's database {:.0f} MB.".format(*sizes))


def repeated(file: Path, rows: int) -> polars.DataFrame:
    loans = polars.read_csv(file, infer_schema=False)
    key = polars.col("application_id")
    copies = (loans.with_columns(key + f"-{copy}") for copy in range(1 + rows // len(loans)))
    return polars.concat(copies).head(rows)


def _seconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@app.command()
def growth(
    database: DatabaseOption = None,
    rows: Annotated[list[int] | None, typer.Option(help="100,000 and 1,000,000.")] = None,
    by: Literal["upload", "command"] = "upload",
    again: Annotated[bool, typer.Option(help="Then replace every row.")] = False,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        url = database or f"sqlite:///{folder}/cssvm.db"
        file = Path(folder, "book.csv")
        with serving(url, "--no-trainer") as client:
            model = live_model(url, client)
            send = partial(by_upload, client) if by == "upload" else partial(by_command, url)
            first = None
            for size in rows or (100_000, 1_000_000):
                write_book(file, size)
                work = partial(send, file, f"{model}-{size}")
                for label in ("new", "replaced")[: 1 + again]:
                    seconds, words = beside_decisions(client, model, work)
                    first = first or seconds
                    ratio = f"{seconds / first:.1f} times the first"
                    print(f"{size:,} rows, {label}: {seconds:.0f} s, {ratio}; {words}", flush=True)


def live_model(url: str, client: httpx2.Client) -> str:
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    post(client, f"/datasets/{name}/applications", json={"applications": loan_book(2000)})
    command = [sys.executable, "-m", "service", "train", "--dataset", name, "--model", name]
    subprocess.run(command, env=environment(url), check=True, capture_output=True)
    return name


if __name__ == "__main__":
    app()
