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
    dict.fromkeys(("application_id", "outcome", "applied_at"), pl.String)
    | dict.fromkeys(("realised_profit", *COSTS), pl.Float64)
)
# A stored row. Its features and costs are JSON text.
STORED = pl.Schema(
    dict.fromkeys(("application_id", "features", "outcome", "costs", "applied_at"), pl.String)
    | {"realised_profit": pl.Float64}
)


def features_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """The series have no names, since Polars would take one such as ^a$ for a pattern."""
    return {each.name: each.alias("") for each in frame["features"].struct.unnest()}


def counts_of(frames: Iterable[pl.DataFrame]) -> Summary:
    outcomes, present = Counter[str](), Counter[str]()
    for frame in frames:
        outcomes.update(dict(frame["outcome"].fill_null("unknown").value_counts().iter_rows()))
        present.update({name: each.count() for name, each in features_of(frame).items()})
    return Summary(outcomes=dict(sorted(outcomes.items())), present=dict(+present))


def to_stored(frame: pl.DataFrame) -> pl.DataFrame:
    """The STORED columns. For the frame's column `sent N`, see `Batch.frame`."""
    features, schema = [], frame["features"].struct.schema
    # Polars would take a name such as * for a pattern.
    by_place = pl.col("features").struct.rename_fields([str(place) for place in range(len(schema))])
    for place, (name, kind) in enumerate(schema.items()):
        as_json = _json_text if kind == pl.String else _json_number
        value = as_json(pl.col("features").struct[place]).fill_null("null")
        if (sent := f"sent {place}") in frame:
            value = pl.coalesce(sent, value).replace("", None)
        features.append(f"{json.dumps(name)}:" + value)
    costs = [f'"{name}":' + _json_number(pl.col(name)) for name in COSTS]
    objects = {
        column: "{"
        + pl.concat_str(members, separator=",", ignore_nulls=True).replace("", None)
        + "}"
        for column, members in (("features", features), ("costs", costs))
    }
    return frame.with_columns(by_place).with_columns(**objects).select(*STORED)


def _json_number(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.String).str.strip_suffix(".0")


def _json_text(value: pl.Expr) -> pl.Expr:
    return pl.struct(v=value).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")


def from_stored(
    rows: Sequence[Sequence[Any]], types: Mapping[str, FeatureType | None]
) -> pl.DataFrame:
    """The typed frame of STORED rows, with only the features that `types` names."""
    features = {
        name: pl.String if kind == "category" else pl.Float64 for name, kind in types.items()
    }
    return (
        pl.DataFrame([tuple(row) for row in rows], STORED, orient="row")
        .with_columns(
            pl.col("features").str.json_decode(pl.Struct(features)),
            pl.col("costs").str.json_decode(pl.Struct(dict.fromkeys(COSTS, pl.Float64))),
        )
        .unnest("costs")
    )


def without_missing(frame: pl.DataFrame, rules: Mapping[str, InputRule]) -> pl.DataFrame:
    """A spelling of missing holds for the rows that were stored before it was declared, too."""

    def known(values: pl.Series, rule: InputRule) -> pl.Series:
        if values.dtype == pl.String:
            blanks = [text for text, level in rule.synonyms.items() if level is None]
            return values.set(values.str.to_lowercase().is_in(blanks).fill_null(False), None)
        return values.replace(list(rule.codes), None) if rule.codes else values

    features = {name: known(each, rules[name]) for name, each in features_of(frame).items()}
    return frame.with_columns(features=pl.DataFrame(features).to_struct()) if features else frame


def as_record(row: Sequence[Any]) -> dict[str, Any]:
    """A STORED row as an application in its JSON form."""
    record = dict(zip(STORED, row, strict=True))
    return record | {name: json.loads(record[name] or "null") for name in ("features", "costs")}
