"""cssvm serve, worker and migrate."""

import ipaddress
import logging
import socket
import threading
from contextlib import nullcontext
from typing import Annotated

import typer
import uvicorn

from service import migrate as migrations
from service.access.keys import is_locked
from service.cli.common import connect
from service.database import Database
from service.errors import Forbidden, InvalidInput
from service.settings import Settings
from service.training.worker import working

Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    trainer: Annotated[bool, typer.Option(help="Run training jobs here too.")] = True,
) -> None:
    """Serve the API."""
    database = connect()
    with database.read() as connection:
        if not is_locked(connection) and not _is_loopback(host):
            raise Forbidden(
                f"Without an API key the service is open, so it will not listen on {host!r}. "
                "Run `cssvm keys create NAME --scope SCOPE` first."
            )
    _log_to_stderr()
    with working(database) if trainer else nullcontext():
        uvicorn.run("service.app:create_app", factory=True, host=host, port=port, workers=workers)


def worker() -> None:
    """Run training jobs, on any machine that reaches the database."""
    _log_to_stderr()
    with working(connect()):
        logging.getLogger(__name__).info("Waiting for jobs")
        threading.Event().wait()


def migrate() -> None:
    """Bring the database's schema up to this release."""
    migrations.migrate(Database(Settings().database_url))
    typer.echo("The schema is up to date.", err=True)


def _is_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        raise InvalidInput(f"--host {host!r} is not an address or a known name.") from None
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("service").setLevel(logging.INFO)
