"""The edits that blank erased ids in the notes and reasons of other people's reviews."""

from collections.abc import Collection, Iterator

import polars as pl
from sqlalchemy import Connection, Text, cast, func, select

from service.audit.edits import Edit
from service.db.damaged_rows import lenient_columns
from service.db.tables import decisions, reviews
from service.domain.chunks import chunks
from service.domain.fields import trimmed
from service.domain.mentions import blanked

ROWS_AT_ONCE = 10_000


def reviews_that_may_mention(connection: Connection, ids: Collection[str]) -> Iterator[int]:
    """A quick search of all reviews, which needs no lock. `blank_mentions` has the last word."""
    # Reasons are JSON, so an id's other letters may be escaped there.
    patterns = [*(trimmed(key).lower() for key in ids), "\\"]
    text = func.coalesce(reviews.c.note, "") + func.coalesce(cast(reviews.c.reasons, Text), "")
    query = select(reviews.c.id, text).execution_options(yield_per=ROWS_AT_ONCE)
    for part in connection.execute(query).partitions():
        texts = pl.Series([text.lower() for _, text in part])
        matches = texts.str.contains_any(patterns)
        yield from (row.id for row, is_match in zip(part, matches, strict=True) if is_match)


def blank_mentions(
    connection: Connection, review_ids: list[int], ids: Collection[str]
) -> list[Edit]:
    """The reviews of these people's own decisions are left to `add_decisions`."""
    own = set(ids)
    lower_ids = {trimmed(key).lower() for key in ids}
    query = select(*lenient_columns(reviews), decisions.c.application_id).join_from(
        reviews, decisions
    )
    edits = []
    for part in chunks(review_ids):
        for review in connection.execute(query.where(reviews.c.id.in_(part))):
            if review.application_id in own:
                continue
            note = review.note and blanked(review.note, lower_ids)
            if note != review.note:
                edits.append(Edit("reviews", review.id, {"note": note}))
            reasons = review.reasons and [blanked(text, lower_ids) for text in review.reasons]
            if reasons != review.reasons:
                edits.append(Edit("review_reasons", review.id, {"reasons": reasons}))
    return edits
