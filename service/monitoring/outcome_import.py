"""Turning the loans that have ended into applications to train on."""

from sqlalchemy import Row

from service.datasets.imports import import_upload
from service.datasets.schemas import Stored
from service.datasets.snapshots import find_snapshot
from service.db.engine import Database
from service.db.tables import decisions
from service.domain.application import Application
from service.domain.errors import Conflict, InvalidInput
from service.ingest.summary import Summary
from service.ingest.uploads import listed
from service.models.registry import Registry
from service.models.versions import find_model
from service.monitoring.outcomes import resolved_loans
from service.monitoring.schemas import FeedRequest


def import_outcomes(
    database: Database, registry: Registry, dataset: str, request: FeedRequest, caller: str
) -> Stored:
    """An import like any other, so doing it again replaces the loans with their latest state."""
    with database.read() as connection:
        find_model(connection, request.model)
        snapshot = find_snapshot(connection, dataset)
        loans = connection.execute(resolved_loans(request.model).order_by(decisions.c.id)).all()
    if not loans:
        raise Conflict(f"No loan of {request.model!r} has an outcome; POST /outcomes first.")
    known = snapshot.summary if snapshot else Summary()
    left_out = {*request.ignore, *known.ignored} - (known.types.keys() - {*request.ignore})
    upload = listed([_application(loan, left_out) for loan in loans])
    upload.ignored = request.ignore
    # Codes such as a branch's number must stay categories in a data set that does not know them.
    types = registry.load(request.model, loans[-1].version).scorer.encoder.types
    new = types.keys() - known.types.keys() - left_out
    upload.declared = {name: "category" for name in new if types[name] == "category"}
    if estimated := sum(loan.reply["cost_source"] == "estimated" for loan in loans):
        upload.warnings.append(
            f"{estimated:,} loans came without costs, and carry those that the model estimated."
        )
    return import_upload(database, dataset, upload, caller)


def _application(loan: Row, left_out: set[str]) -> Application:
    received = loan.application
    features = {name: v for name, v in received["features"].items() if name not in left_out}
    if not features:
        raise InvalidInput("A loan is left with no features; ignore fewer.")
    return Application(
        application_id=loan.application_id,
        features=features,
        outcome=loan.outcome,
        costs=received.get("costs") or loan.reply["costs"],
        applied_at=received.get("applied_at"),
        realised_profit=loan.realised_profit,
    )
