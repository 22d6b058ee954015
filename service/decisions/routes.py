"""POST /predict and the decision log's routes."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request

from service import examples
from service.access.keys import Caller, Scope
from service.applications.uploads import listed
from service.decisions import deciding, log
from service.decisions.schemas import DecisionFilters, Prediction, PredictionRequest, StoredDecision
from service.errors import InvalidInput
from service.fields import Text
from service.paging import Page
from service.web import Db, needs

router = APIRouter(tags=["decisions"])
readers = [needs(Scope.REVIEW, Scope.AUDIT)]


@router.post("/predict")
def predict(
    database: Db,
    caller: Annotated[Caller, needs(Scope.PREDICT)],
    body: Annotated[PredictionRequest, Body(openapi_examples=examples.PREDICT)],
    request: Request,
) -> Prediction:
    """Decide applications. Each decision is stored before it is answered."""
    if request.query_params:
        raise InvalidInput(
            "/predict takes no query options; name the model and version in the body."
        )
    registry, upload = request.app.state.registry, listed(body.applications)
    return deciding.predict(database, registry, body.model, body.version, upload, caller.name)


@router.get("/decisions", dependencies=readers)
def list_decisions(
    database: Db, filters: Annotated[DecisionFilters, Query()]
) -> Page[StoredDecision]:
    """Stored decisions with their inputs, oldest first."""
    with database.read() as connection:
        return log.list_decisions(connection, filters)


@router.get("/decisions/{decision_id}", dependencies=readers)
def get_decision(database: Db, decision_id: Text) -> StoredDecision:
    with database.read() as connection:
        return log.get_decision(connection, decision_id)
