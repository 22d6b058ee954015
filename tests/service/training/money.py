"""What decisions on known loans cost, worked out without the service's code."""

import numpy as np


def own_cost(loan):
    return loan["costs"]["gain" if loan["outcome"] == "good" else "loss"]


def unlabelled(loans):
    return [{"features": loan["features"], "costs": loan["costs"]} for loan in loans]


def savings(decisions, loans):
    costs = np.array([own_cost(loan) for loan in loans])
    good = np.array([loan["outcome"] == "good" for loan in loans])
    wrong = np.array([decision["decision"] == "approve" for decision in decisions]) != good
    return 1 - costs[wrong].sum() / min(costs[good].sum(), costs[~good].sum())
