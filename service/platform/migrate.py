"""Bringing a database to the schema that this release expects."""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import Connection, func, inspect, select, text

from service.core.errors import Unavailable
from service.platform.audit.backfill import backfill_audit_log
from service.platform.db.engine import Database
from service.platform.db.sqlite_files import lock_beside, make_private
from service.settings import DATABASE_SECONDS

ADVISORY_LOCK = int.from_bytes(b"cssvm")
WITHOUT_AUDIT_LOG = "0001"


def open_database(url: str, wait_seconds: int = DATABASE_SECONDS) -> Database:
    """Connect, and migrate SQLite or an empty database. PostgreSQL may have other users."""
    database = Database(url, wait_seconds)
    migrate(database, upgrade_shared=False)
    return database


def migrate(database: Database, upgrade_shared: bool = True) -> None:
    """Upgrade under a lock, so that of several starting processes one does the work."""
    if not database.is_sqlite:
        _check_pooler(database)
        with database.write() as connection:
            _check_encoding(connection)
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # an upgrade may be long
            connection.execute(select(func.pg_advisory_xact_lock(ADVISORY_LOCK)))
            _upgrade(connection, upgrade_shared)
        return
    make_private(database.file)
    # Switching to WAL fails at once, without waiting, if another process is doing the same.
    with lock_beside(database.file, ".lock"):
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write() as connection:
            _upgrade(connection, upgrade_existing=True)


def _check_pooler(database: Database) -> None:
    """Advisory locks and session settings need each connection to keep its server process."""
    backend = select(func.pg_backend_pid())
    with database.read() as first, database.read() as second:
        before = set()
        for _ in range(2):  # a pooler may hand its processes out in turn
            before.add(first.scalar(backend))
            first.rollback()
        # In transaction mode, this takes the process that `first` has just given back.
        second.scalar(backend)
        if before != {first.scalar(backend)}:
            raise Unavailable(
                "The database is behind a pooler in transaction mode, where cssvm's locks would "
                "leak. Set pool_mode = session, or connect to PostgreSQL directly."
            )


def _check_encoding(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        raise Unavailable(
            f"The database has the encoding {encoding}, but cssvm needs UTF8. Make one with "
            "`createdb --encoding=UTF8 --locale=C --template=template0 NAME`, and move any data "
            "there with pg_dump and pg_restore."
        )


def _upgrade(connection: Connection, upgrade_existing: bool) -> None:
    known = _known_revisions()
    current = _current_revision(connection)
    if current == max(known):
        return
    if current is not None and current not in known:
        raise Unavailable(
            f"The database has schema {current}, which is newer than this release; upgrade cssvm."
        )
    if current is not None and not upgrade_existing:
        raise Unavailable(
            f"The database has the older schema {current}. Back it up, then run `cssvm migrate`."
        )
    _run_migrations(connection)
    if current == WITHOUT_AUDIT_LOG:
        backfill_audit_log(connection)


def _known_revisions() -> list[str]:
    """A migration's file is named after its revision, as in 0001_initial.py."""
    folder = import_module("cssvm_migrations.versions").__path__
    return [module.name.partition("_")[0] for module in iter_modules(folder)]


def _current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _run_migrations(connection: Connection) -> None:
    from alembic import command, config  # only here, since it is slow to load

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "cssvm_migrations:.")
    command.upgrade(settings, "head")
