"""Verifying in a child process, since in the server's own it would slow every decision."""

from service.audit.schemas import Verification
from service.audit.verification import verify
from service.db.engine import Database


def verify_in_child(kept_head: str | None, database: Database, _: bytes) -> Verification:
    return verify(database, kept_head)
