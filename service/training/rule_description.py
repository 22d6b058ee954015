"""The decision rule and its assumptions, as a version's record states them."""

from cssvm.limits import DecisionRule, Referral
from service.domain.policy import Policy
from service.domain.training_data import TrainingData
from service.models.artefacts import CostKind
from service.models.record import ServedRule, Thresholds

PROMISES = {
    True: (
        "The limits hold together with the stated confidence, which is over the draw of the rows "
        "set aside to test them. They bound long-run shares, not those of every batch."
    ),
    False: (
        "The limits were met on the training data and are not guaranteed: one that changes "
        "decisions is as likely to be a little above as below on new applicants."
    ),
}
LIKE_APPLICANTS = (
    "The applications in the data and new ones are independent of each other, and alike. The data "
    "holds granted loans only. Duplicates and drift void this."
)
LIKE_COSTS = {
    "stated": (
        "Each request has a gain and a loss, its own or the formula's, like those in training. "
        "Costs of another size, ratio or currency void this, and so do estimated ones."
    ),
    "estimated": (
        "Requests carry no costs, as the limits were set with estimated ones. A gain and a loss of "
        "their own void this."
    ),
}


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
