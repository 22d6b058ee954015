"""The typed frame: one row for each application. Imports store it, and training reads it back.

Its columns are FIELDS and `features`, a struct of Float64 numbers and String categories.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from service.core.costs import COST_FORMS
from service.core.input_rules import InputRule
from service.core.values import FeatureType
from service.data.reading.summary import Summary

COSTS = [name for form in COST_FORMS for name in form]
FIELDS = pl.Schema(
    dict.fromkeys(("application_id", "outcome", "applied_at", "outcome_at"), pl.String)
    | dict.fromkeys(("realised_profit", *COSTS), pl.Float64)
)
# A stored row. Its features and costs are JSON text.
STORED = pl.Schema(
    dict.fromkeys(("application_id", "features", "outcome", "costs", "applied_at"), pl.String)
    | {"realised_profit": pl.Float64, "outcome_at": pl.String}
)


def features_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Each feature's values, in a series without a name. Polars would take ^a$ for a pattern."""
    return {values.name: values.alias("") for values in frame["features"].struct.unnest()}


def levels_of(
    features: Mapping[str, pl.Series], names: Iterable[str]
) -> dict[str, list[str | None]]:
    """The levels of those among the named features that are categories with values."""
    named = {name: features[name] for name in names if name in features}
    return {
        name: values.unique().to_list()
        for name, values in named.items()
        if values.dtype == pl.String and values.count()
    }


def counts_of(frames: Iterable[pl.DataFrame]) -> Summary:
    """A summary with only the counts: of outcomes, their dates, and each feature's values."""
    outcomes = Counter[str]()
    present = Counter[str]()
    with_outcome_at = 0
    for frame in frames:
        outcomes.update(dict(frame["outcome"].fill_null("unknown").value_counts().iter_rows()))
        present.update({name: values.count() for name, values in features_of(frame).items()})
        with_outcome_at += frame["outcome_at"].count()
    with_values = {name: count for name, count in present.items() if count}
    return Summary(
        outcomes=dict(sorted(outcomes.items())),
        present=with_values,
        with_outcome_at=with_outcome_at,
    )


def feature_names(frame: pl.DataFrame) -> list[str]:
    return frame["features"].struct.fields


def to_stored(frame: pl.DataFrame) -> pl.DataFrame:
    """The STORED columns."""
    values = _features_as_json(frame)
    return _with_features(frame, _json_objects(values, feature_names(frame)))


def to_compact(frame: pl.DataFrame) -> pl.DataFrame:
    """Like `to_stored`, but a row that leaves no feature out has an array of their values."""
    values = _features_as_json(frame)
    features = values.select("[" + pl.concat_str(pl.all(), separator=",") + "]").to_series()
    if features.has_nulls():
        features = features.fill_null(_json_objects(values, feature_names(frame)))
    return _with_features(frame, features)


def _with_features(frame: pl.DataFrame, features: pl.Series) -> pl.DataFrame:
    costs = frame.select(_json_number(pl.col(COSTS)))
    return frame.with_columns(features=features, costs=_json_objects(costs, COSTS)).select(*STORED)


def _features_as_json(frame: pl.DataFrame) -> pl.DataFrame:
    """A column for each feature, null where it was left out. For `sent N`, see `Batch.frame`."""
    columns = {}
    for place, kind in enumerate(frame["features"].struct.schema.values()):
        as_json = _json_text if kind == pl.String else _json_number
        value = as_json(pl.col("features").struct[place]).fill_null("null")
        sent = f"sent {place}"
        if sent in frame:
            value = pl.coalesce(sent, value).replace("", None)
        columns[str(place)] = value
    # Polars would take a name such as * for a pattern.
    by_place = frame.with_columns(pl.col("features").struct.rename_fields(list(columns)))
    return by_place.select(**columns)


def _json_objects(values: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Null members are left out. An object is null if all of them are."""
    members = [f"{json.dumps(name)}:" + pl.nth(place) for place, name in enumerate(names)]
    joined = pl.concat_str(members, separator=",", ignore_nulls=True)
    return values.select("{" + joined.replace("", None) + "}").to_series()


def _json_number(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.String).str.strip_suffix(".0")


def _json_text(value: pl.Expr) -> pl.Expr:
    return pl.struct(v=value).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def from_stored(
    rows: Sequence[Sequence[Any]], types: Mapping[str, FeatureType | None]
) -> pl.DataFrame:
    """The typed frame of STORED rows, with only the features that `types` names."""
    # Polars takes columns more quickly than rows.
    columns = dict(zip(STORED, zip(*rows, strict=True), strict=False))
    return decoded(pl.DataFrame(columns, STORED), types)


def decoded(stored: pl.DataFrame, types: Mapping[str, FeatureType | None]) -> pl.DataFrame:
    """The same for a frame of the STORED columns."""
    features = {
        name: pl.String if kind == "category" else pl.Float64 for name, kind in types.items()
    }
    return stored.with_columns(
        pl.col("features").str.json_decode(pl.Struct(features)),
        pl.col("costs").str.json_decode(pl.Struct(dict.fromkeys(COSTS, pl.Float64))),
    ).unnest("costs")


def without_missing(frame: pl.DataFrame, rules: Mapping[str, InputRule]) -> pl.DataFrame:
    """The frame with null for every value that the rules call missing.

    A spelling of missing holds for the rows that were stored before it was declared, too.
    """
    features = {
        name: _missing_as_null(values, rules[name]) for name, values in features_of(frame).items()
    }
    if not features:
        return frame
    return frame.with_columns(features=pl.DataFrame(features).to_struct())


def _missing_as_null(values: pl.Series, rule: InputRule) -> pl.Series:
    if values.dtype == pl.String:
        blanks = [text for text, level in rule.synonyms.items() if level is None]
        is_blank = values.str.to_lowercase().is_in(blanks).fill_null(False)
        return values.set(is_blank, None)
    return values.replace(list(rule.codes), None) if rule.codes else values


def as_record(row: Sequence[Any]) -> dict[str, Any]:
    """A STORED row as an application in its JSON form."""
    record = dict(zip(STORED, row, strict=True))
    for name in ("features", "costs"):
        record[name] = json.loads(record[name] or "null")
    # A version's `data.sha256` is of these records, and earlier releases had no such key.
    if record["outcome_at"] is None:
        del record["outcome_at"]
    return record
