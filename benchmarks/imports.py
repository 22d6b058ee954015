"""Whether an import's time grows with its rows alone, in bounded memory, beside live decisions.

python -m benchmarks.imports [--database URL] [--by command] [--again]
"""

import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import httpx2
import numpy as np
import polars
import psutil
import typer

from benchmarks.server import environment, post, serving
from service.samples.api_examples import APPLICANT
from service.samples.synthetic import loan_book

COLUMNS = 20
PAUSE_SECONDS = 0.05


def write_book(file: Path, rows: int) -> None:
    """A synthetic book, widened with balances that hardly repeat, which are the dearest to read."""
    table = polars.DataFrame(loan_book(rows), infer_schema_length=1000).unnest("features", "costs")
    rng = np.random.default_rng(0)
    balances = rng.lognormal(9, 1, (COLUMNS - table.width, rows)).round(2)
    table = table.with_columns(**{f"balance_{i}": each for i, each in enumerate(balances, 1)})
    table.with_columns(
        application_id=uuid.uuid4().hex[:8] + polars.col("application_id")
    ).write_csv(file)


def beside_decisions(
    client: httpx2.Client, model: str, work: Callable[[], object]
) -> tuple[float, str]:
    """The work's seconds, and in words its memory and how decisions fared."""
    body = {"model": model, "applications": [{"features": APPLICANT}]}
    waits, peak, start = [], 0, time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            asked = time.perf_counter()
            post(client, "/predict", json=body)
            waits.append(1000 * (time.perf_counter() - asked))
            peak = max(peak, _memory())
            time.sleep(PAUSE_SECONDS)
        running.result()
    p50, p99, worst = np.percentile(waits, [50, 99, 100])
    return time.perf_counter() - start, (
        f"{peak / 1e9:.2f} GB; {len(waits):,} decisions, none failed, "
        f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, slowest {worst:,.0f} ms"
    )


def _memory() -> int:
    """Of the server, the command and their children together."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def by_command(url: str, file: Path, name: str) -> None:
    command = [sys.executable, "-m", "service", "import", str(file), "--dataset", name]
    subprocess.run(command, env=environment(url), check=True, capture_output=True)


def by_upload(client: httpx2.Client, file: Path, name: str) -> None:
    with file.open("rb") as body:
        post(client, f"/datasets/{name}/applications", content=body, timeout=3600)


def main(
    database: Annotated[str | None, typer.Option(help="By default, a new SQLite file.")] = None,
    rows: Annotated[list[int] | None, typer.Option(help="100,000 and 1,000,000.")] = None,
    by: Literal["upload", "command"] = "upload",
    again: Annotated[bool, typer.Option(help="Then replace every row.")] = False,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        url, file = database or f"sqlite:///{folder}/cssvm.db", Path(folder, "book.csv")
        with serving(url, "--no-trainer") as client:
            model = _live_model(url, client)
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


def _live_model(url: str, client: httpx2.Client) -> str:
    name = f"benchmark-{uuid.uuid4().hex[:8]}"
    post(client, f"/datasets/{name}/applications", json={"applications": loan_book(2000)})
    command = [sys.executable, "-m", "service", "train", "--dataset", name, "--model", name]
    subprocess.run(command, env=environment(url), check=True, capture_output=True)
    return name


if __name__ == "__main__":
    typer.run(main)
