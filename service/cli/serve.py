"""cssvm serve."""

import ipaddress
import os
import re
import socket
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
import uvicorn

from service.cli.common import connect
from service.cli.worker import background_worker
from service.core.errors import Forbidden, InvalidInput
from service.data.reading.formats.detection import SLOW_TO_LOAD
from service.decisions.letters import load_letter_template
from service.identity.keys import is_closed
from service.platform.http.connections import DeadlineProtocol
from service.platform.metrics import SHARED_FOLDER
from service.platform.processes.children import preload
from service.platform.processes.logs import log_to_stderr
from service.platform.webhooks.sender import load_receiver
from service.settings import Settings

DRAIN_SECONDS = 30

Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    host: str = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = 1,
    trainer: Annotated[bool, typer.Option(help="Run training jobs here too.")] = True,
    root_path: Annotated[
        str,
        typer.Option(envvar="CSSVM_ROOT_PATH", help="A prefix that a proxy strips, as /credit."),
    ] = "",
) -> None:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", root_path, re.ASCII):
        raise InvalidInput(f"The root path must look like /credit, not {root_path!r}.")
    load_letter_template(Settings())  # within uvicorn, a mistake in it would end in a traceback
    load_receiver(Settings())  # likewise
    database = connect()
    if not is_closed(database, Settings()) and not _is_loopback(host):
        raise Forbidden(
            f"Without an API key the service is open, so it will not listen on {host!r}. "
            "Run `cssvm keys create NAME --scope SCOPE` first."
        )
    log_to_stderr()
    if workers == 1:  # the API then shares the fork server, which the worker is about to start
        preload("service.app", *SLOW_TO_LOAD)
    with background_worker(database) if trainer else nullcontext(), TemporaryDirectory() as folder:
        if workers > 1:
            os.environ.setdefault(SHARED_FOLDER, folder)
        uvicorn.run(
            "service.app:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=DeadlineProtocol,
            root_path=root_path.rstrip("/"),
            log_config=None,
            log_level="info",
            access_log=False,  # it would show queries, and so application ids
            ws="none",  # likewise for a refused WebSocket
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )


def _is_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        raise InvalidInput(f"--host {host!r} is not an address or a known name.") from None
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)
