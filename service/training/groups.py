"""How the decisions on the test rows fell on groups of applicants, such as the sexes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, Rate
from service.training.actions import Actions
from service.training.bands import Band, bands_of
from service.training.comparison import CONFIDENCE
from service.training.history import History
from service.training.measuring import decision_figures

MAX_GROUPS = 20
RANGES = 5
RATES = ("approval_rate", "referral_rate", "bad_approved", "good_declined")


def group_figures(
    actions: Actions, probability_bad: NDArray, test: History
) -> list[dict[str, Any]]:
    def figures(band: Band) -> dict[str, Any]:
        own, members = replace(actions, codes=actions.codes[band.rows]), test.take(band.rows)
        decided = decision_figures(own, members)
        approvals = Rate(int(np.count_nonzero(own.codes == POSITIVE)), len(members))
        return {
            "group": band.label,
            "rows": len(members),
            "bad": int(np.count_nonzero(~members.good)),
            **{name: decided[name] for name in RATES},
            "approval_interval": list(approvals.interval(CONFIDENCE)),
            "mean_probability_bad": float(probability_bad[band.rows].mean()),
        }

    return [
        {"column": name, "groups": list(map(figures, bands_of(column, kind, MAX_GROUPS, RANGES)))}
        for (name, kind), column in zip(test.group_types.items(), test.groups.T, strict=True)
    ]
