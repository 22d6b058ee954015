"""Looking up stored application ids that are spelt otherwise, or that a text mentions."""

import hashlib
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, Table, func, select

from service.core.fields import trimmed
from service.core.iteration import chunks
from service.core.mentions import ERASED_MARK, HELD_MARK, blanked, is_clear_id, phrases
from service.platform.db.engine import prefer_indexes
from service.platform.db.tables import applications, decisions, has_padded_id, trimmed_id, versions

TABLES_WITH_IDS = (applications, decisions)


def with_padded(connection: Connection, table: Table, ids: Iterable[str]) -> list[str]:
    """The trimmed ids, and the padded forms of them that an earlier release stored."""
    wanted = list(dict.fromkeys(map(trimmed, ids)))
    padded = select(table.c.application_id).distinct().where(has_padded_id(table))
    found: list[str] = []
    for part in chunks(wanted):
        found += connection.scalars(padded.where(trimmed_id(table).in_(part)))
    return wanted + found


def stored_spellings(connection: Connection, ids: Collection[str]) -> list[str]:
    """`with_padded`, for all tables."""
    spellings = []
    for table in TABLES_WITH_IDS:
        spellings += with_padded(connection, table, ids)
    return list(dict.fromkeys(spellings))


def in_another_case(connection: Connection, ids: Collection[str]) -> dict[str, str]:
    """For each id that has one, a stored id that differs only in case. It reads all ids."""
    # SQLite lowers ASCII letters only, so the others are tried both ways.
    lowered = [func.lower(spelling) for spelling in _in_usual_cases(ids)]
    stored = {}
    for table in TABLES_WITH_IDS:
        column = table.c.application_id
        for found in connection.scalars(select(column).where(func.lower(column).in_(lowered))):
            if found not in ids:
                stored[found.lower()] = found
    return {key: stored[key.lower()] for key in ids if key.lower() in stored}


def exactly_held(connection: Connection, ids: Collection[str]) -> set[str]:
    """The ids among these that are stored in this very case. They come back trimmed."""
    prefer_indexes(connection)
    held: set[str] = set()
    for table in TABLES_WITH_IDS:
        stored = table.c.application_id
        for part in chunks(with_padded(connection, table, ids)):
            held.update(map(trimmed, connection.scalars(select(stored).where(stored.in_(part)))))
    return held


def held_ids_among(connection: Connection, texts: Collection[str]) -> set[str]:
    """The texts that are stored ids in one of the usual cases. They come back in lower case."""
    held = exactly_held(connection, _in_usual_cases(texts))
    return {key.lower() for key in held if is_clear_id(key)}


def erased_ids_among(connection: Connection, texts: Collection[str]) -> set[str]:
    """The texts that are erased ids, in lower case. A version knows their hashes until retired."""
    candidates = {text.lower() for text in texts}
    remembered = select(*versions.c["artefact_sha256", "erased_ids"])
    found = set()
    for salt, stored in connection.execute(remembered.where(versions.c.erased_ids.is_not(None))):
        hashes = set(stored)
        found |= {key for key in candidates if hash_id(key, salt) in hashes}
    return found


def hash_id(application_id: str, salt: str) -> str:
    return hashlib.sha256(f"{salt}{trimmed(application_id).lower()}".encode()).hexdigest()[:12]


def naming_nobody(connection: Connection, reason: str | None) -> str | None:
    """The reason with its application ids blanked. Nothing can be erased from the audit log."""
    if not reason:
        return reason
    candidates = phrases(reason)
    reason = blanked(reason, erased_ids_among(connection, candidates), ERASED_MARK)
    return blanked(reason, held_ids_among(connection, candidates), HELD_MARK)


def _in_usual_cases(texts: Iterable[str]) -> set[str]:
    return {case(text) for text in texts for case in (str, str.lower, str.upper, str.title)}
