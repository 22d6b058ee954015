"""Back-tests on synthetic books with open loans, against the same loans once all have ended.

python -m benchmarks.backtests
"""

import tempfile
from collections.abc import Callable
from datetime import date
from typing import Any

import httpx2
import polars as pl
import typer

from benchmarks.policy import timed_job
from benchmarks.server import post, serving, train
from service.data.synthetic import as_known_on, loan_book, with_end_dates

Loans = list[dict[str, Any]]

FIRST_START = date(2020, 1, 1)
MIDDLE = date(2022, 1, 1)
AS_OF = date(2023, 12, 31)
STRICTER = {"rules": [{"name": "debt", "when": "debt_ratio > 0.3", "then": "decline"}]}


def steady(rows: int, seed: int) -> Loans:
    return loan_book(rows, seed, period=(FIRST_START, AS_OF))


def younger(rows: int, seed: int) -> Loans:
    return loan_book(rows, seed, period=(date(2021, 3, 1), AS_OF))


def bolder(rows: int, seed: int) -> Loans:
    """In its first two years, the lender took only half of the applicants with much debt."""
    return [
        loan
        for place, loan in enumerate(steady(rows, seed))
        if place % 2 or loan["features"]["debt_ratio"] <= 0.3 or loan["applied_at"] >= str(MIDDLE)
    ]


LENDERS: dict[str, Callable[[int, int], Loans]] = {
    "steady": steady,
    "younger": younger,
    "bolder": bolder,
}


def with_profits(loans: Loans) -> Loans:
    """Each ended loan realises nine tenths of what was assumed."""

    def profit(loan: dict[str, Any]) -> float:
        return 0.9 * (
            loan["costs"]["gain"] if loan["outcome"] == "good" else -loan["costs"]["loss"]
        )

    return [loan | {"realised_profit": profit(loan)} if loan["outcome"] else loan for loan in loans]


def backtest(client: httpx2.Client, name: str, loans: Loans) -> dict[str, Any]:
    post(client, f"/datasets/{name}/applications", json={"applications": with_profits(loans)})
    job, _ = timed_job(client, "/models/past/backtest", {"versions": [1, 2], "dataset": name})
    return job["result"]


def figures(result: dict[str, Any], true_change: float) -> dict[str, Any]:
    first, _ = result["versions"]
    [swap] = [swap for swap in result["swap_set"] if swap["first"] == "approve"]
    change = result["profit_change"]
    return {
        "bad_rate": first["bad_rate_among_approved"],
        "swap_bad_rate": swap["bad_rate"],
        "profit": first["profit"],
        "realised_profit": first["realised_profit"],
        "profit_change": change and change["money"],
        "covered": change and float(change["interval"][0] <= true_change <= change["interval"][1]),
    }


def main(rows: int = 6000, seeds: int = 10) -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder, serving(f"sqlite:///{folder}/db") as client:
        post(client, "/datasets/past/applications", json={"applications": loan_book(3000, 0)})
        train(client, "past", svm={"kernel": "scorecard"})
        timed_job(client, "/models/past/versions/1/revise", {"policy": STRICTER})
        for lender, lend in LENDERS.items():
            for seed in range(1, seeds + 1):
                ended = with_end_dates(lend(rows, seed), seed)
                known = as_known_on(ended, AS_OF)
                books = {
                    "truth": ended,
                    "ended-only": [loan for loan in known if loan["outcome"]],
                    "weighted": known,
                }
                if lender == "steady":
                    books["mature-months"] = [loan | {"outcome_at": None} for loan in known]
                found = {
                    name: backtest(client, f"{lender}-{seed}-{name}", loans)
                    for name, loans in books.items()
                }
                true_change = found["truth"]["profit_change"]["money"]
                for name, result in found.items():
                    results.append({"lender": lender, "book": name} | figures(result, true_change))
    by_book = pl.DataFrame(results).group_by("lender", "book", maintain_order=True)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3):
        print(by_book.agg(pl.all().mean(), with_figures=pl.col("profit").count()))


if __name__ == "__main__":
    typer.run(main)
