import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cssvm_migrations
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import insert, select, update

from service.core.errors import InvalidInput, Unavailable
from service.platform import migrate
from service.platform.db import tables
from service.platform.db.engine import Database

pytestmark = pytest.mark.postgres


def schema_of(database):
    with database.read() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_build_the_tables_that_the_code_expects(database):
    def can_compare(_, name, *__):
        """A test of erasure checks that queries use the indexes of expressions."""
        return not str(name).endswith("_padded_id")

    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"include_object": can_compare})
        assert compare_metadata(context, tables.metadata) == []


@pytest.mark.slow
def test_four_processes_start_on_an_empty_database(commands):
    processes = [commands.start("models", "list") for _ in range(4)]
    assert [process.wait(120) for process in processes] == [0] * 4, commands.log.read_text()


def test_a_newer_schema_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="newer"):
        migrate.migrate(database)


def test_an_older_schema_is_upgraded_unasked_only_on_sqlite(database, commands, tmp_path):
    commands.new_interpreters = True  # they import from their working folder
    next_release = tmp_path / "cssvm_migrations"
    shutil.copytree(Path(cssvm_migrations.__file__).parent, next_release)
    (next_release / "versions" / "next.py").write_text(
        f"revision, down_revision = 'next', {schema_of(database)!r}\ndef upgrade(): pass\n"
    )
    if not database.is_sqlite:
        assert "`cssvm migrate`" in commands.run("keys", "list", succeeds=False).stderr
        commands.run("migrate")
    commands.run("keys", "list")
    assert schema_of(database) == "next"


def test_transactions_that_read_before_they_write_all_succeed(database, url):
    with database.write() as connection:
        connection.execute(insert(tables.models).values(name="m", last_version=0))

    def count_up(_):
        own = Database(url)  # as another process would have
        for _ in range(10):
            with own.write() as connection:
                last = connection.scalar(select(tables.models.c.last_version).with_for_update())
                connection.execute(update(tables.models).values(last_version=last + 1))
        own.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    with database.read() as connection:
        assert connection.scalar(select(tables.models.c.last_version)) == 40


@pytest.mark.parametrize(
    "setting", ["", "nonsense", "sqlite://", "sqlite:///:memory:", "mysql://x/y"]
)
def test_an_unusable_database_setting_is_named(setting):
    with pytest.raises(InvalidInput, match="CSSVM_DATABASE_URL"):
        Database(setting)
