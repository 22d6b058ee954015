"""A version's scorecard in the format that is asked for."""

import json
from typing import Literal

from service.core import csv_writer
from service.core.errors import Conflict
from service.models.exports.pmml.document import scorecard_pmml
from service.models.exports.sql import scorecard_sql
from service.models.exports.table import described_table, table_csv
from service.models.registry import Registry
from service.models.versions import get_version
from service.platform.db.engine import Database

ExportFormat = Literal["json", "csv", "pmml", "sql"]
MEDIA_TYPES = {
    "json": "application/json",
    "csv": csv_writer.MEDIA_TYPE,
    "pmml": "application/xml",
    "sql": "text/plain; charset=utf-8",
}


def export_scorecard(
    database: Database, registry: Registry, name: str, number: int, form: ExportFormat
) -> str:
    _, artefact = registry.get(name, number)
    card = artefact.scorecard
    if card is None:
        kernel = artefact.scorer.svm.kernel
        raise Conflict(
            f"Version {number} of {name!r} has the kernel {kernel}, and so no table of "
            "points. Train one with the kernel scorecard."
        )
    if form in ("sql", "pmml"):
        write = scorecard_sql if form == "sql" else scorecard_pmml
        return write(card, artefact, f"Version {number} of the model {name}")
    with database.read() as connection:
        table = described_table(get_version(connection, name, number).model_dump())
    return table_csv(table) if form == "csv" else json.dumps(table, ensure_ascii=False) + "\n"
