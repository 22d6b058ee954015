"""The command line's flags for the API's fields."""

from service.core.fields import COLUMN_OPTIONS
from service.core.notices import Wording

ALIKE = (
    *COLUMN_OPTIONS,
    *("good", "bad", "unknown", "ignore", "category", "number", "missing", "decimal"),
    *("date_order", "separator", "header_row", "sheet", "encoding", "dataset", "model", "like"),
    *("exclude", "protected", "monotone", "weight_feature", "seed", "kernel", "pairs", "norm"),
    *("C", "gamma", "scaling", "costs", "tilt", "solver", "landmarks", "reason", "share"),
    *("bad_approved", "good_declined", "error_among_decided", "confidence", "since", "before"),
    *("amount", "accept_warnings", "override_retention"),
    *("allow", "accept", "if_unknown", "out_of_range"),
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in ALIKE} | {
    "groups": "--group",
    "labels": "--label",
    "reasons": "--reason",
    "note": "--note",
    "special_values": "--special",
    "reason_codes": "--reason-code",
    "cost_formula.gain": "--gain",
    "cost_formula.loss": "--loss",
    "policy.adjust.gain": "--adjust-gain",
    "policy.adjust.loss": "--adjust-loss",
    "fee": "--referral-fee",
    "accuracy": "--referral-accuracy",
    "svm.shares": "--share",
}
PHRASES = {
    "cost_formula": "cost formula (--gain and --loss)",
    "policy.limits": "the limits",
    "policy.rules": "the rules",
    "policy.adjust": "the adjustment",
    "GET /jobs": "`cssvm jobs`",
    "GET /decisions": "`cssvm export decisions`",
    "GET /models": "`cssvm models list`",
    "GET /datasets": "`cssvm datasets list`",
}
WORDING = Wording(FLAGS | PHRASES)
