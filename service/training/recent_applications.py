"""How a new version would decide the model's recent applications, beside the live version.

Test rows are loans, so they passed some screening. These applications passed none.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from cssvm.limits import POSITIVE, REFER
from service.core.errors import NotFound, Unavailable
from service.core.fields import trimmed
from service.decisions.engine import decide
from service.decisions.inputs import Sent, read_inputs
from service.decisions.rows import APPLICATION
from service.models.artefacts import Artefact
from service.models.record import RecentApplications, VersionRecord
from service.models.registry import Registry
from service.models.versions import find_model
from service.platform.db.engine import Database
from service.platform.db.tables import IS_ERASED_DECISION, decisions

MAX_APPLICATIONS = 2000
# One id may have been decided many times, so the search needs a bound of its own.
MAX_DECISIONS = 10 * MAX_APPLICATIONS
# A rate among fewer would say little of the version, and much of single applicants.
MIN_APPLICATIONS = 30


def add_recent_applications(
    database: Database, model: str, artefact: Artefact, record: VersionRecord
) -> None:
    """The record gets counts and rates only, and nothing if the model has decided too few."""
    with database.read() as connection:
        applications = _recent_applications(connection, model)
    if len(applications) < MIN_APPLICATIONS:
        return
    actions, is_usable = _decide(artefact, applications)
    live_version, live = _live(database, model)
    live_actions = None
    if live:
        live_actions, is_usable_by_live = _decide(live, applications)
        is_usable &= is_usable_by_live

    def rate(taken: NDArray | None, action: int) -> float | None:
        if taken is None or is_usable.sum() < MIN_APPLICATIONS:
            return None
        return float(np.mean(taken[is_usable] == action))

    record["recent_applications"] = RecentApplications(
        rows=int(is_usable.sum()),
        skipped=int((~is_usable).sum()),
        approval_rate=rate(actions, POSITIVE),
        referral_rate=rate(actions, REFER),
        live_version=live_version,
        live_approval_rate=rate(live_actions, POSITIVE),
        live_referral_rate=rate(live_actions, REFER),
    )


def _recent_applications(connection: Connection, model: str) -> list[Sent]:
    """Each id as it was last sent. Erased and damaged rows are passed over."""
    query = select(decisions.c.application_id, APPLICATION)
    query = query.where(decisions.c.model == model, ~IS_ERASED_DECISION)
    query = query.order_by(decisions.c.id.desc()).limit(MAX_DECISIONS)
    by_id: dict[str, Sent] = {}
    with connection.execute(query.execution_options(yield_per=1000)) as rows:
        for application_id, sent in rows:
            if sent:
                by_id.setdefault(trimmed(application_id), sent)
            if len(by_id) == MAX_APPLICATIONS:
                break
    return list(by_id.values())


def _live(database: Database, model: str) -> tuple[int | None, Artefact | None]:
    """A live version that cannot be loaded must not stop the training that would replace it."""
    with suppress(NotFound, Unavailable):
        with database.read() as connection:
            number = find_model(connection, model).active_version
        if number:
            return number, Registry(database).load(model, number)
    return None, None


def _decide(artefact: Artefact, applications: list[Sent]) -> tuple[NDArray, NDArray]:
    """The actions, and a mask of the applications that /predict would not refuse."""
    names = set().union(*(application["features"] for application in applications))
    read = read_inputs(artefact, applications, also_known=names)
    decided = decide(artefact, read.inputs)
    is_usable = np.ones(len(applications), bool)
    is_usable[[fault.row for fault in read.faults_with(decided) if fault.row is not None]] = False
    return decided.actions, is_usable
