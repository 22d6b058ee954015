"""What decisions on known loans cost, worked out without the service's code."""

import numpy as np


def own_cost(loan):
    return loan["costs"]["gain" if loan["outcome"] == "good" else "loss"]


def unlabelled(loans):
    return [{"features": loan["features"], "costs": loan["costs"]} for loan in loans]


def savings(decisions, loans):
    costs, good = (
        np.array([own_cost(x) for x in loans]),
        np.array([x["outcome"] == "good" for x in loans]),
    )
    wrong = np.array([each["decision"] == "approve" for each in decisions]) != good
    return 1 - costs[wrong].sum() / min(costs[good].sum(), costs[~good].sum())
