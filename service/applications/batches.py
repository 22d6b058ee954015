"""An upload checked as a whole and given types: what an import stores."""

from dataclasses import dataclass, replace
from typing import Any

from service.applications.feature_types import doubt_about, infer_type
from service.applications.schemas import MOST_FEATURES, Application
from service.applications.summary import Record, Summary, counted
from service.applications.uploads import Upload
from service.applications.values import FeatureType, as_type, shown
from service.errors import Fault, InvalidInput, invalid
from service.fields import new_id


@dataclass
class Batch:
    records: list[Record]
    summary: Summary
    warnings: list[str]


def typed_batch(upload: Upload, before: Summary) -> Batch:
    """Read the features by the types that the data set already has, or else by their look."""
    names = list({name: None for each in upload.applications for name in each.features})
    if len({*names, *before.types}) > MOST_FEATURES:
        raise InvalidInput(f"A data set can have at most {MOST_FEATURES:,} features; ignore some.")
    faults = _row_faults(upload) + _declaration_faults(upload, names, before)
    records = [_record(application) for application in upload.applications]
    numbered = [(row, r["features"]) for row, r in zip(upload.rows, records, strict=True)]
    types, doubts, warnings = dict[str, FeatureType | None](), {}, [*upload.warnings]
    for name in names:
        holders = [(row, features) for row, features in numbered if name in features]
        settled = before.types.get(name) or ("category" if name in upload.categories else None)
        types[name] = settled or infer_type([features[name] for _, features in holders])
        faults += _convert(name, types[name], holders, inferred=not settled)
        if not settled and (doubt := doubt_about(name, types[name], [f[name] for _, f in holders])):
            doubts[name] = doubt
        if lacking := len(records) - len(holders):
            warnings.append(f"{name!r} is absent from {lacking:,} rows, and counts as missing.")
    if faults:
        raise invalid(sorted(faults, key=lambda fault: fault.row or 0))
    warnings += [
        *doubts.values(),
        *_changes(upload, names, before),
        *_duplicates(upload.rows, records),
    ]
    summary = replace(
        counted(records), types=types, ignored=upload.ignored, mapped=upload.mapped, doubts=doubts
    )
    return Batch(records, summary, warnings)


def _record(application: Application) -> Record:
    return dict(application) | {
        "application_id": application.application_id or new_id(),
        "features": dict(application.features),
        "costs": application.costs and application.costs.given(),
    }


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


def _changes(upload: Upload, names: list[str], before: Summary) -> list[str]:
    """Warnings for an upload into a data set that already has rows."""
    if not before.rows:
        return []
    new = [name for name in names if name not in before.types]
    absent = [name for name in before.types if name not in names]
    warnings = [f"{name!r} is new, and counts as missing in earlier rows." for name in new]
    warnings += [
        f"{name!r} is no feature of this upload, and counts as missing." for name in absent
    ]
    if nameless := sum(each.application_id is None for each in upload.applications):
        warnings.append(
            f"{nameless:,} rows have no id, so they were added to the {before.rows:,} already "
            "there. Any that were sent before are now stored twice."
        )
    return warnings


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
