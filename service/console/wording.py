"""What the console's forms call the API's fields."""

from collections.abc import Mapping

from service.core.notices import Wording
from service.core.options import options_of
from service.data.reading.options import UploadOptions
from service.portfolio.schemas import OutcomeFileOptions
from service.training.revisions.schemas import RevisionRequest
from service.training.schemas import TrainingOptions


def _labels_from_schemas() -> dict[str, str]:
    """By each option's path, and by the name of its input."""
    labels = {}
    for schema in (TrainingOptions, RevisionRequest, UploadOptions, OutcomeFileOptions):
        for option in options_of(schema):
            if option.shown.in_form:
                labels[option.path] = option.label
                labels[option.input_name] = option.label
    return labels


# For the fields that are written by hand in templates.
OTHER_LABELS = {
    "accept": "I accept the blocker",
    "accept_warnings": "I accept this version's warnings",
    "amount": "Amount",
    "application_id": "Application id",
    "application_ids": "Application ids",
    "before": "Before",
    "cost_formula": "Cost formula",
    "file": "File",
    "gain": "Gain",
    "if_unknown": "If unknown",
    "loss": "Loss",
    "note": "Note",
    "override_retention": "Override the retention period",
    "reason": "Reason",
    "reasons": "Reasons for the applicant",
    "share": "Share",
    "since": "Since",
}
LABELS = _labels_from_schemas() | OTHER_LABELS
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
