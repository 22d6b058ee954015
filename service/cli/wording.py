"""The command line's messages, which name the API's fields by their flags."""

from pydantic import ValidationError
from sqlalchemy.exc import DatabaseError

from service.core.errors import ServiceError, invalid, validation_faults
from service.core.notices import Wording
from service.core.options import options_of
from service.data.reading.options import UploadOptions
from service.platform.db.engine import OUTAGE_ERRORS
from service.training.revisions.schemas import RevisionRequest
from service.training.schemas import TrainingOptions


def _flags_from_schemas() -> dict[str, str]:
    """By each option's path. Notices name some of a policy's options by their last part too."""
    flags = {}
    options = options_of(RevisionRequest) + options_of(TrainingOptions) + options_of(UploadOptions)
    for option in options:
        if option.path == "policy.rules":  # it has three flags, and a phrase below
            continue
        flags[option.path] = option.flag
        if option.path.startswith("policy."):
            flags[option.input_name] = option.flag
    return flags


# For the flags that are written by hand in commands.
OTHER_FLAGS = {
    "accept": "--accept",
    "accept_warnings": "--accept-warnings",
    "amount": "--amount",
    "before": "--before",
    "dataset": "--dataset",
    "if_unknown": "--if-unknown",
    "like": "--like",
    "note": "--note",
    "override_retention": "--override-retention",
    "reason": "--reason",
    "reasons": "--reason",
    "share": "--share",
    "since": "--since",
    "skip_unmatched": "--skip-unmatched",
}
FLAGS = _flags_from_schemas() | OTHER_FLAGS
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


def error_message(error: Exception) -> str | None:
    """None for an error that users cannot mend."""
    if isinstance(error, ValidationError):
        error = invalid(validation_faults(error.errors()))
    if isinstance(error, ServiceError):
        return "\n  ".join(error.lines(WORDING))
    if isinstance(error, (*OUTAGE_ERRORS, DatabaseError)):
        cause = getattr(error, "orig", error)
        return f"The database cannot be used; check CSSVM_DATABASE_URL.\n{cause}"
    return str(error) if isinstance(error, OSError) else None
