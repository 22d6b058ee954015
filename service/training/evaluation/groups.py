"""How the decisions on the test rows fell on groups of applicants, such as the sexes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.adverse_impact import with_ratios
from service.training.evaluation.intervals import CONFIDENCE
from service.training.evaluation.metrics import decision_figures
from service.training.evaluation.value_groups import MAX_GROUPS, RANGES, ValueGroup, group_by_value

RATES = ("approval_rate", "referral_rate", "bad_approved", "good_declined")

Figures = dict[str, Any]


def group_figures(actions: Actions, probability_bad: NDArray, test: TrainingData) -> list[Figures]:
    """For the features in the option `groups`."""
    found = []
    for (name, kind), column in zip(test.group_types.items(), test.groups.T, strict=True):
        groups = group_by_value(column, kind, MAX_GROUPS, RANGES, test.codes.get(name, ()))
        figures = [_figures(each, actions, probability_bad, test) for each in groups]
        found.append({"column": name, "groups": figures})
    return found


def protected_figures(
    actions: Actions, probability_bad: NDArray, test: TrainingData
) -> dict[str, list[Figures]]:
    return {
        name: with_ratios(
            [
                _figures(each, actions, probability_bad, test)
                for each in protected_groups(test, name)
            ]
        )
        for name in test.protected
    }


def protected_groups(data: TrainingData, name: str) -> list[ValueGroup]:
    kind, column = data.every_feature()[name]
    return group_by_value(column, kind, MAX_GROUPS, RANGES, data.codes.get(name, ()))


def _figures(
    group: ValueGroup, actions: Actions, probability_bad: NDArray, test: TrainingData
) -> Figures:
    own, members = replace(actions, codes=actions.codes[group.rows]), test.take(group.rows)
    decided, bad = decision_figures(own, members), ~members.good
    rates = {
        "approval": members.rate(own.codes == POSITIVE),
        "bad_approved": members.rate(own.codes == POSITIVE, bad),
        "good_declined": members.rate(own.codes == NEGATIVE, ~bad),
        "bad_rate": members.rate(bad),
    }
    return {
        **group.description,
        "rows": len(members),
        "bad": int(np.count_nonzero(bad)),
        **{name: decided[name] for name in RATES},
        "mean_probability_bad": test.mean(probability_bad, group.rows),
        "bad_rate": members.mean(bad),
        **{f"{name}_interval": list(rate.interval(CONFIDENCE)) for name, rate in rates.items()},
    }
