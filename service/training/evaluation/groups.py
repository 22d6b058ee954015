"""How decisions fell on groups of applicants, such as the sexes.

Monitoring shares `decision_rates`, so this module must not load scikit-learn.
"""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER
from service.core.training_data import TrainingData
from service.models.evidence import GroupedColumn, GroupFigures, ProtectedGroup
from service.training.evaluation.actions import Actions
from service.training.evaluation.adverse_impact import with_ratios
from service.training.evaluation.intervals import share_interval, weighted_mean
from service.training.evaluation.value_groups import MAX_GROUPS, RANGES, ValueGroup, group_by_value


def decision_rates(
    group: ValueGroup, actions: NDArray, probability_bad: NDArray, counts: NDArray
) -> dict[str, Any]:
    """A group's figures that need no outcomes.

    The arrays have all rows. `actions` are the engine's codes, and `counts` the rows' weights.
    """
    own_actions = actions[group.rows]
    own_counts = counts[group.rows]
    return {
        **group.description,
        "rows": len(own_actions),
        "approval_rate": weighted_mean(own_actions == POSITIVE, own_counts),
        "approval_interval": share_interval(own_actions == POSITIVE, own_counts),
        "referral_rate": weighted_mean(own_actions == REFER, own_counts),
        "mean_probability_bad": weighted_mean(probability_bad[group.rows], own_counts),
    }


def group_figures(
    actions: Actions, probability_bad: NDArray, test: TrainingData
) -> list[GroupedColumn]:
    """For the features in the option `groups`."""
    columns: list[GroupedColumn] = []
    for (name, kind), column in zip(test.group_types.items(), test.groups.T, strict=True):
        groups = group_by_value(column, kind, MAX_GROUPS, RANGES, test.codes.get(name, ()))
        figures = [_figures(group, actions, probability_bad, test) for group in groups]
        columns.append({"column": name, "groups": cast(list[GroupFigures], figures)})
    return columns


def protected_figures(
    actions: Actions, probability_bad: NDArray, test: TrainingData
) -> dict[str, list[ProtectedGroup]]:
    """For each protected feature, with the adverse impact ratios."""
    by_feature = {}
    for name in test.protected:
        groups = protected_groups(test, name)
        figures = [_figures(group, actions, probability_bad, test) for group in groups]
        by_feature[name] = cast(list[ProtectedGroup], with_ratios(figures))
    return by_feature


def protected_groups(data: TrainingData, name: str) -> list[ValueGroup]:
    kind, column = data.every_feature()[name]
    return group_by_value(column, kind, MAX_GROUPS, RANGES, data.codes.get(name, ()))


def _figures(
    group: ValueGroup, actions: Actions, probability_bad: NDArray, test: TrainingData
) -> dict[str, Any]:
    is_bad = ~test.good

    def rate(name: str, marked: NDArray, among: NDArray) -> dict[str, Any]:
        counts = test.counts[among]
        return {
            name: weighted_mean(marked[among], counts) if len(counts) else None,
            f"{name}_interval": share_interval(marked[among], counts),
        }

    return {
        **decision_rates(group, actions.codes, probability_bad, test.counts),
        "bad": int(np.count_nonzero(group.rows & is_bad)),
        **rate("bad_rate", is_bad, group.rows),
        **rate("bad_approved", actions.codes == POSITIVE, group.rows & is_bad),
        **rate("good_declined", actions.codes == NEGATIVE, group.rows & test.good),
    }
