"""How the decisions on the test rows fell on groups of applicants, such as the sexes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.evaluation.intervals import CONFIDENCE
from service.evaluation.metrics import decision_figures
from service.evaluation.value_groups import MAX_GROUPS, RANGES, ValueGroup, group_by_value

RATES = ("approval_rate", "referral_rate", "bad_approved", "good_declined")


def group_figures(
    actions: Actions, probability_bad: NDArray, test: TrainingData
) -> list[dict[str, Any]]:
    def figures(group: ValueGroup) -> dict[str, Any]:
        own, members = replace(actions, codes=actions.codes[group.rows]), test.take(group.rows)
        decided = decision_figures(own, members)
        approvals = members.rate(own.codes == POSITIVE)
        return {
            "group": group.label,
            "rows": len(members),
            "bad": int(np.count_nonzero(~members.good)),
            **{name: decided[name] for name in RATES},
            "approval_interval": list(approvals.interval(CONFIDENCE)),
            "mean_probability_bad": test.mean(probability_bad, group.rows),
            "bad_rate": members.mean(~members.good),
        }

    return [
        {
            "column": name,
            "groups": list(
                map(
                    figures,
                    group_by_value(column, kind, MAX_GROUPS, RANGES, test.special.get(name, ())),
                )
            ),
        }
        for (name, kind), column in zip(test.group_types.items(), test.groups.T, strict=True)
    ]
