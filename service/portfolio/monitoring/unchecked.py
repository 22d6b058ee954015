"""Noticing that applications arrive without what a version needs in order to judge them."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Row

from service.core.notices import Notice
from service.decisions.inputs import read_feature
from service.models.artefacts import Artefact
from service.models.schemas import Version
from service.portfolio.monitoring.schemas import Alert

# "Most" of fewer applications says little.
MIN_ROWS = 10


def was_referred_in_doubt(row: Row) -> bool:
    """For a row of `sample_decisions`."""
    if row.rule != "policy_rule" or row.decision != "refer":
        return row.rule == "out_of_range"
    return any(Notice(**each).key == "rule_unknown.refer" for each in row.notices or ())


def rule_input_alerts(version: Version, artefact: Artefact, rows: Sequence[Row]) -> Iterator[Alert]:
    """For each rule and each of its inputs that these decisions of the version mostly lack."""
    applications = [row.application for row in rows]
    absent, missing = {}, {}
    for name in artefact.overlay.types:
        absent[name] = sum(name not in each["features"] for each in applications)
        missing[name] = read_feature(artefact, name, applications).count(None)
    on_test_rows = {each["name"]: each["unknown"] for each in version.metrics.get("rules", ())}
    for rule, condition in zip(artefact.overlay.rules, artefact.overlay.conditions, strict=True):
        # Where training was mostly null too, a null is an ordinary answer.
        nulls_are_usual = 2 * on_test_rows.get(rule.name, 0) > version.metrics["rows"]
        for name in sorted(condition.inputs):
            lacking = absent[name] if nulls_are_usual else missing[name]
            if rule.passes_if_absent and absent[name]:
                text = (
                    f"The rule {rule.name!r} of version {version.version} reads {name!r}, which "
                    f"{absent[name]:,} of {len(rows):,} recent applications left out. They pass "
                    "the rule. Have callers send it, and then revise the version."
                )
            elif len(rows) >= MIN_ROWS and 2 * lacking > len(rows):
                text = (
                    f"The rule {rule.name!r} of version {version.version} reads {name!r}, which "
                    f"{lacking:,} of {len(rows):,} recent applications lack."
                )
            else:
                continue
            yield Alert(kind="rule_input", subject=rule.name, text=text)
