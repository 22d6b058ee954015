"""What erasing costs, and whether a planted proxy is found.

python -m benchmarks.privacy erase [--postgresql URL] [--decisions 1000000]
python -m benchmarks.privacy imports [--postgresql URL]
python -m benchmarks.privacy proxy FOLDER/taiwan_credit_card.csv
"""

import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import typer

from benchmarks.imports import beside_decisions
from benchmarks.server import CSSVM, environment, serving, train, upload
from benchmarks.serving import growth, ours
from service.cli.figures import show_fairness
from service.core.iteration import chunks
from service.data.synthetic import loan_book

DAILY_ROWS = 6000
ERASED_AT_ONCE = 200

app = typer.Typer()


@app.command()
def erase(postgresql: str | None = None, decisions: int = 1_000_000) -> None:
    """Erase the older half of the decisions, while a client goes on asking for more."""
    with ours.service(postgresql) as service:
        client = service.client
        growth.fill(service, decisions // 2)
        before = datetime.now(UTC).isoformat()
        growth.fill(service, decisions // 2)
        head = client.get("/audit/verify").json()["head"]
        command = [*CSSVM, "erase", "--before", before]
        work = partial(subprocess.run, command, env=environment(service.url), check=True)
        features = ours.loans(1, 3)[0]["features"]
        seconds, words = beside_decisions(client, "filler", work, features, only="erase")
        print(f"{seconds:.0f} s; {words}")
        if not postgresql:
            start = time.perf_counter()
            subprocess.run([*CSSVM, "vacuum"], env=environment(service.url), check=True)
            size = Path(service.url.removeprefix("sqlite:///")).stat().st_size / 1e9
            print(f"Rewriting the file to {size:.1f} GB: {time.perf_counter() - start:.0f} s")
        start = time.perf_counter()
        found = client.get("/audit/verify", params={"head": head})
        print(f"Problems: {found.json()['problems']}, in {time.perf_counter() - start:.0f} s")


@app.command()
def imports(postgresql: str | None = None, rounds: int = 5) -> None:
    """Erase a data set's oldest applicants, after it came in 30 imports and in 300."""
    seconds = {count: _erasing_after(count, postgresql, rounds) for count in (30, 300)}
    for count, took in seconds.items():
        print(
            f"After {count} imports: median {statistics.median(took):.2f} s, most {max(took):.2f} s"
        )
    print(f"Ratio: {statistics.median(seconds[300]) / statistics.median(seconds[30]):.2f}")


def _erasing_after(import_count: int, postgresql: str | None, rounds: int) -> list[float]:
    with ours.service(postgresql) as service:
        loans = loan_book(DAILY_ROWS, seed=5)
        for part in chunks(loans, DAILY_ROWS // import_count):
            sent = {"applications": part}
            service.client.post("/datasets/daily/applications", json=sent).raise_for_status()
        seconds = []
        for oldest in chunks(loans[: rounds * ERASED_AT_ONCE], ERASED_AT_ONCE):
            ids = [loan["application_id"] for loan in oldest]
            body = {"application_ids": ids, "reason": "Benchmark"}
            start = time.perf_counter()
            service.client.post("/erasures", json=body).raise_for_status()
            seconds.append(time.perf_counter() - start)
        return seconds


@app.command()
def proxy(file: Path) -> None:
    """Adds a synthetic column that agrees with SEX nine times in ten."""
    loans = pl.read_csv(file, infer_schema=False)
    rng = np.random.default_rng(0)
    agrees = (loans["SEX"] == loans["SEX"][0]).to_numpy() == (rng.random(len(loans)) < 0.9)
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/cssvm.db") as client:
        with_proxy = Path(folder, "loans.csv")
        loans.with_columns(shop=np.where(agrees, "north", "south")).write_csv(with_proxy)
        name = upload(client, with_proxy, np.ones(len(loans), bool))
        version, seconds = train(client, name, protected=["SEX"], svm={"kernel": "scorecard"})
    show_fairness(version["fairness"][0])
    print(f"Trained in {seconds:.0f} s, for a profit of {version['metrics']['profit']:,.0f}")


if __name__ == "__main__":
    app()
