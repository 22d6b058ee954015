"""Back-testing as a kind of job: storing its result, and reading that back."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, select

from service.core.callers import Caller
from service.core.csv_writer import csv_chunks
from service.core.errors import Forbidden, NotFound
from service.platform.audit.chain import append_event
from service.platform.context import Context
from service.platform.db.tables import jobs
from service.platform.jobs.queue import ClaimedJob, JobKind, get_job, read_file, store_file
from service.platform.jobs.schemas import Job
from service.portfolio.backtests.schemas import BacktestResult
from service.portfolio.backtests.withholding import scopes_to_read_rows


def store_result(
    connection: Connection, claim: ClaimedJob, made: tuple[BacktestResult, bytes]
) -> dict[str, Any]:
    result, swapped = made
    store_file(connection, claim.job_id, swapped)
    details = {"job_id": claim.job_id, "model": claim.model, "versions": claim.request["versions"]}
    author = Caller(claim.created_by)
    append_event(connection, "backtest.succeeded", author, **details, rows=result.rows)
    return {"result": result.model_dump(mode="json")}


BACKTEST = JobKind(
    "backtest", run="service.portfolio.backtests.run:run_backtest", store=store_result
)


def latest_backtests(connection: Connection, model: str, count: int) -> list[Job]:
    query = select(jobs).filter_by(model=model, kind=BACKTEST.name, status="succeeded")
    rows = connection.execute(query.order_by(jobs.c.id.desc()).limit(count)).mappings()
    return [Job.model_validate(row) for row in rows]


def check_may_read(caller: Caller, dataset: str | None) -> None:
    scopes = scopes_to_read_rows(dataset)
    if not caller.may(*scopes):
        raise Forbidden(f"These applications need {caller.wording_of(*scopes)}.")


def swaps_csv(context: Context, job_id: str, excel: bool) -> Iterator[str]:
    with context.database.read() as connection:
        job = get_job(connection, job_id)
        content = read_file(connection, job_id) if job.kind == BACKTEST.name else None
    check_may_read(context.caller, job.dataset)
    if content is None:
        raise NotFound("This job is no finished back-test, or its data set was deleted.")
    swapped = pl.read_parquet(content)
    return csv_chunks(swapped.columns, swapped.iter_slices(), excel)
