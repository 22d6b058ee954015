"""The back-test routes."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from service.core.callers import READ_DATA, Scope
from service.core.fields import Text
from service.data import api_examples
from service.platform.context import Context
from service.platform.http.auth import needs
from service.platform.http.dependencies import (
    CSV_REPLY,
    ExcelQuery,
    NameInPath,
    csv_reply,
)
from service.platform.http.openapi import raw_body_docs
from service.platform.jobs.schemas import Job
from service.platform.jobs.waiting import QUEUES_A_JOB, WaitQuery, submit_and_wait
from service.portfolio.backtests.job import swaps_csv
from service.portfolio.backtests.schemas import BacktestRequest
from service.portfolio.backtests.submission import submit_backtest
from service.portfolio.backtests.withholding import as_seen_by

router = APIRouter(tags=["policy"])


@router.post(
    "/models/{name}/backtest",
    **QUEUES_A_JOB,
    openapi_extra=raw_body_docs(BacktestRequest, api_examples.BACKTEST),
)
async def backtest(
    context: Annotated[Context, needs(Scope.TRAIN)],
    name: NameInPath,
    request: Request,
    response: Response,
    query: WaitQuery,
) -> Job:
    """Queue a comparison of two versions on the same applications. It stores no decision."""
    job = await submit_and_wait(
        request, response, submit_backtest, context, name, shape=BacktestRequest, seconds=query.wait
    )
    return as_seen_by(job, context.caller)


@router.get("/jobs/{job_id}/swaps.csv", **CSV_REPLY)
def export_swaps(
    context: Annotated[Context, needs(*READ_DATA, Scope.REVIEW)],
    job_id: Text,
    excel: ExcelQuery = False,
) -> Response:
    """The applications that a back-test's two versions decide differently."""
    return csv_reply(swaps_csv(context, job_id, excel), "swaps")
