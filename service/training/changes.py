"""The list of what differs between two versions of a model."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from service.core.errors import Fault, invalid
from service.core.fields import left_out_if_none
from service.models.safeguards import Record, rules_by_name
from service.models.versions import check_version, find_model, stored_record
from service.training.table_changes import TableChanges, table_changes
from service.training.version_settings import Setting, fitted_in, settings_of

Keys = tuple[str, ...]


class VersionChange(BaseModel):
    subject: str = Field(examples=["policy.rules.large.when"])
    label: str = Field(description="The subject in words.", examples=["Rule: large, when"])
    before: Any = Field(description="Null if it was not set.", examples=["amount > 50000"])
    after: Any = Field(description="Null if it is no longer set.", examples=["amount > 40000"])
    is_share: bool = Field(False, exclude=True)


class VersionChanges(BaseModel):
    """What would change if `version` took the place of `against`."""

    model: str
    version: int
    against: int
    same_fit: bool = Field(description="One training fitted both, so they order applicants alike.")
    same_probabilities: bool = Field(description="They have the same fit and recalibration.")
    changes: list[VersionChange]
    table: TableChanges | None = left_out_if_none("Only for two scorecards with different fits.")


def list_changes(
    connection: Connection, name: str, number: int, against: int | None = None
) -> VersionChanges:
    """By default against the live version. It reads only records, which retired versions keep."""
    model = find_model(connection, name)
    check_version(model, number)
    against = against or model.active_version
    if against is None:
        raise invalid([Fault(None, "against", "is required, since no version is live")])
    check_version(model, against)
    before = numbered_record(connection, name, against)
    after = numbered_record(connection, name, number)
    same_fit = fitted_in(before) == fitted_in(after)
    return VersionChanges(
        model=name,
        version=number,
        against=against,
        same_fit=same_fit,
        same_probabilities=same_fit and before["calibration"] == after["calibration"],
        changes=changes_between(before, after),
        table=None if same_fit else _changes_of_points(before, after),
    )


def _changes_of_points(before: Record, after: Record) -> TableChanges | None:
    old = before.get("evidence", {}).get("scorecard")
    new = after.get("evidence", {}).get("scorecard")
    if not (old and new):
        return None
    directions = before["monotone"]
    turned = [name for name, way in after["monotone"].items() if directions.get(name, way) != way]
    return table_changes(old, new, turned)


def numbered_record(connection: Connection, name: str, number: int) -> Record:
    record = stored_record(connection, name, number)
    if "fitted_in" in record:
        # A revision with a guarantee stores `refit` as false, whatever its training did.
        trained = stored_record(connection, name, record["fitted_in"])
        record["options"] = record["options"] | {"refit": trained["options"]["refit"]}
    return record | {"version": number}


def changes_between(before: Record, after: Record) -> list[VersionChange]:
    old = {setting.subject: setting for setting in settings_of(before)}
    new = {setting.subject: setting for setting in settings_of(after)}
    changes: list[VersionChange] = []
    for subject in _merged(list(old), list(new)):
        setting = new.get(subject) or old[subject]
        old_value = old[subject].value if subject in old else None
        new_value = new[subject].value if subject in new else None
        changes += _changes_of(setting, old_value, new_value)
        if subject == "policy.rules":
            changes += _rule_order(before, after)
    return changes


def _merged(old: list[str], new: list[str]) -> list[str]:
    """The new subjects in their order. Each that is only old keeps its place among them."""
    merged = list(new)
    for place, subject in enumerate(old):
        if subject not in merged:
            merged.insert(merged.index(old[place - 1]) + 1, subject)
    return merged


def _changes_of(setting: Setting, old: Any, new: Any) -> Iterator[VersionChange]:
    if isinstance(old, dict) or isinstance(new, dict):
        old = old or {}
        new = new or {}
    for keys, before, after in _differences(old, new):
        yield VersionChange(
            subject=".".join([setting.subject, *keys]),
            label=f"{setting.label}: {', '.join(keys)}" if keys else setting.label,
            before=before,
            after=after,
            is_share=setting.is_share,
        )


def _differences(old: Any, new: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any, Any]]:
    """An entry that only one side has, such as a new rule, is one difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*keys, key))
    elif isinstance(old, set) and isinstance(new, set):
        for name in sorted(old ^ new):
            yield (*keys, name), name in old, name in new
    elif old != new:
        yield keys, old, new


def _rule_order(before: Record, after: Record) -> Iterator[VersionChange]:
    """Reasons come in the rules' order. Dropping a rule, or adding one last, moves no other."""
    old = list(rules_by_name(before["options"]))
    new = list(rules_by_name(after["options"]))
    kept = [name for name in old if name in new]
    if new[: len(kept)] != kept:
        yield VersionChange(subject="rule_order", label="Order of the rules", before=old, after=new)
