"""Real times to default, as a lender would see them on one day."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

AS_OF = date(2026, 1, 1)
OLDEST_MONTHS = 48


def read_aged_loans(folder: Path) -> pl.DataFrame:
    return pl.read_csv(folder / "subprime_auto_ages.csv")


def defaults_within(loans: pl.DataFrame, horizon: int) -> np.ndarray:
    """The truth. Every loan was really watched for longer than OLDEST_MONTHS."""
    is_default = (pl.col("outcome") == "bad") & (pl.col("ended_after_months") <= horizon)
    return loans.select(is_default.fill_null(False)).to_series().to_numpy()


def as_book(loans: pl.DataFrame, ages: np.ndarray) -> pl.DataFrame:
    """Start each loan so many months before AS_OF, and hide what has not happened yet."""
    age = pl.lit(pl.Series(ages))
    start = pl.lit(AS_OF).dt.offset_by(pl.format("-{}mo", age))
    end = start.dt.offset_by(pl.format("{}mo", "ended_after_months"))
    has_ended = pl.when(pl.col("ended_after_months") <= age)
    return loans.with_columns(
        applied_at=start, outcome=has_ended.then("outcome"), outcome_at=has_ended.then(end)
    ).drop("ended_after_months")
