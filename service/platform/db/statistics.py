"""Taking erased values out of PostgreSQL's planner statistics, which `pg_stats` shows."""

from sqlalchemy import Connection, Table, exists, func, select, text

from service.platform.db import tables
from service.platform.db.engine import Database

# The columns that an erasure changes. PostgreSQL keeps no samples of JSON.
ERASABLE: dict[Table, list[str]] = {
    tables.applications: ["application_id", "applied_at", "outcome_at", "realised_profit"],
    tables.decisions: ["application_id"],
    tables.outcomes: ["application_id", "outcome_at"],
    tables.reviews: ["note"],
    tables.replies: ["reply", "request_sha256"],
    tables.jobs: ["error"],
    tables.job_files: ["content"],
    tables.digest_lists: ["salts"],
}
WITH_STATISTICS = text(
    "SELECT attname FROM pg_stats WHERE schemaname = current_schema AND tablename = :table"
)


def may_renew_statistics(connection: Connection) -> bool:
    """Only a table's owner may. For anybody else, ANALYZE would skip it without an error."""
    if connection.dialect.name != "postgresql":
        return True
    owner = text("(SELECT relowner FROM pg_class WHERE oid = 'decisions'::regclass)")
    return bool(connection.scalar(select(func.pg_has_role(owner, "USAGE"))))


def renew_statistics(database: Database) -> None:
    if database.is_sqlite:
        return
    for table, columns in ERASABLE.items():
        with database.write() as connection:
            if connection.scalar(select(exists().select_from(table))):
                connection.exec_driver_sql(f"ANALYZE {table.name} ({', '.join(columns)})")
            else:
                _drop_statistics(connection, table, columns)


def _drop_statistics(connection: Connection, table: Table, columns: list[str]) -> None:
    """ANALYZE keeps the old samples of an empty table. Restating a column's type drops them."""
    sampled = connection.scalars(WITH_STATISTICS, {"table": table.name}).all()
    for name in set(columns).intersection(sampled):
        kind = table.c[name].type.compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER COLUMN {name} TYPE {kind}")
