"""How recent decisions fell on the groups of the protected features."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Row

from service.core.overlay import ACTION_CODES
from service.decisions.inputs import read_feature
from service.models.artefacts import Artefact
from service.models.record import special_values_of
from service.models.schemas import Version
from service.portfolio.monitoring.schemas import GroupRates
from service.training.evaluation.adverse_impact import with_ratios
from service.training.evaluation.groups import decision_rates
from service.training.evaluation.value_groups import ValueGroup, groups_of_any_values


def protected_groups(
    live: Version, artefact: Artefact, rows: Sequence[Row]
) -> dict[str, list[ValueGroup]]:
    """For each protected feature of which any decision has a value."""
    groups = {}
    for name in live.options.get("protected") or ():
        values = read_feature(artefact, name, (row.application for row in rows))
        if any(value is not None for value in values):
            groups[name] = groups_of_any_values(values, special_values_of(live.options, name))
    return groups


def group_rates(name: str, groups: list[ValueGroup], rows: Sequence[Row]) -> GroupRates:
    actions = np.array([ACTION_CODES[row.decision] for row in rows])
    risks = np.array([row.probability_bad for row in rows])
    counts = np.ones(len(rows))
    rates = [decision_rates(group, actions, risks, counts) for group in groups]
    return GroupRates.model_validate({"feature": name, "groups": with_ratios(rates)})
