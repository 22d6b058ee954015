"""PostgreSQL behind PgBouncer, and as the Compose file sets it up."""

import os
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import exc, make_url, text

from service.core.errors import Unavailable
from service.platform.db.engine import Database
from service.platform.migrate import open_database
from tests.project import COMPOSE_SERVICES
from tests.service.faults.cluster import OWNER, Cluster
from tests.service.processes import free_port
from tests.service.support import book, eventually, program

pytestmark = pytest.mark.faults

PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = {mode}
server_round_robin = {in_turn}
"""


@contextmanager
def behind_pgbouncer(cluster, url, mode, in_turn=0):
    port = free_port()
    settings = PGBOUNCER.format(server=cluster.port, port=port, mode=mode, in_turn=in_turn)
    (cluster.folder / "pgbouncer.ini").write_text(settings)
    (cluster.folder / "users").write_text('"postgres" ""')
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        ["pgbouncer", "--quiet", "pgbouncer.ini"], cwd=cluster.folder, user=OWNER, env=environment
    ) as process:
        try:
            eventually(is_listening)
            yield str(make_url(url).set(port=port))
        finally:
            process.kill()


def scalar(url, query):
    with closing(Database(url)) as database, database.read() as connection:
        return connection.scalar(text(query))


@pytest.mark.parametrize("in_turn", [0, 1])
@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_pooler_in_transaction_mode_is_refused_at_start(cluster, url, in_turn):
    with behind_pgbouncer(cluster, url, "transaction", in_turn) as pooled:
        for _ in range(5):  # the pool has more idle connections after the first time
            with pytest.raises(Unavailable, match="pool_mode = session"):
                open_database(pooled)


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_a_pooler_in_session_mode_keeps_no_lock_after_an_upload(cluster, url, commands):
    with behind_pgbouncer(cluster, url, "session") as pooled:
        commands.environment["CSSVM_DATABASE_URL"] = pooled
        assert commands.serve("--no-trainer").store(book(20))["stored"] == 20
        held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
        eventually(lambda: scalar(url, held) == 0, 10)


@pytest.fixture
def as_the_image_makes_it():
    """The superuser `cssvm` is trusted on the socket, and needs its password over the network."""
    with closing(Cluster()) as cluster:
        cluster.sql("CREATE ROLE cssvm SUPERUSER LOGIN PASSWORD 'cssvm'")
        cluster.sql("CREATE DATABASE cssvm OWNER cssvm")
        cluster.stop("fast")
        rules = "local all all trust\nhost all all all scram-sha-256\n"
        (cluster.folder / "data" / "pg_hba.conf").write_text(rules)
        cluster.start()
        yield cluster


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("has_tables", [False, True])
def test_compose_serves_without_the_superuser(as_the_image_makes_it, commands, has_tables):
    cluster = as_the_image_makes_it
    roles = COMPOSE_SERVICES["roles"]
    superuser = f"postgresql://cssvm:cssvm@127.0.0.1:{cluster.port}/cssvm"
    if has_tables:
        open_database(superuser).close()
    shared = {"PGPASSFILE": str(commands.folder / "pgpass"), "PGPORT": str(cluster.port)}
    own = {
        "PATH": f"{os.path.dirname(program('psql'))}:{os.environ['PATH']}",
        "PGHOST": str(cluster.folder),
        "SERVICE_UID": str(os.getuid()),
    }
    script = roles["command"][0].replace("$$", "$")
    for _ in range(2):  # it runs at every start
        environment = roles["environment"] | shared | own
        subprocess.run([*roles["entrypoint"], script], env=environment, check=True)

    with pytest.raises(exc.OperationalError, match="password"):
        open_database(superuser)
    url = COMPOSE_SERVICES["api"]["environment"]["CSSVM_DATABASE_URL"].replace("@db", "@127.0.0.1")
    commands.environment |= shared | {"CSSVM_DATABASE_URL": url}
    api = commands.serve("--no-trainer")
    api.store(book(5))
    assert api.erase(book(5)[0]["application_id"])["applications"] == 1
    on_socket = f"postgresql://cssvm@/cssvm?host={cluster.folder}&port={cluster.port}"
    assert (
        scalar(on_socket, "SELECT rolsuper FROM pg_roles WHERE rolname = 'cssvm_service'") is False
    )
