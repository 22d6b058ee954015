"""Training as a kind of job."""

from dataclasses import replace
from typing import Any, cast

from sqlalchemy import Connection, Row

from service.core.callers import Caller
from service.models.approval import make_live
from service.models.blockers import blockers_beside_live
from service.models.record import VersionRecord
from service.models.versions import NewVersion, add_version, lock_or_add_model, stored_record
from service.platform.jobs.queue import ClaimedJob, JobKind, store_file
from service.settings import Settings


def store_version(connection: Connection, claim: ClaimedJob, new: NewVersion) -> dict[str, Any]:
    """Store the version. It goes live on request, or if it converged and is the model's first.

    One with blockers does neither, and does not count as the first.
    """
    model = lock_or_add_model(connection, claim.model)
    found = blockers_beside_live(connection, model, new.record)
    blockers = [blocker.to_stored() for blocker in found]
    new = replace(new, record=cast(VersionRecord, {**new.record, "blockers": blockers}))
    maker = Caller(claim.created_by)
    number = add_version(connection, model.name, new, claim.job_id, maker, claim.kind)
    if new.test_scores:
        store_file(connection, claim.job_id, new.test_scores)
    ended = {"version": number, "blockers": blockers}

    asked = claim.request.get("activate")
    is_first = _follows_only_blocked(connection, model, number)
    by_default = asked is None and is_first and new.record["convergence"]["converged"]
    # The job may have been queued before governed mode was switched on.
    if blockers or not (asked or by_default) or Settings().governed:
        return ended
    reason = "The model's first version" if by_default else f"Requested with the {claim.kind}"
    activation = make_live(connection, model.name, number, maker, reason)
    return ended | {"notices": [notice.to_stored() for notice in activation.notices]}


def _follows_only_blocked(connection: Connection, model: Row, number: int) -> bool:
    """Whether nothing is live, and every earlier version had blockers."""
    records = (stored_record(connection, model.name, earlier) for earlier in range(1, number))
    return model.active_version is None and all(record["blockers"] for record in records)


TRAINING = JobKind("training", run="service.training.build:build_version", store=store_version)
REVISION = JobKind(
    "revision", run="service.training.revisions.build:build_revision", store=store_version
)
