"""How long does a file of outcomes take, and how long do decisions wait meanwhile?

python -m benchmarks.serving.outcomes [--loans 100000]

The loans are synthetic. One client asks for decisions, one at a time, while each file is sent.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import httpx2
import polars as pl
import typer

from benchmarks.server import BATCH, post, serving, train
from benchmarks.serving.idle import ONE_FIT, SETTLE_SECONDS
from service.core.iteration import chunks
from service.data.synthetic import loan_book

OTHER_COLUMNS = 20
# By the name of each file, the share of the loans that have ended in it.
FILES = {"First file": 0.97, "The same again": 0.97, "A month later": 1.0}


def main(loans: int = 100_000) -> None:
    history = loan_book(400, 0)
    applicant = {"features": history[0]["features"], "costs": {"gain": 1000, "loss": 1}}
    ids = [f"loan-{number}" for number in range(loans)]
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/book.db") as client:
        post(client, "/datasets/default/applications", json={"applications": history})
        train(client, "default", svm=ONE_FIT)
        for part in chunks(ids, BATCH):
            sent = [applicant | {"application_id": key} for key in part]
            post(client, "/predict", json={"applications": sent})
        time.sleep(SETTLE_SECONDS)
        for title, share_ended in FILES.items():
            time_file(client, title, book(ids, share_ended), applicant)


def book(ids: list[str], share_ended: float) -> bytes:
    has_ended = pl.int_range(pl.len()) < share_ended * len(ids)
    others = {f"other_{number}": pl.lit(1234.5) for number in range(OTHER_COLUMNS)}
    table = pl.DataFrame({"application_id": ids}).with_columns(
        outcome=pl.when(has_ended).then(pl.lit("good")).otherwise(pl.lit("Current")),
        outcome_at=pl.when(has_ended).then(date.today()),
        realised_profit=pl.lit(250.0),
        **others,
    )
    return table.write_csv().encode()


def time_file(client: httpx2.Client, title: str, file: bytes, applicant: dict) -> None:
    waits = [0.0]
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        upload = thread.submit(post, client, "/outcomes", content=file)
        while not upload.done():
            asked = time.perf_counter()
            post(client, "/predict", json={"applications": [applicant]})
            waits.append(time.perf_counter() - asked)
            time.sleep(0.02)
    seconds = time.perf_counter() - start
    stored = upload.result()["stored"]
    print(f"{title}: {stored:,} stored in {seconds:.1f} s; slowest decision {max(waits):.2f} s")


if __name__ == "__main__":
    typer.run(main)
