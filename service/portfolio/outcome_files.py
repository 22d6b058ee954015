"""Reporting outcomes from a servicing system's file, which may hold the whole book."""

from collections import Counter
from functools import partial

import polars as pl

from service.core.application import NOT_TAKEN_UP
from service.core.errors import MAX_FAULTS, Fault, invalid
from service.core.iteration import Progress, no_progress
from service.data.reading.batches import Batch, read_endings
from service.models.versions import find_model
from service.platform.context import Context
from service.platform.db.idempotency import IdempotencyHeader, run_idempotently
from service.portfolio.outcome_checks import Report, Reports, check_reports
from service.portfolio.outcomes import store_reports
from service.portfolio.schemas import OutcomeFileOptions, Reported, ReportPreview

ID = pl.col("application_id")
OUTCOME = pl.col("outcome")
PROFIT = pl.col("realised_profit")


def report_file(
    context: Context,
    options: OutcomeFileOptions,
    data: bytes,
    idempotency: IdempotencyHeader | None = None,
    progress: Progress = no_progress,
) -> Reported:
    """Store all the file's outcomes, or none. A dry run returns a `ReportPreview`."""
    with context.database.read() as connection:
        find_model(connection, options.model)
    read = partial(read_endings, data, options.for_reading(), progress)
    if options.dry_run:
        return _preview(context, options, read())
    key = idempotency and idempotency.key_for(options, data)

    def store() -> Reported:
        reports = _reports(options, read())
        progress("Checking and storing outcomes", 0, None)
        return store_reports(context, reports, key)

    return run_idempotently(context.database, key, Reported, store)


def _preview(context: Context, options: OutcomeFileOptions, batch: Batch) -> ReportPreview:
    reports = _reports(options, batch)
    with context.database.snapshot() as connection:
        reply = check_reports(connection, reports, context.caller).reply
    return ReportPreview(
        **(dict(reply) | {"stored": 0}),
        would_store=reply.stored,
        outcomes=dict(sorted(Counter(report.outcome for report in reports.ended).items())),
        file=batch.form,
        columns=batch.readings,
    )


def _reports(options: OutcomeFileOptions, batch: Batch) -> Reports:
    columns = batch.summary.mapped
    ended = batch.frame.filter(OUTCOME.is_not_null())
    if rows := ended.filter(ID.is_null())["row"].head(MAX_FAULTS).to_list():
        problem = "is empty, but the row has an outcome"
        raise invalid([Fault(row, columns["application_id"], problem) for row in rows])
    # Systems fill a column of money with 0, also where there was no loan.
    is_filler = (OUTCOME == NOT_TAKEN_UP) & (PROFIT == 0)
    ended = ended.with_columns(pl.when(~is_filler).then(PROFIT))
    values = ended.select("row", ID, OUTCOME, "outcome_at", PROFIT).iter_rows()
    still_open = batch.frame.drop_nulls("application_id").join(ended, "application_id", how="anti")
    return Reports(
        options.model,
        ended=[Report(*row) for row in values],
        columns=columns,
        open_rows=dict(still_open.select(ID, "row").iter_rows()),
        skip_unmatched=options.skip_unmatched,
        warnings=batch.warnings,
    )
