"""Everything that is held on one id, for a subject access request."""

from functools import partial

import polars as pl
from sqlalchemy import Connection, select

from service.core.iteration import chunks
from service.data.application_ids import stored_spellings
from service.data.compact_features import named_features
from service.decisions.schemas import DecisionFilters
from service.decisions.store import Listed, list_decisions
from service.platform.db.paging import Page, Paging, every
from service.platform.db.tables import outcomes
from service.privacy.applications import find_applications, versions_holding, versions_of
from service.privacy.copies import swaps_of_backtests
from service.privacy.schemas import Report, Revision, SubjectAccess


def subject_access(connection: Connection, key: str) -> SubjectAccess:
    spellings = stored_spellings(connection, [key])
    found = find_applications(connection, spellings)
    decided = list(every(partial(_decisions, connection, key)))
    reports = select(outcomes).order_by(outcomes.c.id)
    return SubjectAccess(
        application_id=key,
        applications=[
            Revision(
                **row._asdict() | {"features": named_features(row)},
                dataset=name,
                snapshot=source.sequence,
                imported_at=source.created_at,
            )
            for name, histories in sorted(found.items())
            for history in histories.values()
            for row, source in history
        ],
        decisions=decided,
        outcomes=[
            Report(**row._asdict())
            for part in chunks(decision.decision_id for decision in decided)
            for row in connection.execute(reports.where(outcomes.c.decision_id.in_(part)))
        ],
        backtests=[
            {"job_id": job_id, **row}
            for job_id, swaps in swaps_of_backtests(connection)
            for row in swaps.filter(pl.col("application_id").is_in(spellings)).to_dicts()
        ],
        versions_holding=sorted(
            version
            for name, histories in found.items()
            for version in versions_holding(versions_of(connection, name), histories)
        ),
    )


def _decisions(connection: Connection, key: str, paging: Paging) -> Page[Listed]:
    return list_decisions(connection, DecisionFilters(application_id=key, **dict(paging)))
