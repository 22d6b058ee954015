"""What the console's forms call the API's fields."""

from collections.abc import Mapping

from service.core.fields import COLUMN_OPTIONS
from service.core.notices import Wording

LABELS = {
    **{
        each: each.replace("_", " ").capitalize()
        for each in (
            *COLUMN_OPTIONS,
            *("allow", "if_unknown", "out_of_range"),
            *("file", "good", "bad", "unknown", "ignore", "category", "number", "missing"),
            *("date_order", "separator", "header_row", "sheet", "encoding", "model", "exclude"),
            *("special_values", "kernel", "pairs", "gain", "loss", "reason", "note", "amount"),
            *("bad_approved", "good_declined", "error_among_decided", "confidence", "share"),
            *("application_id", "application_ids", "before", "since"),
        )
    },
    "dataset": "Data set",
    "decimal": "Decimal mark",
    "protected": "Protect",
    "groups": "Report by",
    "monotone": "Direction",
    "labels": "Label",
    "reason_codes": "Reason code",
    "weight_feature": "Sampling weight",
    "cost_formula": "Cost formula",
    "cost_formula.gain": "Gain formula",
    "cost_formula.loss": "Loss formula",
    "policy.adjust.gain": "Adjusted gain",
    "policy.adjust.loss": "Adjusted loss",
    "fee": "Referral fee",
    "accuracy": "Referral accuracy",
    "reasons": "Reasons for the applicant",
    "C": "C",
    "override_retention": "Override the retention period",
    "accept": "I accept the blocker",
    "accept_warnings": "I accept this version's warnings",
}
PHRASES = {
    "policy.limits": "the limits",
    "policy.rules": "the rules",
    "policy.adjust": "the adjustment",
    "svm.shares": "the shares of the ensemble's parts",
    "GET /jobs": "the list of jobs",
    "GET /models": "the overview",
    "GET /datasets": "the list of data sets",
    "GET /decisions": "the list of decisions",
}
NAMES = {name: f"\u201c{label}\u201d" for name, label in LABELS.items()} | PHRASES


def wording(labels: Mapping[str, str] | None = None) -> Wording:
    return Wording(NAMES, labels or {})
