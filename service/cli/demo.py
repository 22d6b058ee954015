"""cssvm demo."""

import json
import shlex
import socket

import typer

from service.cli.common import as_command_line, connect
from service.cli.figures import show_version
from service.cli.serve import Port, serve
from service.cli.train import train_and_wait
from service.core.application import Application
from service.core.callers import COMMAND_LINE
from service.core.errors import Conflict, NotFound
from service.data.api_examples import APPLICATION, DEMO
from service.data.reading.options import UploadOptions
from service.data.synthetic import loan_book
from service.data.upload import UploadRequest, process_upload
from service.decisions.predict import predict
from service.decisions.requests import PredictRequest
from service.identity.keys import is_closed
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import find_model, get_version
from service.platform.db.engine import Database
from service.settings import Settings
from service.training.schemas import TrainingRequest

HOST = "127.0.0.1"
ROWS = 8000


def demo(port: Port = 8000) -> None:
    if Settings().governed:
        raise Conflict("The demo makes a version live by itself; unset CSSVM_GOVERNED to run it.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        raise Conflict(
            f"Port {port} is in use. Choose another with --port, or `make demo PORT=8001`."
        ) from None
    database = connect()
    version = _live_version(database) or _train(database)
    show_version(database, version)
    cost = version.metrics["cost"] or 0
    approve_all = version.metrics["cost_approve_all"] or 0
    typer.echo(
        f"Its wrong decisions there cost {cost:,.0f}, against {approve_all:,.0f} for approving "
        f"everyone: {approve_all - cost:,.0f} saved."
    )
    _show_decision(database, port)
    serve(HOST, port)


def _live_version(database: Database) -> Version | None:
    with database.read() as connection:
        try:
            active = find_model(connection, DEMO).active_version
        except NotFound:
            return None
        return get_version(connection, DEMO, active) if active else None


def _train(database: Database) -> Version:
    typer.echo(f"Storing {ROWS:,} synthetic loans as the data set {DEMO}.")
    body = json.dumps({"applications": loan_book(ROWS)}).encode()
    upload = UploadRequest(DEMO, UploadOptions(), is_json=True)
    process_upload(as_command_line(database), upload, body)
    return train_and_wait(
        database, TrainingRequest(model=DEMO, dataset=DEMO, groups=["owns_home"], activate=True)
    )


def _show_decision(database: Database, port: int) -> None:
    body = {"applications": [APPLICATION]}
    request = PredictRequest(
        DEMO, None, [Application.model_validate(APPLICATION).to_stored()], COMMAND_LINE
    )
    [decision] = predict(as_command_line(database), Registry(database), request).decisions
    approve = decision.expected_costs["approve"]
    decline = decision.expected_costs["decline"]
    typer.echo(
        f"\nA new applicant: {decision.decision}. The probability of default is "
        f"{decision.probability_bad:.1%}, so the expected cost is {approve:,.0f} for approving and "
        f"{decline:,.0f} for declining (a negative cost is a gain)."
    )
    key = ' -H "Authorization: Bearer $KEY"' if is_closed(database, Settings()) else ""
    typer.echo(
        f"\nTry it, or open the console at http://{HOST}:{port}. Ctrl-C stops the service.\n\n"
        f"curl -s http://{HOST}:{port}/predict -H 'Content-Type: application/json'{key} "
        f"-d {shlex.quote(json.dumps({'model': DEMO, **body}))}\n"
    )
