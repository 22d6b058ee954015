"""Erasing the copies that working tables hold: in jobs, and in the replies kept for retries."""

import io
import json
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, delete, or_, select, update

from service.core.iteration import chunks
from service.core.notices import as_warnings
from service.platform.db.engine import Database
from service.platform.db.idempotency import with_erased_decisions
from service.platform.db.tables import (
    job_files,
    jobs,
    monitoring,
    replies,
    reviews,
)
from service.portfolio.backtests.job import BACKTEST
from service.portfolio.backtests.withholding import without_small_sums
from service.privacy.changes import Changes
from service.privacy.redaction import Redaction
from service.training.job import REVISION

REPLIES_AT_ONCE = 200
# The key stays, so that a retry stores nothing. The request's hash could confirm a guess.
EMPTY_REPLIES = update(replies).values(reply="", request_sha256="")


def restart_jobs(connection: Connection, changes: Changes) -> None:
    """A job under way may have read these people, and would store them again."""
    reads_them = or_(
        jobs.c.dataset.in_(changes.datasets),
        (jobs.c.kind == REVISION.name) & bool(changes.datasets),
        jobs.c.dataset.is_(None) & bool(changes.decisions),
    )
    running = update(jobs).where(jobs.c.status == "running", reads_them)
    connection.execute(running.values(status="queued", progress=0))


def swaps_of_backtests(connection: Connection) -> Iterator[tuple[str, pl.DataFrame]]:
    files = select(job_files.c.job_id).join(jobs).where(jobs.c.kind == BACKTEST.name)
    for job_id in connection.scalars(files.order_by(jobs.c.id)).all():
        if content := connection.scalar(select(job_files.c.content).filter_by(job_id=job_id)):
            yield job_id, pl.read_parquet(content)


def erase_from_jobs(connection: Connection, changes: Changes) -> None:
    _erase_from_swaps(connection, changes.erased_ids)
    _redact_ended_jobs(connection, changes)


def _erase_from_swaps(connection: Connection, ids: Collection[str]) -> None:
    for job_id, swaps in swaps_of_backtests(connection):
        kept = swaps.filter(~pl.col("application_id").is_in(list(ids)))
        if len(kept) < len(swaps):
            content = io.BytesIO()
            kept.write_parquet(content)
            its_file = update(job_files).filter_by(job_id=job_id)
            connection.execute(its_file.values(content=content.getvalue()))


def _redact_ended_jobs(connection: Connection, changes: Changes) -> None:
    """A back-test's result, and a failed job's error, may quote an id or a value."""
    ended = select(*jobs.c["id", "dataset", "error", "notices", "result"])
    ended = ended.where(jobs.c.error.is_not(None) | jobs.c.result.is_not(None))
    for job in connection.execute(ended).mappings().all():
        if job["result"]:
            result = _redacted_result(job["result"], changes.redaction)
            had_them = job["dataset"] in changes.datasets if job["dataset"] else changes.decisions
            redacted = {"result": without_small_sums(result) if had_them else result}
        else:
            redacted = _redacted_error(job["error"], job["notices"], changes.redaction)
        if any(job[name] != value for name, value in redacted.items()):
            connection.execute(update(jobs).filter_by(id=job["id"]).values(redacted))


def _redacted_error(text: str, notices: list[Any], redaction: Redaction) -> dict[str, Any]:
    if not notices:
        return {"error": redaction.bare_text(text)}
    redacted = as_warnings(redaction.notices(notices))
    return {"error": " ".join(redacted["warnings"]), "notices": redacted["notices"]}


def _redacted_result(result: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    groups = [
        group | {"group": redaction.label(group["feature"], group["group"])}
        for group in result["groups"]
    ]
    if "notices" not in result:
        return result | {"groups": groups, "notes": list(map(redaction.bare_text, result["notes"]))}
    redacted = as_warnings(redaction.notices(result["notices"]))
    return result | {
        "groups": groups,
        "notes": redacted["warnings"],
        "notices": redacted["notices"],
    }


def drop_summaries(connection: Connection) -> None:
    """Monitoring works its figures out again. An upload's warnings may quote any cell or id."""
    connection.execute(delete(monitoring))
    warned = select(*replies.c["id", "reply"]).where(
        replies.c.reply.startswith('{"stored":'), ~replies.c.reply.contains('"warnings":[]')
    )
    for key, reply in connection.execute(warned).all():
        without = json.dumps(json.loads(reply) | as_warnings([]), separators=(",", ":"))
        connection.execute(update(replies).filter_by(id=key).values(reply=without))


def empty_replies(database: Database) -> None:
    """Empty the stored replies that hold an erased decision.

    It needs no ids, so it also finishes an erasure that was killed.
    """
    page = select(*replies.c["id", "key_sha256", "reply"]).order_by("id")
    last = 0
    while True:
        with database.read() as connection:
            rows = connection.execute(page.where(replies.c.id > last).limit(REPLIES_AT_ONCE)).all()
            if not rows:
                return
            keys = with_erased_decisions(connection, rows)
        if keys:
            with database.write() as connection:
                connection.execute(EMPTY_REPLIES.where(replies.c.key_sha256.in_(keys)))
        last = rows[-1].id


def empty_replies_to_reviews(connection: Connection, review_ids: Collection[int]) -> None:
    """A review's reply is its decision, with the texts of all that decision's reviews."""
    of_reviews = select(*replies.c["id", "reply"]).where(replies.c.reply.contains('"reviews":[{'))
    changed = {
        decision_id
        for part in chunks(review_ids)
        for decision_id in connection.scalars(
            select(reviews.c.decision_id).where(reviews.c.id.in_(part))
        )
    }
    for reply_id, reply in connection.execute(of_reviews).all():
        if json.loads(reply).get("decision_id") in changed:
            connection.execute(EMPTY_REPLIES.filter_by(id=reply_id))
