"""How far a month's applicants are from those whom a version learned from."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import func, select

from service.db.engine import Database
from service.db.tables import decisions
from service.decisions.inputs import read_value
from service.domain.values import Value
from service.models.registry import Registry
from service.monitoring.schemas import Drift

# From more decisions than this, a random sample of about this size is taken.
MAX_ROWS = 5000
# The last digits of a decision's id are random, so they draw the same sample every time.
DIGITS = 6
DRAW = func.substr(decisions.c.decision_id, 37 - DIGITS)


def drift(
    database: Database, registry: Registry, model: str, version: int, month: str, count: int
) -> Drift:
    """`count` is the number of that version's decisions in the month."""
    artefact = registry.load(model, version)
    if artefact.profile is None:
        return Drift(version=version, rows=0, score=None, features=None)
    start = datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)
    reading = func.coalesce(decisions.c.reply["reading"].as_integer(), 1).label("reading")
    query = select(decisions.c.score, decisions.c.application, reading).where(
        decisions.c.model == model,
        decisions.c.version == version,
        decisions.c.created_at >= start,
        decisions.c.created_at < (start + timedelta(31)).replace(day=1),
    )
    if count > MAX_ROWS:
        query = query.where(f"{16**DIGITS * MAX_ROWS // count:0{DIGITS}x}" > DRAW)
    with database.read() as connection:
        rows = connection.execute(query).all()

    def values(name: str) -> list[Value]:
        rule = artefact.rules[name]
        sent = ((row.application["features"], row.reading) for row in rows)
        return [read_value(rule, each[name], reading)[0] for each, reading in sent if name in each]

    types = artefact.scorer.encoder.types
    features = {
        name: bins.psi(column)
        for name, bins in zip(types, artefact.profile.features, strict=True)
        if (column := values(name))  # a feature without points need not be sent
    }
    score = artefact.profile.score.psi([row.score for row in rows])
    return Drift(version=version, rows=len(rows), score=score, features=features)
