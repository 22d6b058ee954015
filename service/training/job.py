"""Training as a kind of job."""

from typing import Any

from sqlalchemy import Connection

from service.jobs.kinds import JobKind
from service.jobs.queue import Claim, store_file
from service.models.versions import NewVersion, activate, add_version
from service.settings import Settings


def store_version(connection: Connection, claim: Claim, new: NewVersion) -> dict[str, Any]:
    """Store the version. It goes live on request, or if it is the model's first and converged."""
    name, asked = claim.model, claim.request.get("activate")
    number = add_version(connection, name, new, claim.job_id, claim.created_by, claim.kind)
    if new.test_scores:
        store_file(connection, claim.job_id, new.test_scores)
    by_default = asked is None and number == 1 and new.record["convergence"]["converged"]
    # The job may have been queued before governed mode was switched on.
    if (asked or by_default) and not Settings().governed:
        reason = "The model's first version" if by_default else f"Requested with the {claim.kind}"
        activate(connection, name, number, claim.created_by, reason)
    return {"version": number}


TRAINING = JobKind("training", run="service.training.build:build_version", store=store_version)
