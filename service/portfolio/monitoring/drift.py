"""How far a month's applicants are from those whom a version learned from."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Connection, Row, func, select

from service.core.values import Value
from service.decisions.inputs import READING, read_feature
from service.models.artefacts import Artefact
from service.models.profiles import Bins
from service.models.registry import Registry
from service.models.versions import is_retired
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.engine import Database
from service.platform.db.tables import decisions
from service.portfolio.monitoring.schemas import Drift

# From more decisions than this, a random sample of about this size is taken.
MAX_ROWS = 5000
# The last digits of a decision's id are random, so they draw the same sample every time.
DIGITS = 6
READINGS = range(1, READING + 1)
DRAW = func.substr(decisions.c.decision_id, 37 - DIGITS)


def drift(
    database: Database, registry: Registry, model: str, version: int, month: str, count: int
) -> Drift:
    """`count` is the number of that version's decisions in the month."""
    with database.read() as connection:
        artefact = None if is_retired(connection, model, version) else registry.load(model, version)
    if not (artefact and artefact.profile):
        return Drift(version=version, rows=0, score=None, features=None)
    start = datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)
    chosen = (decisions.c.model == model) & (decisions.c.version == version)
    chosen &= decisions.c.created_at >= start
    chosen &= decisions.c.created_at < (start + timedelta(31)).replace(day=1)
    with database.read() as connection:
        rows = sample_decisions(connection, chosen, count)
    features = {name: bins.psi(each) for name, (bins, each) in binned(artefact, rows).items()}
    score = artefact.profile.score.psi([row.score for row in rows])
    return Drift(version=version, rows=len(rows), score=score, features=features)


def sample_decisions(connection: Connection, chosen: ColumnElement[bool], count: int) -> list[Row]:
    """Of the `count` decisions that are chosen, oldest first."""
    reply, sent = (json_or_null(connection, each) for each in decisions.c["reply", "application"])
    reading = func.coalesce(reply["reading"].as_integer(), 1).label("reading")
    shown = decisions.c["id", "application_id", "version", "decision", "score", "probability_bad"]
    of_reply = reading, reply["rule"].as_string().label("rule"), reply["notices"].label("notices")
    query = select(*shown, sent.label("application"), *of_reply).where(chosen)
    if count > MAX_ROWS:
        query = query.where(f"{16**DIGITS * MAX_ROWS // count:0{DIGITS}x}" > DRAW)
    rows = connection.execute(query)
    sound = (e for e in rows if isinstance(e.application, dict) and "features" in e.application)
    return sorted(sound, key=lambda row: row.id)


def binned(artefact: Artefact, rows: Sequence[Row]) -> dict[str, tuple[Bins, list[Value]]]:
    """Each feature's bins in training, and its values in these decisions."""

    def values(name: str) -> list[Value]:
        """A feature without points need not be sent."""
        own = [row for row in rows if name in row.application["features"]]
        by_reading = {n: [row.application for row in own if row.reading == n] for n in READINGS}
        return [
            each for n, sent in by_reading.items() for each in read_feature(artefact, name, sent, n)
        ]

    features = artefact.profile.features if artefact.profile else []
    return {
        name: (bins, column)
        for name, bins in zip(artefact.scorer.encoder.types, features, strict=False)
        if (column := values(name))
    }
