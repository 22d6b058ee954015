"""The faults and warnings that only whole rows of the typed frame show."""

from itertools import islice

import polars as pl
from pydantic import ValidationError

from service.core.application import DAY_LENGTH, ApplicationFields
from service.core.costs import COST_FORMS, MAX_MONEY
from service.core.errors import MAX_FAULTS, Fault, validation_faults
from service.core.formatting import quote
from service.core.loan_ages import ends_before_start, latest_today
from service.core.notices import Notice, notice
from service.data.reading.frames import COSTS, FIELDS

ID = pl.col("application_id")
ROW = pl.col("row")


def _has_only(form: tuple[str, ...]) -> pl.Expr:
    """Whether a row has the costs of this form, and no others."""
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
            faults += [
                fault._replace(row=row["row"]) for fault in validation_faults(error.errors())
            ]
    return faults


def id_and_outcome_faults(frame: pl.DataFrame) -> list[Fault]:
    shared = frame.select(ROW, ID).filter(ID.is_not_null(), ID.is_duplicated())
    repeats = _repeats(shared, "application_id")
    faults = [
        Fault(row, "application_id", f"{quote(key)} is also the id of row {first}")
        for row, key, first in repeats.head(MAX_FAULTS).iter_rows()
    ]
    lacks_outcome = pl.col("misclassification").is_not_null() & pl.col("outcome").is_null()
    rows = frame.select(ROW.filter(lacks_outcome).head(MAX_FAULTS))["row"]
    return faults + [
        Fault(row, "outcome", "is required with a misclassification cost") for row in rows
    ]


def end_date_faults(frame: pl.DataFrame) -> list[Fault]:
    dated = frame.select(
        ROW,
        start=pl.col("applied_at").str.head(DAY_LENGTH),
        end=pl.col("outcome_at").str.head(DAY_LENGTH),
    ).drop_nulls("end")
    earlier = dated.filter(pl.col("end") < pl.col("start")).iter_rows()
    early = ((row, start, end) for row, start, end in earlier if ends_before_start(end, start))
    future = dated.filter(pl.col("end") > latest_today())
    faults = [
        Fault(row, "outcome_at", notice("impossible_end_date.early", value=end, start=start))
        for row, start, end in islice(early, MAX_FAULTS)
    ]
    return faults + [
        Fault(row, "outcome_at", notice("impossible_end_date.future", value=end))
        for row, _, end in future.head(MAX_FAULTS).iter_rows()
    ]


def row_warnings(frame: pl.DataFrame) -> list[Notice]:
    return _empty_row_warning(frame) + _duplicates_warning(frame)


def _empty_row_warning(frame: pl.DataFrame) -> list[Notice]:
    nothing = pl.all_horizontal(pl.all().is_null()).alias("")
    is_empty = frame["features"].struct.unnest().select(nothing).to_series()
    empty = frame["row"].filter(is_empty & frame["outcome"].is_null()).head(1)
    return [notice("empty_row", row=row) for row in empty]


def _duplicates_warning(frame: pl.DataFrame) -> list[Notice]:
    content = frame.select("outcome", "applied_at", "outcome_at", *COSTS).hash_rows()
    hashes = frame.select(ROW, own=content, features=frame["features"].struct.unnest().hash_rows())
    repeats = _repeats(hashes, "own", "features")
    if repeats.is_empty():
        return []
    row, first = repeats.select("row", "first").row(0)
    return [notice("duplicate_rows", count=len(repeats), row=row, first=first)]


def _repeats(frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """The rows that repeat an earlier one in these columns. `first` is that one's line."""
    return frame.with_columns(first=ROW.first().over(*columns)).filter(pl.col("first") != ROW)
