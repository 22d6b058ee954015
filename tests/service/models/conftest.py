"""The databases on which exported SQL is run."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pymysql
import pytest

from tests.service.support import eventually


@dataclass
class Warehouse:
    """A lender's own database."""

    dialect: str | None
    cursor: Any
    placeholder: str = "?"
    quote: str = '"'

    def load(self, rows, types=None):
        """Make the table `applications`. A column holds text unless `types` says otherwise."""
        columns = [
            f"{self._quoted(name)} {(types or {}).get(name, 'VARCHAR(99)')}" for name in rows[0]
        ]
        self.cursor.execute("DROP TABLE IF EXISTS applications")
        self.cursor.execute(
            f"CREATE TABLE applications (application_id INTEGER, {', '.join(columns)})"
        )
        one_row = f"({', '.join([self.placeholder] * (len(columns) + 1))})"
        self.cursor.execute(
            f"INSERT INTO applications VALUES {', '.join([one_row] * len(rows))}",
            [value for place, row in enumerate(rows) for value in (place, *map(row.get, rows[0]))],
        )

    def run(self, query):
        """Each applicant's outputs."""
        self.cursor.execute(query)
        return [row[1:] for row in sorted(self.cursor.fetchall())]

    def _quoted(self, name):
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote


@pytest.fixture(scope="session")
def mariadb():
    """A server of the tests' own. Its collation is Debian's, which ignores case and accents."""
    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert server, "These tests need MariaDB's mariadbd on the PATH."
    # Not in tmp_path, since a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        options = [
            *("--no-defaults", f"--datadir={folder}", f"--socket={socket}", "--skip-networking"),
            *("--skip-grant-tables", "--innodb-log-file-size=4M", "--log-error=log"),
            *("--character-set-server=utf8mb4", "--collation-server=utf8mb4_general_ci"),
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]
        with subprocess.Popen([server, *options]) as process:
            try:
                eventually(lambda: socket.exists() or process.poll() is not None)
                assert process.poll() is None, Path(folder, "log").read_text()
                with pymysql.connect(unix_socket=str(socket), autocommit=True) as connection:
                    connection.cursor().execute("CREATE DATABASE lender")
                    connection.select_db("lender")
                    yield connection
            finally:
                process.kill()


@pytest.fixture(
    params=[
        "sqlite",
        "duckdb",
        "mysql",
        pytest.param("postgres", marks=[pytest.mark.postgres, pytest.mark.ci_postgres]),
    ]
)
def warehouse(request):
    if request.param == "mysql":
        yield Warehouse("mysql", request.getfixturevalue("mariadb").cursor(), "%s", "`")
    elif request.param == "postgres":
        if not os.environ.get("CSSVM_TEST_POSTGRES_URL"):
            pytest.skip("make test-postgres runs it")
        with closing(request.getfixturevalue("postgres").raw_connection()) as connection:
            connection.driver_connection.autocommit = True
            cursor = connection.cursor()
            # The service has a table called applications too.
            cursor.execute("CREATE SCHEMA IF NOT EXISTS lender; SET search_path = lender")
            yield Warehouse("postgres", cursor, "%s")
    else:
        driver = sqlite3 if request.param == "sqlite" else duckdb
        with closing(driver.connect(":memory:")) as connection:
            yield Warehouse(request.param, connection.cursor())
