"""Training on a book with open loans, against a model that saw every outcome.

The loans have real times to default. They get start dates, and what would not have happened by
the day of the training is hidden. A quarter are kept out, with their true outcomes, to judge by.
"""

import tempfile
from datetime import date
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import polars as pl
import typer
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.metrics import log_loss

from benchmarks.server import decide, serving, train, upload_csv

AS_OF = date(2026, 1, 1)
# Every loan was really watched for longer than this.
OLDEST_MONTHS = 48
JUDGED_SHARE = 0.25
FEATURES = ("amount", "apr", "term_months", "programme")
MODELS: dict[str, dict[str, Any]] = {"scorecard": {"kernel": "scorecard"}, "default": {}}
# How much a loan's interest rate counts in making it young, against chance.
LENDERS = {"steady": 0.0, "riskier loans are younger": 1.0}


def main(file: Path, seeds: int = 3) -> None:
    loans = pl.read_csv(file)
    results = []
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/db") as client:
        # A fresh install compiles the solver in its first job.
        warm_up = in_hindsight(loans.head(4000), OLDEST_MONTHS)
        train(client, upload_csv(client, warm_up.write_csv()))
        for seed in range(seeds):
            for lender, boldness in LENDERS.items():
                rows = compare(client, loans, boldness, np.random.default_rng(seed))
                results += [{"lender": lender, "seed": seed, **row} for row in rows]
                print(*results[-len(rows) :], sep="\n", flush=True)
    figures = pl.col("level", "left_out_level", "extra_log_loss", "time_ratio")
    ranges = figures.min().name.suffix("_min"), figures.max().name.suffix("_max")
    table = pl.DataFrame(results).group_by("lender", "model", maintain_order=True).agg(*ranges)
    print(table.write_csv(float_precision=4))


def compare(
    client: httpx2.Client, loans: pl.DataFrame, boldness: float, rng: np.random.Generator
) -> list[dict[str, Any]]:
    is_judged = rng.random(len(loans)) < JUDGED_SHARE
    known = loans.filter(~is_judged)
    book = as_book(known, ages_of(known, boldness, rng))
    everybody = [
        {"features": {name: loan[name] for name in FEATURES}, "costs": {"gain": 1, "loss": 1}}
        for loan in loans.iter_rows(named=True)
    ]

    def risks_and_record(table: pl.DataFrame, svm: dict[str, Any]) -> tuple[NDArray, Any, float]:
        version, seconds = train(client, upload_csv(client, table.write_csv()), svm=svm)
        decisions = decide(client, version, everybody)
        return np.array([decision["probability_bad"] for decision in decisions]), version, seconds

    rows = []
    for model, svm in MODELS.items():
        risks, version, seconds = risks_and_record(book, svm)
        horizon = version["loan_ages"]["horizon_months"]
        best_risks, _, best_seconds = risks_and_record(in_hindsight(known, horizon), svm)
        ended_only = book.drop_nulls("outcome").drop("applied_at", "outcome_at")
        left_out_risks, _, _ = risks_and_record(ended_only, svm)
        is_bad = in_hindsight(loans, horizon)["outcome"].to_numpy() == "bad"
        losses = [log_loss(is_bad[is_judged], found[is_judged]) for found in (risks, best_risks)]
        rows.append(
            {
                "model": model,
                "horizon": horizon,
                "level": risks.mean() / is_bad.mean(),
                "left_out_level": left_out_risks.mean() / is_bad.mean(),
                "extra_log_loss": losses[0] - losses[1],
                "seconds": seconds,
                "time_ratio": seconds / best_seconds,
            }
        )
    return rows


def ages_of(loans: pl.DataFrame, boldness: float, rng: np.random.Generator) -> NDArray:
    """Whole months, spread evenly from 0 to OLDEST_MONTHS."""
    rates = rankdata(loans["apr"])
    seniority = rng.normal(size=len(loans)) - boldness * (rates - rates.mean()) / rates.std()
    return (rankdata(seniority) / (len(loans) + 1) * (OLDEST_MONTHS + 1)).astype(int)


def as_book(loans: pl.DataFrame, ages: NDArray) -> pl.DataFrame:
    """Start each loan so many months before AS_OF, and hide what has not happened yet."""
    age = pl.lit(pl.Series(ages))
    start = pl.lit(AS_OF).dt.offset_by(pl.format("-{}mo", age))
    end = start.dt.offset_by(pl.format("{}mo", "ended_after_months"))
    has_ended = pl.when(pl.col("ended_after_months") <= age)
    return loans.with_columns(
        applied_at=start, outcome=has_ended.then("outcome"), outcome_at=has_ended.then(end)
    ).drop("ended_after_months")


def in_hindsight(loans: pl.DataFrame, horizon: int) -> pl.DataFrame:
    """Every loan with its true outcome at the horizon."""
    is_default = (pl.col("outcome") == "bad") & (pl.col("ended_after_months") <= horizon)
    outcome = pl.when(is_default).then(pl.lit("bad")).otherwise(pl.lit("good"))
    return loans.with_columns(outcome=outcome).drop("ended_after_months")


if __name__ == "__main__":
    typer.run(main)
