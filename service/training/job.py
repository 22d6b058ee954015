"""Training as a kind of job."""

from typing import Any

from sqlalchemy import Connection

from service.jobs.kinds import JobKind
from service.jobs.queue import Claim
from service.models.versions import NewVersion, activate, add_version
from service.training.schemas import TrainingOptions


def store_version(connection: Connection, claim: Claim, new: NewVersion) -> dict[str, Any]:
    """Store the version. It goes live on request, or if it is the model's first and converged."""
    options = TrainingOptions(**claim.request)
    number = add_version(connection, options.model, new, claim.job_id, claim.created_by)
    by_default = options.activate is None and number == 1 and new.record["convergence"]["converged"]
    if options.activate or by_default:
        reason = "The model's first version" if by_default else "Requested with the training"
        activate(connection, options.model, number, claim.created_by, reason)
    return {"version": number}


TRAINING = JobKind("training", run="service.training.build:build_version", store=store_version)
