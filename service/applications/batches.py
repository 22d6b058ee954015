"""An upload checked as a whole and given types: what an import stores."""

from dataclasses import dataclass
from typing import Any

from service.applications.feature_types import doubt_about, infer_type
from service.applications.schemas import MOST_FEATURES
from service.applications.summary import Record, Summary
from service.applications.uploads import Upload
from service.applications.values import FeatureType, as_type, shown
from service.errors import Fault, InvalidInput, invalid
from service.fields import new_id


@dataclass
class Batch:
    records: list[Record]
    types: dict[str, FeatureType | None]
    ignored: list[str]
    warnings: list[str]


def typed_batch(upload: Upload, before: Summary) -> Batch:
    """Read the features by the types that the data set already has, or else by their look."""
    names = list({name: None for each in upload.applications for name in each.features})
    if len({*names, *before.types}) > MOST_FEATURES:
        raise InvalidInput(f"A data set can have at most {MOST_FEATURES:,} features; ignore some.")
    faults = _row_faults(upload) + _declaration_faults(upload, names, before)
    records: list[Record] = [
        {
            "application_id": each.application_id or new_id(),
            "features": dict(each.features),
            "outcome": each.outcome,
            "costs": each.costs and each.costs.given(),
            "applied_at": each.applied_at,
            "realised_profit": each.realised_profit,
        }
        for each in upload.applications
    ]
    batch = Batch(records, {}, upload.ignored, [])
    for name in names:
        known, declared = before.types.get(name), name in upload.categories
        holders = [
            (row, r["features"])
            for row, r in zip(upload.rows, records, strict=True)
            if name in r["features"]
        ]
        kind = known or ("category" if declared else infer_type([f[name] for _, f in holders]))
        batch.types[name] = kind
        faults += _convert(name, kind, holders, inferred=known is None)
        if len(holders) < len(records):
            lacking = len(records) - len(holders)
            batch.warnings.append(
                f"{name!r} is absent from {lacking:,} applications, and counts as missing there."
            )
        if not (known or declared) and (
            doubt := doubt_about(name, kind, [f[name] for _, f in holders])
        ):
            batch.warnings.append(doubt)
    if faults:
        raise invalid(sorted(faults, key=lambda fault: fault.row or 0))
    batch.warnings += _changed_features(names, before) + _duplicates(upload.rows, records)
    return batch


def _convert(
    name: str, kind: FeatureType | None, holders: list[tuple[int, dict[str, Any]]], inferred: bool
) -> list[Fault]:
    """Give one feature its type, in place."""
    advice = (
        "correct it, or name the column with the option category"
        if inferred
        else "the data set holds numbers here"
    )
    faults = []
    for row, features in holders:
        try:
            # A boolean is a category, but is given back as it was sent.
            if not (kind == "category" and isinstance(features[name], bool)):
                features[name] = as_type(features[name], kind or "number")
        except ValueError as error:
            faults.append(Fault(row, name, f"{error}; {advice}"))
    return faults


def _row_faults(upload: Upload) -> list[Fault]:
    faults, first_rows = [], dict[str, int]()
    for row, application in zip(upload.rows, upload.applications, strict=True):
        if application.application_id:
            first = first_rows.setdefault(application.application_id, row)
            if first != row:
                message = f"{shown(application.application_id)} is also the id of row {first}"
                faults.append(Fault(row, "application_id", message))
        costs = application.costs
        if costs and costs.misclassification is not None and application.outcome is None:
            faults.append(Fault(row, "outcome", "is required with a misclassification cost"))
    return faults


def _declaration_faults(upload: Upload, names: list[str], before: Summary) -> list[Fault]:
    faults = []
    for name in upload.categories:
        if name not in names:
            faults.append(Fault(None, "category", f"{shown(name)} is not a feature of this upload"))
        elif before.types.get(name) == "number":
            message = f"{shown(name)} is a number in this data set; import into a new one"
            faults.append(Fault(None, "category", message))
    return faults


def _changed_features(names: list[str], before: Summary) -> list[str]:
    new = [name for name in names if before.rows and name not in before.types]
    absent = [name for name in before.types if name not in names]
    return [f"{name!r} is new, and counts as missing in earlier applications." for name in new] + [
        f"{name!r} is not in this upload, and counts as missing in it." for name in absent
    ]


def _duplicates(rows: list[int], records: list[Record]) -> list[str]:
    first_rows: dict[int, int] = {}
    repeats = []
    for row, record in zip(rows, records, strict=True):
        # Hashed as text, because as numbers -1 and -2 share a hash.
        content = (
            sorted(record["features"].items()),
            record["outcome"],
            record["costs"],
            record["applied_at"],
        )
        first = first_rows.setdefault(hash(repr(content)), row)
        if first != row:
            repeats.append(f"row {row} repeats row {first}")
    if not repeats:
        return []
    return [f"Duplicate rows: {len(repeats):,} equal an earlier one but for the id ({repeats[0]})."]
