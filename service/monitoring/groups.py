"""How recent decisions fell on the groups of the features that the model must not see."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Row

from service.decisions.inputs import read_feature
from service.domain.values import Value
from service.evaluation.adverse_impact import with_ratios
from service.evaluation.intervals import share_with_interval
from service.evaluation.value_groups import ValueGroup, groups_of_any_values
from service.models.artefacts import Artefact
from service.models.schemas import Version
from service.monitoring.schemas import GroupRates


def watched_features(
    live: Version, artefact: Artefact, rows: Sequence[Row]
) -> dict[str, list[Value]]:
    """The protected ones, and those in both `groups` and `exclude`, if any decision has a value."""
    options = live.options
    names = [name for name in options.get("groups") or () if name in options["exclude"]]
    columns = {
        name: read_feature(artefact, name, (row.application for row in rows))
        for name in (*(options.get("protected") or ()), *names)
    }
    return {name: each for name, each in columns.items() if {*each} - {None}}


def group_rates(name: str, values: list[Value], rows: Sequence[Row]) -> GroupRates:
    actions = np.array([row.decision for row in rows])
    risks = np.array([row.probability_bad for row in rows])

    def rates(group: ValueGroup) -> dict[str, object]:
        approved, *interval = share_with_interval(actions[group.rows] == "approve")
        return {
            "group": group.label,
            "rows": int(group.rows.sum()),
            "approval_rate": approved,
            "approval_interval": interval,
            "referral_rate": np.mean(actions[group.rows] == "refer"),
            "mean_probability_bad": risks[group.rows].mean(),
        }

    groups = with_ratios(list(map(rates, groups_of_any_values(values))))
    return GroupRates.model_validate({"feature": name, "groups": groups})
