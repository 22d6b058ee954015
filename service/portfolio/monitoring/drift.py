"""How far a month's applicants are from those whom a version learned from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Connection, Row, select

from service.core.values import Value
from service.decisions.inputs import READING, Sent, read_features
from service.decisions.rows import APPLICATION, REPLY
from service.models.artefacts import Artefact
from service.models.profiles import Bins
from service.models.registry import Registry
from service.models.versions import is_retired
from service.platform.db.engine import Database
from service.platform.db.tables import decisions
from service.portfolio.monitoring.schemas import Drift

# From more decisions than this, a random sample of about this size is taken.
MAX_ROWS = 5000
# Fibonacci hashing spreads the row ids evenly below DRAWS. The sample is repeatable, and SQLite
# finds it in an index, without reading the other decisions.
DRAWS = 2**24
GOLDEN_STEP = 10_368_889
DRAW = decisions.c.id % DRAWS * GOLDEN_STEP % DRAWS


def drift(
    database: Database, registry: Registry, model: str, version: int, month: str, count: int
) -> Drift:
    """The stability indices of a version's decisions in a month, of which there are `count`."""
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
    features = {name: bins.psi(values) for name, (bins, values) in binned(artefact, rows).items()}
    score = artefact.profile.score.psi([row.score for row in rows])
    return Drift(
        version=version,
        rows=len(rows),
        sampled_from=sampled_from(count),
        score=score,
        features=features,
    )


def sampled_from(count: int) -> int | None:
    """The count of decisions, if `sample_decisions` takes only some of them."""
    return count if count > MAX_ROWS else None


def sample_decisions(connection: Connection, chosen: ColumnElement[bool], count: int) -> list[Row]:
    """A sample of the `count` chosen decisions, oldest first. Damaged rows are left out."""
    columns = decisions.c["id", "application_id", "version", "decision", "score", "probability_bad"]
    query = select(*columns, APPLICATION, REPLY).where(chosen)
    if count > MAX_ROWS:
        threshold = DRAWS * MAX_ROWS // count
        query = query.where(threshold > DRAW)
    rows = [row for row in connection.execute(query) if row.application and row.reply]
    return sorted(rows, key=lambda row: row.id)


def binned(artefact: Artefact, rows: Sequence[Row]) -> dict[str, tuple[Bins, list[Value]]]:
    """Each feature's bins in training, and its values in these decisions."""
    all_bins = artefact.profile.features if artefact.profile else []
    bins = dict(zip(artefact.scorer.encoder.types, all_bins, strict=False))
    values: dict[str, list[Value]] = {name: [] for name in bins}
    for reading in range(1, READING + 1):
        applications = [row.application for row in rows if row.reply["reading"] == reading]
        for name, column in _values_sent(artefact, list(bins), applications, reading):
            values[name] += column
    return {name: (bins[name], column) for name, column in values.items() if column}


def _values_sent(
    artefact: Artefact, names: list[str], applications: list[Sent], reading: int
) -> Iterator[tuple[str, list[Value]]]:
    """Each feature's values, where it was sent. A feature without points need not be."""
    sources = set(artefact.derived.sources(names))
    rows_without = defaultdict[str, set[int]](set)
    for row, application in enumerate(applications):
        for source in sources.difference(application["features"]):
            rows_without[source].add(row)
    for name, column in read_features(artefact, names, applications, reading).items():
        lacking = set().union(*(rows_without[own] for own in artefact.derived.sources([name])))
        sent = (
            [value for row, value in enumerate(column) if row not in lacking] if lacking else column
        )
        yield name, sent
