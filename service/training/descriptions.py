"""How a version's record describes its weights, its decision rule and what that assumes."""

import math
from collections.abc import Mapping
from typing import Any, cast

from cssvm.limits import Band, DecisionRule, Referral
from service.core.formatting import format_money
from service.core.notices import notice
from service.core.overlay import Overlay
from service.core.policy import Limits, Policy
from service.core.training_data import TrainingData
from service.models.artefacts import CostKind
from service.models.metrics import Metrics, OfferFigures, PlacedRule, Thresholds
from service.models.record import (
    LoanAges,
    OwnApprovals,
    Provenance,
    Recalibration,
    RecentApplications,
    SearchRecord,
    ServedRule,
)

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
        "The limits were met on the training data, and are not guaranteed. A limit that is just "
        "met there will be missed by a little on new applicants about half of the time."
    ),
}
LIKE_APPLICANTS = (
    "New applicants are like those in the data, and all are independent of each other. The data "
    "holds granted loans only. Duplicate rows or drift break this assumption."
)
LIKE_COSTS = {
    "stated": (
        "Each request has a gain and a loss like those in training, its own or the formula's. "
        "Estimated costs break this assumption, and so do other prices."
    ),
    "estimated": (
        "Requests carry no costs, because the limits were set with estimated ones. A request with "
        "its own gain and loss breaks this assumption."
    ),
}
OF_OFFERS = (
    "The model has only seen the terms that borrowers chose, and limits count first decisions."
)
# These warnings change how the headline figures must be read, so they come before them.
LEADING_WARNINGS = ("served_differs", "limit_missed", "measured_on_approvals")
THRESHOLDS = {
    "approve_up_to_probability_bad": "approves only up to a PD of {:.2%}",
    "decline_above_probability_bad": "declines only above a PD of {:.2%}",
    "approve_at_a_loss_up_to_probability_bad": "approves even at a loss up to a PD of {:.2%}",
    "approve_from_score": "approves from a score of {:.4g}",
    "decline_below_score": "declines below a score of {:.4g}",
    "approve_at_a_loss_from_score": "approves even at a loss from a score of {:.4g}",
}
REWEIGHTED = (
    "The test rows are weighted to default at the recalibrated level. So their figures show what "
    "to expect if that level is right, and are no test of it."
)
JUDGED_ON = {
    "cross_fitted": "Each loan is judged by a shift that was fitted without it.",
    "test_rows": "These are the training's test rows, whose outcomes did not set the level.",
}


def describe_recalibration(done: Recalibration) -> str:
    sentences = [
        f"It is recalibrated {_source_in_words(done)}.",
        f"The odds of default are {math.exp(done['shift']):.3g} times those of the fit.",
    ]
    if done.get("first_start"):
        sentences.append(f"The loans started from {done['first_start']} to {done['last_start']}.")
    if done.get("treatment") == "default_curve":
        sentences.append(
            f"{done['open_loans']:,} were open on {done['as_of']}, so each loan counts by the "
            "share of all defaults that are due at its age."
        )
    if done.get("treatment") == "weights":
        sentences.append("The loans that ended are weighted to stand for the open ones.")
    for cause, count in done["left_out"].items():
        sentences.append(notice(f"left_out_of_level.{cause}", count=count).text)
    return " ".join(sentences)


def _source_in_words(done: Recalibration) -> str:
    if done["source"] == "bad_rate":
        return f"to a mean PD of {100 * done['bad_rate']:g}% on its training rows"
    if done["source"] == "outcomes":
        return f"on {done['loans']:,} of the model's own loans"
    return f"on {done['loans']:,} loans of {done['dataset']}, snapshot {done['snapshot']}"


def describe_evidence(done: Recalibration) -> str:
    """The sentences above the table of a recalibration's figures."""
    evidence = done["evidence"]
    low, high = evidence["interval"]
    counted = f"{evidence['defaults'] / evidence['loans']:.1%}"
    rate = f"{evidence['observed_bad_rate']:.1%}"
    sentences = [
        f"Of {evidence['loans']:,} loans, {evidence['defaults']:,} defaulted, which is {counted}."
    ]
    if done.get("treatment") == "default_curve":
        sentences.append(f"At their ages, they are on course for a bad rate of {rate}.")
    elif rate != counted:
        sentences.append(
            "With each loan weighted by the open or unsampled loans that it stands for, the bad "
            f"rate is {rate}."
        )
    sentences.append(f"The 95% interval is {low:.1%} to {high:.1%}.")
    sentences.append(JUDGED_ON[evidence["judged_on"]])
    if done["source"] == "bad_rate":
        sentences.append("The new level was chosen, and so need not fit them better.")
    return " ".join(sentences)


def describe_weighting(parameters: SearchRecord) -> str:
    tilt = parameters["chosen"].get("tilt", 1)
    tilted = f" The weights of bad applicants are multiplied by {tilt:g}." if tilt != 1 else ""
    return f"{WEIGHTING[parameters['costs']]}{tilted} All weights are then scaled to mean 1."


def costs_assumed(rule: DecisionRule, policy: Policy, data: TrainingData) -> CostKind | None:
    """The kind of costs that the limits rest on, if any."""
    if not (policy.limits and _rest_on_costs(policy.limits, rule, data.overlay)):
        return None
    return "stated" if data.quoted.mean() >= 0.5 else "estimated"


def _rest_on_costs(limits: Limits, rule: DecisionRule, overlay: Overlay) -> bool:
    # Only a cut-off on the bad applicants approved is placed without the rules that read costs.
    if overlay.rules_that_read_costs:
        return limits.method == "profit" or limits.given().keys() != {"bad_approved"}
    if rule.by_sign and not rule.referral:
        return False
    if limits.error_among_decided or limits.bad_rate or limits.approval_rate:
        return True
    # Thresholds on the probability bound each class's errors whatever the costs choose inside them.
    return limits.method == "profit" and (rule.by_sign or not rule.band)


def describe_rule(rule: DecisionRule, policy: Policy, assumed: CostKind | None) -> ServedRule:
    """The served rule in the lender's words."""
    referral = rule.referral or Referral()
    served: ServedRule = {
        **placed_rule(rule),
        "referral": {"fee": referral.fee, "accuracy": referral.accuracy} if rule.refers else None,
    }
    if policy.limits:
        served["promise"] = PROMISES[policy.guaranteed]
        served["assumes"] = [LIKE_APPLICANTS, LIKE_COSTS[assumed]] if assumed else [LIKE_APPLICANTS]
    return served


def limits_in_words(rule: ServedRule, metrics: Metrics) -> str:
    """What a version does in order to meet its limits. A refit has a rule of its own."""
    if metrics["measured_on"] == "served_fit":
        return f"It {_in_words(rule)}."
    of_served = f"The model that serves {_in_words(rule)}."
    if "rule" not in metrics["limits"]:  # an earlier release did not record it
        return of_served
    return f"{of_served} The measured fit {_in_words(metrics['limits']['rule'])}."


def _in_words(rule: PlacedRule) -> str:
    thresholds = rule["thresholds"] or {}
    clauses = [THRESHOLDS[name].format(value) for name, value in thresholds.items()]
    surcharges = {"gain": rule["surcharge_on_gain"], "loss": rule["surcharge_on_loss"]}
    clauses += [
        f"adds a surcharge of {format_money(amount)} to each {stake}"
        for stake, amount in surcharges.items()
        if amount
    ]
    return ", and ".join(clauses) or "met the limits on its training rows with no cut-off"


def placed_rule(rule: DecisionRule) -> PlacedRule:
    on_gain, on_loss = rule.surcharges
    return {
        "surcharge_on_gain": on_gain,
        "surcharge_on_loss": on_loss,
        "thresholds": _thresholds(rule),
    }


def _thresholds(rule: DecisionRule) -> Thresholds | None:
    """Only those that some limit has set."""
    band = rule.band or Band(math.inf, -math.inf)
    forced_from = math.inf if rule.approve_from is None else rule.approve_from
    if rule.by_sign:
        thresholds = {
            "approve_from_score": band.upper,
            "decline_below_score": band.lower,
            "approve_at_a_loss_from_score": forced_from,
        }
    else:
        thresholds = {
            "approve_up_to_probability_bad": 1 - band.upper,
            "decline_above_probability_bad": 1 - band.lower,
            "approve_at_a_loss_up_to_probability_bad": 1 - forced_from,
        }
    finite = {name: value for name, value in thresholds.items() if math.isfinite(value)}
    return cast(Thresholds, finite) or None


def recent_in_words(recent: RecentApplications) -> str:
    """What a version would do with the model's recent applications."""
    rows = recent["rows"]
    skipped = recent["skipped"]
    if recent["approval_rate"] is None:
        return (
            f"Its approval rate on recent applications is unknown: {skipped:,} of the model's "
            f"latest {rows + skipped:,} lack an input, or would be refused for another reason."
        )
    own = _rates_in_words(recent["approval_rate"], recent["referral_rate"])
    sentences = [f"Of the model's {rows:,} latest applications, this version {own}."]
    if recent["live_approval_rate"] is not None:
        live = _rates_in_words(recent["live_approval_rate"], recent["live_referral_rate"])
        sentences.append(f"Version {recent['live_version']}, live when it was made, {live}.")
    if skipped:
        sentences.append(f"That leaves out {skipped:,} more, which one of them would refuse.")
    return " ".join(sentences)


def _rates_in_words(approval_rate: float, referral_rate: float | None) -> str:
    referrals = f" and refers {referral_rate:.1%}" if referral_rate else ""
    return f"approves {approval_rate:.1%}{referrals}"


def own_approvals_in_words(own: OwnApprovals) -> str:
    """Which part the model's own approvals had in a version's training."""
    share = f"{own['rows']:,} of its training's loans are this model's own approvals."
    if own["measured_on_others"]:
        return f"{share} It learns from them, but its test rows are taken from the other loans."
    return f"{share} The other loans are too few to measure on, so its test rows are approvals too."


def applicants_in_words(record: Mapping[str, Any]) -> list[str]:
    """How a version's test rows relate to real applicants. Most first versions have no text."""
    texts = []
    if recent := record.get("recent_applications"):
        texts.append(recent_in_words(recent))
    if own := record.get("own_approvals"):
        texts.append(own_approvals_in_words(own))
    return texts


def loan_ages_in_words(ages: LoanAges, data: Provenance) -> str:
    """What the training took bad to mean, and what it did about open loans."""
    sentences = []
    if horizon := ages["horizon_months"]:
        sentences.append(f"Bad means a default within {horizon} months.")
    as_of = f" on {ages['as_of']}" if ages["as_of"] else ""
    sentences.append(f"Of the loans, {ages['open_loans']:,} were open{as_of}.")
    if split := data["rows"] - data["good"] - data["bad"]:
        sentences.append(f"The fit counts {split:,} of those as partly bad, by their risk and age.")
    if reached := ages["reached_horizon"]:
        sentences.append(
            f"It counts {reached:,} loans, open or ended, as good for reaching the horizon."
        )
    if ages["left_out"]:
        is_by_month = ages["treatment"] == "mature_months"
        which = ": the open ones, and all of the months that are not mature" if is_by_month else ""
        sentences.append(f"It leaves out {ages['left_out']:,}{which}.")
    return " ".join(sentences)


def offers_in_words(figures: OfferFigures) -> str:
    if not figures["offered"]:
        return (
            f"None of the {figures['declined']:,} declined test rows gets an offer. To pass a "
            "cut-off, an offer must change a feature that moves the model's estimate of the risk."
        )
    return (
        f"{figures['offered']:,} of the {figures['declined']:,} declined test rows get an offer. "
        f"Their bad rate is {figures['bad_rate']:.1%}, and {figures['mean_probability_bad']:.1%} "
        "is predicted on the new terms. If all accepted the first offer and ended as they did, the "
        f"profit would be {format_money(figures['profit'])} "
        f"(standard error {format_money(figures['standard_error'])}). At the predicted rate it "
        f"would be {format_money(figures['expected_profit'])}. {OF_OFFERS}"
    )
