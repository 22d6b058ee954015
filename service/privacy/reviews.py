"""The edits that blank erased ids in the notes and reasons of other people's reviews."""

from collections.abc import Collection, Iterator

import polars as pl
from sqlalchemy import Connection, Text, cast, func, select

from service.core.fields import trimmed
from service.core.iteration import chunks
from service.core.mentions import AMOUNT_OR_DATE, blanked, phrases
from service.data.application_ids import exactly_held
from service.platform.audit.edits import Edit
from service.platform.db.damaged_rows import lenient_columns
from service.platform.db.tables import decisions, reviews

ROWS_AT_ONCE = 10_000


def find_mentions(connection: Connection, ids: Collection[str]) -> list[Edit]:
    """It reads all reviews, so it is for planning without a lock."""
    # An id on which nothing is held may be a slip for somebody else's, or just a word.
    held = exactly_held(connection, ids)
    return blank_mentions(connection, list(_may_mention(connection, held)), held)


def blank_mentions(
    connection: Connection, review_ids: list[int], ids: Collection[str]
) -> list[Edit]:
    """The reviews of these people's own decisions are left to `add_decisions`."""
    own = set(map(trimmed, ids))
    lower_ids = {key.lower() for key in own if not AMOUNT_OR_DATE.fullmatch(key)}

    def without_ids(text: str) -> str:
        if blanked(text, lower_ids) == text:
            return text
        return blanked(text, lower_ids, kept=exactly_held(connection, phrases(text)) - own)

    query = select(*lenient_columns(reviews), decisions.c.application_id)
    query = query.join_from(reviews, decisions)
    edits = []
    for part in chunks(review_ids):
        for review in connection.execute(query.where(reviews.c.id.in_(part))).all():
            if trimmed(review.application_id) in own:
                continue
            note = review.note and without_ids(review.note)
            if note != review.note:
                edits.append(Edit("reviews", review.id, {"note": note}))
            reasons = review.reasons and list(map(without_ids, review.reasons))
            if reasons != review.reasons:
                edits.append(Edit("review_reasons", review.id, {"reasons": reasons}))
    return edits


def _may_mention(connection: Connection, ids: Collection[str]) -> Iterator[int]:
    """A quick search for the reviews that deserve a closer look."""
    # Reasons are JSON, so an id's letters may be escaped there.
    patterns = [*(key.lower() for key in ids), "\\"]
    text = func.coalesce(reviews.c.note, "") + func.coalesce(cast(reviews.c.reasons, Text), "")
    query = select(reviews.c.id, text).execution_options(yield_per=ROWS_AT_ONCE)
    for part in connection.execute(query).partitions():
        texts = pl.Series([text.lower() for _, text in part])
        matches = texts.str.contains_any(patterns)
        yield from (row.id for row, is_match in zip(part, matches, strict=True) if is_match)
