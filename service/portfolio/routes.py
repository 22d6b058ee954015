"""The routes of outcomes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from service.core.callers import Scope
from service.core.errors import Fault, invalid
from service.data.schemas import Stored
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.bodies import (
    LARGE_JSON_BYTES,
    body_limit,
    file_body,
    is_json,
    json_body,
)
from service.platform.http.dependencies import NameInPath, idempotency_header
from service.platform.http.offload import (
    LARGE_CHANGE,
    SMALL_CHANGE,
    UPLOADING,
    offload,
)
from service.platform.http.openapi import file_body_docs, raw_body_docs
from service.portfolio import outcomes
from service.portfolio.outcome_files import report_file
from service.portfolio.outcome_import import import_outcomes
from service.portfolio.schemas import (
    FeedRequest,
    OutcomeFileOptions,
    OutcomesRequest,
    Reported,
    ReportPreview,
    Withdrawal,
)

router = APIRouter(tags=["monitoring"])

Modeller = Annotated[Context, needs(Scope.TRAIN)]


@router.post(
    "/outcomes",
    response_model=Reported | ReportPreview,
    openapi_extra=raw_body_docs(OutcomesRequest, {}, file_body_docs({})),
)
@body_limit(512, json_megabytes=16)
async def report_outcomes(
    context: Modeller, options: Annotated[OutcomeFileOptions, Query()], request: Request
) -> Reported:
    """Say how loans ended, all or none. Each attaches to the approval that granted it.

    The query is for a file: CSV, TSV, Excel, Parquet or JSON Lines.
    """
    idempotency = idempotency_header(request, context)
    if not is_json(request):
        file = await file_body(request)
        return await offload(
            request, report_file, context, options, file, idempotency, limits=UPLOADING
        )
    if request.query_params:  # ignoring a dry run, or another model, would store the wrong thing
        problem = "is for a file; JSON takes no options in the query"
        raise invalid([Fault(None, name, problem) for name in request.query_params])
    body = await json_body(request, OutcomesRequest)
    is_small = body.size <= LARGE_JSON_BYTES
    limits = SMALL_CHANGE if is_small else LARGE_CHANGE
    return await offload(
        request, outcomes.report_outcomes, context, body, idempotency, limits=limits
    )


@router.delete("/outcomes", status_code=204)
def withdraw_outcome(context: Modeller, loan: Annotated[Withdrawal, Query()]) -> None:
    """Take back a report that was made by mistake. The loan is open again."""
    with context.database.write() as connection:
        outcomes.withdraw_outcome(context, connection, loan.model, loan.application_id)


@router.post("/datasets/{name}/outcomes", status_code=201)
async def feed_outcomes(
    context: Modeller, name: NameInPath, body: FeedRequest, request: Request
) -> Stored:
    """Store a model's loans, ended and open, in a data set, for the next training."""
    return await offload(request, import_outcomes, context, name, body, limits=UPLOADING)
