"""What only whole rows of the typed frame show."""

import polars as pl
from pydantic import ValidationError

from service.core.application import ApplicationFields
from service.core.costs import COST_FORMS, MAX_MONEY
from service.core.errors import MAX_FAULTS, Fault, validation_faults
from service.core.formatting import quote
from service.core.notices import Notice, notice
from service.data.reading.frames import COSTS, FIELDS

ID, ROW = pl.col("application_id"), pl.col("row")


def _has_only(form: tuple[str, ...]) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).is_not_null() == (name in form) for name in COSTS)


# The rows that `ApplicationFields` would refuse, so that only these need be put to it.
HAS_WRONG_MONEY = pl.any_horizontal(
    ~pl.any_horizontal(map(_has_only, [(), *COST_FORMS])),
    pl.col("gain", "loss", "misclassification") < 0,
    pl.col("realised_profit", *COSTS).abs() > MAX_MONEY,
    pl.col("decline_good") < pl.col("approve_good"),
    pl.col("approve_bad") < pl.col("decline_bad"),
)


def money_faults(frame: pl.DataFrame) -> list[Fault]:
    faults = []
    for row in frame.select("row", *FIELDS).filter(HAS_WRONG_MONEY).head(MAX_FAULTS).to_dicts():
        costs = {name: row[name] for name in COSTS if row[name] is not None}
        try:
            ApplicationFields(costs=costs or None, realised_profit=row["realised_profit"])
        except ValidationError as error:
            faults += [each._replace(row=row["row"]) for each in validation_faults(error.errors())]
    return faults


def id_and_outcome_faults(frame: pl.DataFrame) -> list[Fault]:
    shared = frame.select(ROW, ID).filter(ID.is_not_null(), ID.is_duplicated())
    repeats = shared.with_columns(first=ROW.first().over(ID)).filter(pl.col("first") != ROW)
    faults = [
        Fault(row, "application_id", f"{quote(key)} is also the id of row {first}")
        for row, key, first in repeats.head(MAX_FAULTS).iter_rows()
    ]
    lacks_outcome = pl.col("misclassification").is_not_null() & pl.col("outcome").is_null()
    rows = frame.select(ROW.filter(lacks_outcome).head(MAX_FAULTS))["row"]
    return faults + [
        Fault(row, "outcome", "is required with a misclassification cost") for row in rows
    ]


def row_warnings(frame: pl.DataFrame) -> list[Notice]:
    nothing = pl.all_horizontal(pl.all().is_null()).alias("")
    is_empty = frame["features"].struct.unnest().select(nothing).to_series()
    empty = frame["row"].filter(is_empty & frame["outcome"].is_null()).head(1)
    return [notice("empty_row", row=row) for row in empty] + _duplicates(frame)


def _duplicates(frame: pl.DataFrame) -> list[Notice]:
    content = frame.select("outcome", "applied_at", *COSTS).hash_rows()
    hashes = frame.select(ROW, own=content, features=frame["features"].struct.unnest().hash_rows())
    repeats = hashes.with_columns(first=ROW.first().over("own", "features")).filter(
        pl.col("first") != ROW
    )
    return [
        notice("duplicate_rows", count=len(repeats), row=row, first=first)
        for row, first in repeats.head(1).select("row", "first").iter_rows()
    ]
