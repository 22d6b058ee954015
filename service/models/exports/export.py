"""A version's scorecard in the format that is asked for."""

import json
from typing import Literal

from service.core import csv_writer
from service.core.errors import Conflict, Fault, invalid
from service.models.exports.pmml.document import scorecard_pmml
from service.models.exports.table import described_table, table_csv
from service.models.registry import Registry
from service.models.versions import get_version
from service.platform.db.engine import Database

ExportFormat = Literal["json", "csv", "pmml", "sql"]
SqlDialect = Literal[
    "postgres", "sqlite", "mysql", "duckdb", "tsql", "oracle", "snowflake", "bigquery"
]
DATABASES: dict[SqlDialect, str] = {
    "postgres": "PostgreSQL",
    "sqlite": "SQLite",
    "mysql": "MySQL and MariaDB",
    "duckdb": "DuckDB",
    "tsql": "SQL Server",
    "oracle": "Oracle",
    "snowflake": "Snowflake",
    "bigquery": "BigQuery",
}
DIALECT_HELP = "The database that the SQL is for. Left out, it runs on PostgreSQL and on SQLite."
MEDIA_TYPES = {
    "json": "application/json",
    "csv": csv_writer.MEDIA_TYPE,
    "pmml": "application/xml",
    "sql": "text/plain; charset=utf-8",
}


def export_scorecard(
    database: Database,
    registry: Registry,
    name: str,
    number: int,
    form: ExportFormat,
    dialect: SqlDialect | None = None,
) -> str:
    if dialect and form != "sql":
        raise invalid([Fault(None, "dialect", f"is only for the format sql, and not for {form}")])
    _, artefact = registry.get(name, number)
    card = artefact.scorecard
    if card is None:
        kernel = artefact.scorer.svm.kernel
        raise Conflict(
            f"Version {number} of {name!r} has the kernel {kernel}, and so no table of "
            "points. Train one with the kernel scorecard."
        )
    title = f"Version {number} of the model {name}"
    if form == "sql":
        from service.models.exports.sql import scorecard_sql  # sqlglot is slow to load

        return scorecard_sql(card, artefact, title, dialect)
    if form == "pmml":
        return scorecard_pmml(card, artefact, title)
    with database.read() as connection:
        table = described_table(get_version(connection, name, number).model_dump())
    return table_csv(table) if form == "csv" else json.dumps(table, ensure_ascii=False) + "\n"
