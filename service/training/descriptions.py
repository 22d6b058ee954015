"""How a version's record describes its weights, its decision rule and what that assumes."""

from cssvm.limits import DecisionRule, Referral
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.models.artefacts import CostKind
from service.models.record import SearchRecord, ServedRule, Thresholds

OWN_COST = "The own cost is the gain of a good applicant, or the loss of a bad one."
WEIGHTING = {
    "exact": f"Each applicant counts by the money at stake: weight = own cost. {OWN_COST}",
    "tempered": (
        "Dearer mistakes count more, but a few large loans cannot outweigh the rest: "
        f"weight = sqrt(max(own cost / (gain + loss), 0.01)). {OWN_COST} "
        "The gain and loss in the divisor are estimated from the features."
    ),
}
PROMISES = {
    True: (
        "The limits are guaranteed together, with the stated confidence. They were tested on rows "
        "that were set aside for that. They cap long-run shares, so one batch may exceed them."
    ),
    False: (
        "The limits were met on the training data, and are not guaranteed. If a limit changes "
        "decisions, new applicants will exceed it a little about half of the time."
    ),
}
LIKE_APPLICANTS = (
    "New applicants are like those in the data, and all are independent of each other. The data "
    "holds granted loans only. Duplicate rows or drift break this assumption."
)
LIKE_COSTS = {
    "stated": (
        "Each request has a gain and a loss like those in training, its own or the formula's. "
        "Estimated costs break this assumption, and so do costs of another size, ratio or currency."
    ),
    "estimated": (
        "Requests carry no costs, because the limits were set with estimated ones. A request with "
        "its own gain and loss breaks this assumption."
    ),
}


def describe_weighting(parameters: SearchRecord) -> str:
    tilt = parameters["chosen"].get("tilt", 1)
    tilted = f" The weights of bad applicants are multiplied by {tilt:g}." if tilt != 1 else ""
    return f"{WEIGHTING[parameters['costs']]}{tilted} All weights are then scaled to mean 1."


def costs_assumed(rule: DecisionRule, policy: Policy, data: TrainingData) -> CostKind | None:
    """The kind of costs that the limits rest on, if any."""
    if not policy.limits or (rule.by_sign and not rule.referral):
        return None
    # Thresholds on the probability bound each class's errors whatever the costs choose inside them.
    if rule.band and not (rule.by_sign or policy.limits.error_among_decided):
        return None
    return "stated" if data.quoted.mean() >= 0.5 else "estimated"


def describe_rule(rule: DecisionRule, policy: Policy, assumed: CostKind | None) -> ServedRule:
    """The served rule in the lender's words."""
    on_gain, on_loss = rule.surcharges
    referral = rule.referral or Referral()
    served: ServedRule = {
        "surcharge_on_gain": on_gain,
        "surcharge_on_loss": on_loss,
        "thresholds": _thresholds(rule),
        "referral": {"fee": referral.fee, "accuracy": referral.accuracy} if rule.refers else None,
    }
    if policy.limits:
        served["promise"] = PROMISES[policy.guaranteed]
        served["assumes"] = [LIKE_APPLICANTS, LIKE_COSTS[assumed]] if assumed else [LIKE_APPLICANTS]
    return served


def _thresholds(rule: DecisionRule) -> Thresholds | None:
    if rule.band is None:
        return None
    if rule.by_sign:
        return {"approve_from_score": rule.band.upper, "decline_below_score": rule.band.lower}
    return {
        "approve_up_to_probability_bad": 1 - rule.band.upper,
        "decline_above_probability_bad": 1 - rule.band.lower,
    }
