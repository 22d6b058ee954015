"""Erasing the copies that working tables hold: in jobs, and in the replies kept for retries."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, delete, or_, select, update

from service.backtests.job import BACKTEST
from service.db.engine import Database
from service.db.tables import decisions, job_files, jobs, monitoring, replies
from service.decisions.store import IS_ERASED
from service.domain.chunks import chunks
from service.domain.notices import as_warnings
from service.privacy.changes import Changes
from service.privacy.redaction import Redaction
from service.revisions.job import REVISION

DECISION_ID = re.compile(r'"decision_id": ?"([^"\\]+)"')
REPLIES_AT_ONCE = 200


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
    redaction = changes.redaction
    for job_id, swaps in swaps_of_backtests(connection):
        kept = swaps.filter(~pl.col("application_id").is_in(list(changes.erased_ids)))
        if len(kept) < len(swaps):
            kept.write_parquet(content := io.BytesIO())
            its_file = update(job_files).filter_by(job_id=job_id)
            connection.execute(its_file.values(content=content.getvalue()))
    ended = select(*jobs.c["id", "error", "notices", "result"])
    ended = ended.where(jobs.c.error.is_not(None) | jobs.c.result.is_not(None))
    for job in connection.execute(ended).mappings().all():
        if job["result"]:
            redacted = {"result": _redacted_result(job["result"], redaction)}
        else:
            redacted = _redacted_error(job["error"], job["notices"], redaction)
        if any(job[name] != value for name, value in redacted.items()):
            connection.execute(update(jobs).filter_by(id=job["id"]).values(redacted))


def _redacted_error(text: str, notices: list[Any], redaction: Redaction) -> dict[str, Any]:
    if not notices:
        return {"error": redaction.bare_text(text)}
    redacted = as_warnings(redaction.notices(notices))
    return {"error": " ".join(redacted["warnings"]), "notices": redacted["notices"]}


def _redacted_result(result: dict[str, Any], redaction: Redaction) -> dict[str, Any]:
    groups = [
        each | {"group": redaction.label(each["feature"], each["group"])}
        for each in result["groups"]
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
    """Of every erased decision. It needs no ids, so it also finishes an erasure that was killed.

    The key stays, so that a retry decides nothing. The request's hash could confirm a guess.
    """
    page, last = select(*replies.c["id", "key_sha256", "reply"]).order_by("id"), 0
    while True:
        with database.read() as connection:
            rows = connection.execute(page.where(replies.c.id > last).limit(REPLIES_AT_ONCE)).all()
            if not rows:
                return
            named = {row.key_sha256: DECISION_ID.findall(row.reply) for row in rows}
            erased = _erased_among(connection, {key for each in named.values() for key in each})
        if keys := [key for key, own in named.items() if not erased.isdisjoint(own)]:
            with database.write() as connection:
                chosen = update(replies).where(replies.c.key_sha256.in_(keys))
                connection.execute(chosen.values(reply="", request_sha256=""))
        last = rows[-1].id


def _erased_among(connection: Connection, ids: set[str]) -> set[str]:
    erased = select(decisions.c.decision_id).where(IS_ERASED)
    return {
        each
        for part in chunks(ids)
        for each in connection.scalars(erased.where(decisions.c.decision_id.in_(part)))
    }
